"""Show what these roles found: on GitHub, to other features, and on the dashboard, where nothing is withheld."""

from autodev.agents.evidence.reproduction import RUNS
from autodev.agents.roles.qa import Scenario
from autodev.agents.roles.researcher import Research
from autodev.app.core.task import Task
from autodev.app.framework.page import Block, Bullets, Code, Facts, Fold, Picture, Table, Text, Tone
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Publication
from autodev.app.github.api import unless
from autodev.app.github.issues import MOVED_OR_GONE
from autodev.handlers.features.roles import wording
from autodev.handlers.features.roles.data import Examination, Fault, RolesData
from autodev.handlers.pipeline.hooks import TaskResult
from autodev.handlers.pipeline.starting import repo_of
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.history import as_hint

TITLES = {"challenge": "Challenge", "qa": "Browser QA"}


async def show_roles(publication: Publication) -> None:
    task, data = publication.task, TaskData.of(publication.task)
    roles, number = data.feature(RolesData), task.subject.number
    comments = {}
    if roles.report:
        comments[roles.report.key] = wording.research_report(roles.report)
    if roles.triaged and roles.triaged.assessment.nature != "noise":
        comments[f"triage:{task.id}"] = wording.triage_comment(roles.triaged, data.config.label)
    if roles.opened:
        comments[f"opened:{task.id}:{roles.opened}"] = wording.opened(roles.opened)
    if number:
        with unless(*MOVED_OR_GONE):
            for key, body in comments.items():
                await publication.keep_comment(number, key, body)
    pull = data.pull.number if data.pull else number
    for examination in roles.examinations.values():
        if pull and examination.settled:
            await _show_examination(publication, pull, examination, data.terms.private)


async def _show_examination(publication: Publication, number: int, examination: Examination, private: bool) -> None:
    """Show a check run, and also a comment if somebody asked or a fault was found."""
    report = wording.examination_report(examination, private=private)
    if examination.commanded or examination.faults:
        with unless(*MOVED_OR_GONE):
            await publication.keep_comment(number, examination.key, report.summary)
    checks, head = repo_of(publication.service, publication.task.subject).checks, examination.checked
    key, name = f"{examination.key}/{head}", wording.CHECKS[examination.examiner]
    await publication.show(f"check:{key}", report, lambda _: checks.keep_run(head, name, key, report, may_exist=True))


async def read_result(service: Service, task: Task) -> TaskResult | None:
    roles = TaskData.of(task).redacted(service.redact).feature(RolesData)
    if report := roles.report:
        summary = f"Recommended: {report.research.recommended}. {as_hint(report.research.reason)}"
        return TaskResult(wording.research_report(report), summary=summary)
    return TaskResult(opened_issue=roles.opened) if roles.opened else None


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
