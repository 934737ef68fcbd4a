"""These roles' sections of a task's page on the dashboard. Only writers see it, so nothing is withheld."""

from autodev.agents.evidence.reproduction import RUNS
from autodev.agents.roles.qa import Scenario
from autodev.agents.roles.researcher import Research
from autodev.app.framework.page import Block, Bullets, Code, Facts, Fold, Picture, Table, Text, Tone
from autodev.handlers.features.roles.data import Examination, Fault, RolesData
from autodev.handlers.task.data import TaskData

TITLES = {"challenge": "Challenge", "qa": "Browser QA"}


def sections(task_id: str, data: TaskData) -> dict[str, list[Block]]:
    roles = data.feature(RolesData)
    found = {TITLES[name]: _examination(task_id, each) for name, each in roles.examinations.items()}
    if roles.report:
        found["Research"] = _research(roles.report.research)
    if roles.triaged:
        said = roles.triaged.assessment
        found["Triage"] = [
            Text(said.summary),
            Facts([("Nature", said.nature), ("Size", said.complexity), ("Labels", ", ".join(said.labels) or "none")]),
            Bullets("Questions", said.missing),
            Bullets("Obstacles", roles.triaged.obstacles),
        ]
    if draft := roles.draft:
        found["Issue"] = [Text(f"**{draft.title}**"), Text(draft.problem), Bullets("Done when", draft.done)]
    return found


def _research(research: Research) -> list[Block]:
    rows = [
        [Text(f"**{option.name}** {option.approach}"), Text("; ".join(option.pros)), Text("; ".join(option.cons))]
        for option in research.options
    ]
    return [
        Text(f"**Recommended: {research.recommended}.** {research.reason}"),
        Table(["Option", "For", "Against"], rows),
        Bullets("Facts", research.facts),
        Bullets("Risks", research.risks),
        Bullets("Unknown", research.unknowns),
    ]


def _examination(task_id: str, examination: Examination) -> list[Block]:
    if examination.not_run:
        return [Code(examination.not_run, "Not run")]
    return [
        Text(examination.tried),
        *(_fault(fault, own=examination.task == task_id) for fault in examination.faults),
        Bullets("Not counted", examination.dismissed),
    ]


def _fault(fault: Fault, *, own: bool) -> Fold:
    """One fault, folded. Its screenshot is a blob of the task that took it, so only that task's page has it."""
    claim = fault.claim
    status = f"gone in `{fault.gone_in[:7]}`" if fault.gone_in else f"failed {fault.failures} of {RUNS} runs"
    facts = [("Expected", claim.expected), ("Where", f"`{claim.path}`"), ("Standing", status)]
    blocks: list[Block] = [
        Facts([*facts, ("Older than the change", "yes" if fault.predates_change else "no")]),
        Bullets("Steps", claim.steps if isinstance(claim, Scenario) else []),
        Code(fault.observed, "Observed"),
        *([Code("\n".join(fault.console), "Console")] if fault.console else []),
        *([Picture(fault.screenshot, "The page when the test failed")] if fault.screenshot and own else []),
        Code(fault.test, "Test"),
    ]
    tone: Tone = "good" if fault.gone_in else "bad"
    return Fold(claim.severity + ", security" * claim.security, claim.title, blocks, tone)
