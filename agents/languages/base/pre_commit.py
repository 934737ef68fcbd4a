"""The hooks that a repository's .pre-commit-config.yaml lists."""

from typing import NamedTuple

from autodev.agents.languages.base.folder import Folder, strings, table

FILE = ".pre-commit-config.yaml"
_MOST = 100  # Of repositories, and of hooks in each. Aliases can repeat them without end.


class Hook(NamedTuple):
    id: str
    rev: str = ""  # A tag such as `v1.2.3`, or a commit. A local hook has none.
    args: tuple[str, ...] = ()
    additional_dependencies: tuple[str, ...] = ()


async def hooks(folder: Folder) -> list[Hook]:
    """Those of the whole repository, but for the ones that are only run by hand."""
    return [
        Hook(
            hook["id"],
            str(rev) if isinstance(rev := repo.get("rev"), str | float) else "",
            tuple(strings(hook.get("args"))[:_MOST]),
            tuple(strings(hook.get("additional_dependencies"))[:_MOST]),
        )
        for repo in map(table, _items((await folder.at("").data(FILE)).get("repos")))
        for hook in map(table, _items(repo.get("hooks")))
        if isinstance(hook.get("id"), str) and hook.get("stages") != ["manual"]
    ]


def _items(value: object) -> list[object]:
    return value[:_MOST] if isinstance(value, list) else []
