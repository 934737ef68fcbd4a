"""A script that runs a command and then ends all that it started, servers that have detached too. For Linux.

The command's variables come as JSON on standard input. This script's own are the job's, which Python may need to start.
SIGTERM ends the command early. The exit code is the command's, or 128 plus the signal that ended it.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

_SET_CHILD_SUBREAPER = 36


def main(command: list[str]) -> int:
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # Orphans become this process's children.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGKILL))
    shell = None
    try:
        shell = subprocess.Popen(command, env=json.load(sys.stdin), stdin=subprocess.DEVNULL, start_new_session=True)
        while (ended := os.wait())[0] != shell.pid:  # Orphans too: a test may wait for its server's id to go.
            pass
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if shell:  # Its whole group first: one generation at a time would not catch up with a script that calls itself.
            _kill(-shell.pid)
        while killed := [child for child in _children() if _kill(child)]:
            for child in killed:
                os.waitpid(child, 0)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _children() -> list[int]:
    found = []
    for folder in Path("/proc").iterdir():
        with contextlib.suppress(OSError):
            after_name = (folder / "stat").read_bytes().rpartition(b")")[2] if folder.name.isdigit() else b""
            if after_name.split()[1:2] == [b"%d" % os.getpid()]:
                found.append(int(folder.name))
    return found


def _kill(process: int) -> bool:
    try:
        os.kill(process, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):  # The group is empty, or it was started with sudo.
        return False
    return True


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
