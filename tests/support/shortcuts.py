"""Sparing the dialogues the work that is the same in each, and that has tests of its own."""

import asyncio
import contextlib
import os
import sys
from unittest import mock

from autodev.agents.sandbox import selection
from autodev.agents.sandbox.bubblewrap import Bubblewrap
from autodev.app.ops.housekeeping import retention

_probed = {}


def probe_sandbox_once(monkeypatch):
    """Each service still opens its own sandbox, but whether bubblewrap works here is tried only for the first."""
    execute = Bubblewrap.execute

    async def remembering(sandbox, spec):
        if spec is not selection._PROBE and not any(mount.target == "/probe" for mount in spec.mounts):
            return await execute(sandbox, spec)
        if (key := repr((spec.command, sandbox._program, sandbox._limits, sandbox._host.readable))) not in _probed:
            _probed[key] = await execute(sandbox, spec)
        return _probed[key]

    monkeypatch.setattr(Bubblewrap, "execute", remembering)


def nothing_to_expire():
    """For a start on an empty database."""
    return mock.patch.object(retention, "expire", mock.AsyncMock(return_value=[]))


def wait_for_children_without_threads():
    """As Python does from 3.12 on, where Linux allows it."""
    if sys.version_info >= (3, 12):
        return

    class Watcher(asyncio.ThreadedChildWatcher):
        def add_child_handler(self, *arguments):
            watcher = asyncio.PidfdChildWatcher()  # It serves only one loop, and each test has its own.
            watcher.attach_loop(asyncio.get_running_loop())
            watcher.add_child_handler(*arguments)

    with contextlib.suppress(AttributeError, OSError):
        os.close(os.pidfd_open(os.getpid()))
        asyncio.set_child_watcher(Watcher())
