"""The fixture `autodev`. pytest loads this file wherever AutoDev is installed, so it imports only on use."""

from __future__ import annotations

from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from autodev.app.testing import Deployment


@pytest.fixture(name="autodev")
async def _autodev(tmp_path: Path) -> AsyncIterator[Deployment]:
    """The real service, with stand-ins for GitHub and the model. Needs pytest-asyncio, with asyncio_mode = "auto"."""
    from autodev.app.testing.deployment import Deployment
    from autodev.app.testing.harness import open_harness

    async with open_harness(tmp_path / "autodev", {}) as harness:
        yield Deployment(harness)
