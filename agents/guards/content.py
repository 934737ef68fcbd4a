"""What a changed file may not hold."""

import re
from collections.abc import Iterator

from autodev.agents.guards.credentials import find_credentials
from autodev.agents.guards.rules import Rules, Violation, shown
from autodev.agents.workspace import FileChange
from autodev.agents.workspace.git import EXECUTABLE, FILE

# A row of equals signs alone is left out: it also underlines headings.
_CONFLICT_MARKER = r"(?:<{7}|>{7}|\|{7}) "
_LFS_POINTER_LINE = r"version https://git-lfs\.github\.com/spec/v1|oid sha256:[0-9a-f]{64}|size \d+"


def check_content(file: FileChange, rules: Rules) -> Iterator[Violation]:
    name = shown(file.path)
    if marker := next((number for number, line in file.added_lines if re.match(_CONFLICT_MARKER, line)), None):
        yield Violation(
            "conflict_marker", file.path, f"{name} has a conflict marker at line {marker}. Finish resolving it."
        )
    if "garbled" in file.form:
        yield Violation(
            "encoding",
            file.path,
            f"{name} is not UTF-8, and some of its letters have been overwritten with U+FFFD. Get them back with "
            "`git show HEAD:PATH`, and edit it with a tool that leaves other bytes alone, such as `LC_ALL=C sed`.",
        )
    if file.lfs and file.new_mode in (FILE, EXECUTABLE) and not _keeps_pointer(file):
        yield Violation(
            "lfs", file.path, f"{name} is stored in Git LFS, to which AutoDev cannot upload. Leave it as it was."
        )
    if rules.scan_credentials:
        text = file.binary_content.decode(errors="replace") + "\n".join(line for _, line in file.added_lines)
        for kind, offset in find_credentials(text):
            where = "" if file.binary else " at line {}".format(file.added_lines[text.count("\n", 0, offset)][0])
            yield Violation(
                "credential",
                file.path,
                f"{name} has what looks like {kind}{where}. Remove it: read it from the environment, "
                "or use an obvious placeholder.",
            )


def _keeps_pointer(file: FileChange) -> bool:
    if file.binary:
        return not file.added_bytes
    return all(re.fullmatch(_LFS_POINTER_LINE, line) for _, line in file.added_lines)
