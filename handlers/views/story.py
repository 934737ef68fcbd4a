"""What a reader of a change needs first: its cause, what it does, its risks and its evidence.

The pull request and the request to approve a diff both show this.
"""

from collections.abc import Sequence

from autodev.agents.roles.coder import Change
from autodev.app.github import text
from autodev.handlers.task.change import Commit, Proof
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import evidence, reproduction
from autodev.handlers.views.markdown import joined, listed

MAX_RISKS = 10
MAX_EVIDENCE = 8000


def opening(data: TaskData, changes: Sequence[Commit | Change]) -> str:
    """The cause and the change. Without the coder's word on either, the plan's summary stands for it."""
    assert data.plan
    cause = next((change.cause for change in changes if change.cause), "")
    notes = joined(*dict.fromkeys(change.notes for change in changes))
    if not (cause and notes):
        return joined(
            text.block(text.cut(joined(*dict.fromkeys([cause or data.plan.summary, notes])), 4000)), _seen(data)
        )
    label = "Cause" if data.plan.kind == "bug" else "Why"
    return joined(_labelled(label, text.cut(cause, 1000)), _seen(data), _labelled("Change", text.cut(notes, 3000)))


def _seen(data: TaskData) -> str:
    """What was measured of the cause: the test that showed the bug before its fix, and the commit that broke it."""
    if (bug := data.bug) is None:
        return ""
    shown = f"The test {text.code(bug.test.name)} reproduced it before the fix."
    return f"{shown} {reproduction.regression(bug)}".strip()


def _labelled(label: str, said: str) -> str:
    """The label runs into the text, unless that begins with a list or with code."""
    shown = text.block(said)
    runs_in = shown[:1].isalpha() or (shown.startswith("`") and not shown.startswith("```"))
    return f"**{label}.** {shown}" if runs_in else f"**{label}.**\n\n{shown}"


def risks(data: TaskData, *pending: Change) -> list[str]:
    """All that was disclosed. The coder adds to the plan's risks, and cannot take one away."""
    changes: list[Commit | Change] = [*data.branch.commits, *pending]
    found = [*(data.plan.risks if data.plan else []), *(risk for change in changes for risk in change.risks)]
    return list(dict.fromkeys(filter(None, map(str.strip, found))))


def risk_list(found: Sequence[str]) -> str:
    shown = [_shortened(risk, 400) for risk in found[:MAX_RISKS]]
    return listed("Risks", [*shown, *[f"and {len(found) - MAX_RISKS} more"] * (len(found) > MAX_RISKS)])


def checks(proof: Proof) -> str:
    names = ", ".join(text.code(_shortened(command, 80)) for command in proof.checks[:10])
    return f"Checks that ran: {names}." if names else ""


def _shortened(said: str, most: int) -> str:
    return said[:most] + "…" * (len(said) > most)


def of_pending(data: TaskData, change: Change, proof: Proof) -> str:
    """The story of a change that is not pushed yet. It is kept short enough to leave room for the diff."""
    table = evidence.markdown(data, proof)
    return joined(
        text.block(text.cut(change.notes or change.message, 3000)) if data.branch.commits else opening(data, [change]),
        risk_list(risks(data, change)),
        table if len(table) <= MAX_EVIDENCE else text.block(evidence.in_words(data, proof)[:3000]),
        checks(proof),
    )
