"""What code says to an agent about files that are not as it may believe."""

from collections.abc import Sequence

from autodev.agents.guards.rules import shown


def absent(path: str) -> str:
    return (
        f"{shown(path)} is in your `amendments` but not in the change. git ignores it: write it again if it is needed."
    )


def unmeant(found: Sequence[str]) -> str:
    listed = "\n".join(f"- {each}" for each in found[:20])
    return (
        f"Your change may not be what you meant:\n{listed}\nPut that right: `git show HEAD:PATH` gives a file's old "
        "bytes. If the request calls for it, keep it and say why in `notes`. Either way, then call `finish` again."
    )
