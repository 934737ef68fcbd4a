import asyncio

import pytest

from autodev.agents.sandbox import SandboxUnavailable
from autodev.agents.sandbox.selection import open_sandbox
from autodev.agents.workspace import Workspaces
from support.programs import missing, need


@pytest.fixture(scope="session")
def sandbox():
    """The real bubblewrap sandbox. It keeps nothing between commands, so all tests share one."""
    need("bwrap", "bubblewrap")
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(open_sandbox("bubblewrap"))
    except SandboxUnavailable as error:
        missing(str(error))
    finally:
        loop.close()


@pytest.fixture
def workspaces(tmp_path):
    return Workspaces(tmp_path / "workspaces")
