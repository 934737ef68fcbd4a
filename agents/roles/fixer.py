"""The fixer makes failing checks pass, or resolves a merge conflict, with the least change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.agents.loop.role import AgentInput, Role, TaskDescription, first_message
from autodev.agents.roles.coder import Change, check_change
from autodev.agents.roles.planner import Plan
from autodev.agents.tools import READING, WRITING, ReadLog

EXCERPT_CHARS = 32_000


@dataclass(frozen=True)
class Failure:
    """A failed check. `log` is the whole log, in a file outside the checkout."""

    name: str
    excerpt: str
    log: Path | None = None


FIXER = Role("fixer", (*READING, ReadLog, *WRITING), Change, edits_code=True)


def fixer_input(
    task: TaskDescription,
    plan: Plan | None = None,
    *,
    failures: Sequence[Failure] = (),
    conflicts: Sequence[str] = (),
    earlier: Sequence[str] = (),
    diff: str = "",
) -> AgentInput[Change]:
    """Ask for a fix. `earlier` describes each past attempt."""
    named: dict[str, Failure] = {}
    for number, failure in enumerate(failures, 1):  # Jobs of different workflows can share a name.
        named[f"{failure.name} #{number}" if failure.name in named else failure.name] = failure
    facts = {"plan": plan, "failures": named, "conflicts": conflicts, "earlier": earlier, "diff": diff}
    excerpt_chars = max(EXCERPT_CHARS // max(len(failures), 1), 1000)
    message = first_message(task, "fixer_input.md", check_change, excerpt_chars=excerpt_chars, **facts)
    return replace(message, logs={name: failure.log for name, failure in named.items() if failure.log})
