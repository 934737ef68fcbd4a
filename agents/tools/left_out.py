"""Telling an agent that something it wrote is no part of the change, whichever tool wrote it."""

from collections.abc import Sequence

from autodev.agents.guards.rules import shown
from autodev.agents.models import ToolCall
from autodev.agents.workspace import Checkout
from autodev.agents.workspace.worktree import is_tool_cache

MOST_NAMED = 20
_PATH_FIELDS = ("path", "file_path", "patch")


class LeftOut:
    """Notes for files that will not be committed: once for what a command leaves, and each time for a file tool."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._told: set[str] = set()

    async def after(self, call: ToolCall) -> list[str]:
        written = "" if "command" in call.input else " ".join(str(call.input.get(key, "")) for key in _PATH_FIELDS)
        ignored = await self._checkout.ignored()
        ignored = [path for path in ignored if path in written or not (path in self._told or is_tool_cache(path))]
        filled = [path for path in self._checkout.filled_submodules() if path not in self._told]
        self._told.update(ignored, filled)
        notes = {
            "[git ignores {}. A new file there is committed only if the plan or your `amendments` name it.]": ignored,
            "[Nothing that is written in the submodule {} is committed. A person must make that change.]": filled,
        }
        return [note.format(_listed(paths)) for note, paths in notes.items() if paths]


def _listed(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - MOST_NAMED} more" if len(paths) > MOST_NAMED else ""
    return ", ".join(map(shown, paths[:MOST_NAMED])) + more
