"""A back-test on the dashboard: its panel on the repository's page, its own page, and those of its cases."""

from dataclasses import replace

from autodev.app.core.task import State, Task
from autodev.app.framework.page import Block, Bullets, Detail, Section, Table, TaskPage, Text, Tone
from autodev.app.framework.repositories import Form, Input, Listed, PagePart, Panel
from autodev.app.framework.service import Service
from autodev.handlers.features.backtest.data import BACKTEST, Backtest
from autodev.handlers.features.backtest.status import (
    NO_TESTS,
    USUAL_CASES,
    BacktestReport,
    CaseReport,
    latest,
    report_of,
)
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.grading import CaseStatus
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.settings import BotSettings

ABOUT = "The agents redo the latest small fixes, with later history hidden, and the real tests grade them."
FLATTERS = "The rate flatters them: a commit message often names the cure, and a model may have seen public code."
USUAL_USD = 10
TONES: dict[str, Tone] = {
    CaseStatus.SOLVED: "good",
    CaseStatus.UNSOLVED: "bad",
    State.FAILED: "bad",
    State.RUNNING: "busy",
}


def _result(case: CaseReport) -> Text:
    if case.status:
        return Text(case.status.capitalize(), TONES.get(case.status, "stopped"))
    if case.reason:
        return Text("Waiting", "waiting")
    return Text("Under way", "busy") if case.task_id else Text("To come", "idle")


def _cost(report: BacktestReport) -> str:
    return f"${report.cost_usd:.2f} of ${report.budget_usd:.2f} spent"


def _results(report: BacktestReport) -> list[Block]:
    rows = [
        [
            Text(f"`{case.commit[:7]}` {case.title}", link=f"/tasks/{case.task_id}" if case.task_id else ""),
            _result(case),
            Text(f"${case.cost_usd:.2f}"),
        ]
        for case in report.cases
    ]
    return [
        Text(f"{report.summary} {_cost(report)}.", TONES.get(report.state)),
        Table(["Past fix", "Result", "Cost"], rows),
        Bullets("Why not", [f"`{case.commit[:7]}` {case.reason[:500]}" for case in report.cases if case.reason]),
        Text(f"{ABOUT} {FLATTERS}"),
    ]


async def _outcome(service: Service, task: Task) -> tuple[str, Tone] | None:
    """How an ended case was graded, which only its back-test knows."""
    if task.state not in (State.COMPLETED, State.FAILED):
        return None
    for parent in await service.tasks.with_ids([task.data["terms"]["parent"]]):
        cases = TaskData.of(parent).feature(Backtest).cases
        if status := next((case.status for case in cases if case.task_id == task.id), None):
            return status.capitalize(), TONES.get(status, "stopped")
    return ("Not graded", "idle") if task.state == State.COMPLETED else None


async def describe(service: Service, task: Task) -> TaskPage:
    """The usual page, with the results or the way to them. Nobody steers a back-test, so it can only be cancelled."""
    page = await kinds.describe(service, task)

    async def detail() -> Detail:
        usual = await page.detail()
        if task.kind == BACKTEST:
            section = Section("Results", _results(await report_of(service, task)))
        else:
            link = f"/tasks/{TaskData.of(task).terms.parent}"
            section = Section("Back-test", [Text("This replays a past fix. See how it was graded", link=link)])
        actions = [action for action in usual.actions if action.operation == "cancel"]
        return replace(usual, sections=[section, *usual.sections], actions=actions)

    if task.kind == BACKTEST:
        return replace(page, detail=detail)
    return replace(page, title=f"Back-test case: {page.title}", outcome=await _outcome(service, task), detail=detail)


async def page_part(service: Service, listed: Listed, _max_age: float) -> PagePart:
    settings, (_, task) = service.settings_of(BotSettings), await latest(service, listed)
    blocks: list[Block] = [Text(f"What would AutoDev have solved? {ABOUT}")]
    if task:
        report = await report_of(service, task)
        blocks.append(Text(f"{report.summary} {_cost(report)}.", TONES.get(task.state), f"/tasks/{task.id}"))
    if settings.sandbox == "none":
        blocks.append(Text(NO_TESTS, "stopped"))
    caps = f"It counts towards the repository's ${settings.max_repository_daily_usd:.2f} a day, and waits at that cap."
    inputs = [
        Input("usd", "Budget in dollars", str(USUAL_USD), f"It is never passed. {caps}"),
        Input("cases", "Number of fixes", str(USUAL_CASES)),
    ]
    offered = listed.served and settings.sandbox != "none" and not (task and task.state.live)
    form = Form("backtests", "Run a back-test", "Nothing is written to GitHub.", inputs) if offered else None
    return PagePart([Panel("Back-test", blocks, form=form, aside=True)])
