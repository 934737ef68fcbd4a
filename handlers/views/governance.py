"""A task's scores, approvals and spending, in words."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from autodev.app.github import text
from autodev.handlers.task.budget import Cap, Spending
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.governance import Ruling
from autodev.handlers.task.policy import PolicyDecision
from autodev.handlers.views.markdown import counted, folded

CAPS = {
    "agent": "one agent's run",
    "task": "this task",
    "repository": "this repository today",
    "day": "all repositories today",
    "month": "all repositories this month",
}
SETTINGS = {"repository": "REPOSITORY_DAILY", "day": "DAILY", "month": "MONTHLY"}


def when(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def _scored(decision: PolicyDecision) -> str:
    facts, scores = decision.facts, decision.scores
    size = facts.size if facts.lines is None else f"{facts.size}, {facts.lines} lines"
    risk = [counted(facts.files, "file"), *(f"`{path}`" for path in facts.protected[:10])]
    risk += [f"{facts.deleted_files} deleted"] * bool(facts.deleted_files)
    risk += [f"{facts.removed_lines} lines removed"] * (facts.removed_lines > 1)
    cost = "no history" if facts.estimate_usd is None else f"{facts.estimate_usd / facts.budget_usd:.0%} of the budget"
    return (
        f"complexity {scores.complexity} ({size}), risk {scores.risk} ({', '.join(risk)}), "
        f"cost {scores.cost} ({cost}), record {scores.record} ({facts.record})"
    )


def rows(data: TaskData, quote: Callable[[str], str] = str, line: Callable[[str], str] = str) -> list[tuple[str, str]]:
    """The table of risk and approval. `line` is applied to AutoDev's own text, and `quote` to a person's."""
    governance = data.governance
    decision, yes = governance.decision, {True: "yes", False: "no"}
    if decision is None:
        return []
    approval = data.terms.approval + ", as the request is an outsider's" * data.terms.outsider
    challenge = dict(data.config).get("challenge", "auto")  # The challenger's own key can overrule the policy.
    found = [
        ("Profile", decision.facts.profile),
        *([("Plan's scores", _scored(governance.planned))] if governance.planned else []),
        *([("Diff's scores", _scored(governance.real))] if governance.real else []),
        ("Model tier", governance.tier(data.failures)),
        ("Research first", yes[governance.researching or bool(governance.planned and governance.planned.research)]),
        ("Challenge", yes[governance.challenge] if challenge == "auto" else challenge),
        ("Approval", approval + "; size limits raised to the ceilings" * governance.raised),
    ]
    found = [(label, line(said)) for label, said in found]
    for ruling in governance.rulings[-10:]:
        said = line(f"{ruling.about} `{ruling.version}`, by {ruling.by} at {when(ruling.at)}")
        found.append(("Approved", said) if ruling.approved else ("Rejected", f"{said}: {quote(_reason(ruling))}"))
    return found


def decisions_table(data: TaskData) -> str:
    """The same for GitHub, where it is shown only to somebody who asks."""
    found = rows(data, text.literal, text.line)
    return folded("Risk and approval", table(found)) if found else ""


def outcome(ruling: Ruling | None) -> str:
    """One line on what became of a request for approval."""
    if ruling is None:
        return "**This no longer waits for an answer.**"
    said = f"**{'Approved' if ruling.approved else 'Rejected'}** by {text.literal(ruling.by)} at {when(ruling.at)}"
    return f"{said}: {text.literal(_reason(ruling))}" if ruling.reason else f"{said}."


def _reason(ruling: Ruling) -> str:
    return ruling.reason[:300] + "…" * (len(ruling.reason) > 300)


def table(found: Sequence[tuple[str, str]]) -> str:
    return "\n".join(["| | |", "| --- | --- |", *(f"| {label} | {said} |" for label, said in found)])


def spending(standing: Sequence[tuple[Cap, float]], task_spending: Spending) -> str:
    found = [(CAPS[cap.scope].capitalize(), f"${spent:.2f} of ${cap.usd:.2f}") for cap, spent in standing]
    if grant := task_spending.grant:
        found.append(("Budget set", f"to ${grant.usd:.2f} by {grant.by} at {when(grant.at)}"))
    return table([(label, text.line(said)) for label, said in found])


def estimate(data: TaskData) -> str:
    planned = data.governance.planned
    if planned is None or not data.terms.private:
        return ""
    if planned.facts.estimate_usd is None:
        return "No estimate of the cost yet: none of AutoDev's pull requests has been merged here."
    return f"Estimated cost: about \\${planned.facts.estimate_usd:.2f}, going by this repository's merged tasks."


def cap_reached(cap: Cap, *, private: bool) -> str:
    amount = f" of ${cap.usd:.2f}" if private else ""
    stop = (
        f"The next model call could pass the cap{amount} for {CAPS.get(cap.scope, cap.scope)}. The work so far is kept."
    )
    if cap.renews_at is None:
        return f"{stop} `/autodev budget DOLLARS` sets the task's budget, retries included, and I will continue."
    raising = f", or when the operator raises `AUTODEV_MAX_{SETTINGS[cap.scope]}_USD`" if cap.scope in SETTINGS else ""
    return f"{stop} I will continue at {when(cap.renews_at)}{raising}."


def warning(budget: float, *, private: bool) -> str:
    amount = f" of \\${budget:.2f}" if private else ""
    return f"This task has used 80% of its budget{amount}, and will pause at it. `/autodev budget DOLLARS` raises it."
