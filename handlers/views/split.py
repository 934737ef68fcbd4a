"""A split: its proposal, its checklist, and the issues that it opens."""

from collections.abc import Sequence

from autodev.app.core.errors import ConfigError
from autodev.app.core.task import Task
from autodev.app.github import text
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.governance import SplitPart


def proposal(parts: Sequence[SplitPart]) -> str:
    def described(position: int, part: SplitPart) -> str:
        after = f", after {', '.join(map(str, part.after))}" if part.after else ""
        return f"**{position}. {text.line(part.title)}** ({part.size}{after})\n\n{text.block(part.body)}"

    return "\n\n".join(described(position, part) for position, part in enumerate(parts, 1))


def issue(task: Task, data: TaskData, position: int) -> tuple[str, str]:
    parts = data.governance.parts
    part = parts[position - 1]
    after = ", ".join(f"#{parts[earlier - 1].number}" for earlier in part.after)
    start = f"AutoDev starts on it when {after} is done." if after else "AutoDev starts on it at once."
    return text.plain(part.title), f"{text.block(part.body)}\n\nPart {position} of #{task.subject.number}. {start}"


def checklist(task: Task, parts: Sequence[SplitPart]) -> str:
    def item(part: SplitPart) -> str:
        stands = "dropped" if part.dropped else "" if part.merged else "started" if part.started else "waiting"
        return f"- [{'x' if part.merged else ' '}] #{part.number} {stands}".rstrip()

    over = "" if task.state.live else f"\n\n{text.block(task.reason)}"
    return "**AutoDev split this issue.**\n\n" + "\n".join(item(part) for part in parts if part.number) + over


def done(parts: Sequence[SplitPart]) -> str:
    merged = sum(part.merged for part in parts)
    if merged == len(parts):
        return "Every part of this issue is done. Close it if nothing is missing."
    return (
        f"{merged} of the {len(parts)} parts are done. The rest were closed as not planned, or waited for one that was."
    )


def bad_config(error: ConfigError) -> str:
    return f"The next part was not started, because the configuration is wrong: {error.details}"


def approver_gone(person: str) -> str:
    return f"The next part was not started: {person}, who approved the split, may no longer give AutoDev commands."
