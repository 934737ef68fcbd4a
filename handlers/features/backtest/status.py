"""Starting a back-test, and how it stands, for the API and the pages."""

import contextlib

from pydantic import BaseModel, Field

from autodev.app.core.errors import Declined
from autodev.app.core.task import State, Subject, Task
from autodev.app.framework.endpoints import UNKNOWN, ApiRequest, Fields, Refusal, visible_task
from autodev.app.framework.fields import Dollars
from autodev.app.framework.repositories import Accepted, Listed, client_for, find_repository
from autodev.app.framework.service import Service
from autodev.app.ops.housekeeping.disk import require_space
from autodev.handlers.features.backtest.data import BACKTEST, Backtest, Case
from autodev.handlers.pipeline.back_ends import missing_credential, model_variables
from autodev.handlers.pipeline.grading import CaseStatus
from autodev.handlers.pipeline.per_repository import repository_storage
from autodev.handlers.pipeline.request import MAX_TITLE, as_typed
from autodev.handlers.pipeline.starting import TaskRequest, authorise_caller, start_task
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views.markdown import first_line

USUAL_CASES, MOST_CASES = 5, 25
# In a repository's storage: the number of its latest back-test.
LATEST = "backtests"
NO_TESTS = "A back-test is graded by the tests, so it needs a sandbox and `local_tests`."
UNDER_WAY = "A back-test of this repository is under way, so no other was started."


class BacktestRequest(Fields):
    usd: Dollars = Field(title="Budget", description="The most that all cases together may cost.")
    cases: int = Field(USUAL_CASES, ge=1, le=MOST_CASES, title="Number of fixes", description="The newest so many.")


class CaseReport(BaseModel):
    commit: str
    title: str
    status: CaseStatus | None = Field(description="Null while it waits for its turn, or is under way.")
    reason: str
    task_id: str | None
    cost_usd: float


class BacktestReport(BaseModel):
    id: str = Field(description="Also the id under `/api/tasks`, where it can be cancelled.")
    state: State
    summary: str
    budget_usd: float
    cost_usd: float
    solved: int
    graded: int
    cases: list[CaseReport]


def _key(listed: Listed, number: int) -> str:
    return f"{BACKTEST}:{listed.id}:{number}"


async def latest(service: Service, listed: Listed) -> tuple[int, Task | None]:
    """The number of the repository's latest back-test, and its task."""
    number = await repository_storage(service, listed).get(LATEST, 1)
    return number, next(iter(await service.tasks.about(_key(listed, number))), None)


async def start_backtest(request: ApiRequest[BacktestRequest]) -> Accepted:
    """Have the agents redo the repository's latest fixes, within a budget. Nothing is written to GitHub."""
    service, wanted = request.service, request.fields
    listed = await find_repository(service, request.viewer, request.id)
    repo = await client_for(service, listed)
    allowed = await authorise_caller(request, repo)
    if service.settings_of(BotSettings).sandbox == "none" or not allowed.effective.config.local_tests:
        raise Refusal(409, NO_TESTS)
    if service.works and (missing := missing_credential(model_variables(service))):
        raise Refusal(409, f"No model can be asked until the operator sets {missing}.")
    backtest = Backtest(cause=request.cause, budget_usd=wanted.usd, most_cases=wanted.cases)
    accepted = Accepted(message=f"The back-test is queued. It will not cost more than ${wanted.usd:.2f}.")
    number, last = await latest(service, listed)
    if last and (earlier := TaskData.of(last).feature(Backtest)).cause == request.cause:
        if (earlier.budget_usd, earlier.most_cases) != (wanted.usd, wanted.cases):
            raise Refusal(422, "That Idempotency-Key was used for a different request.")
        return accepted.model_copy(update={"task_id": last.id})
    if last and last.state.live:
        raise Refusal(409, UNDER_WAY)
    await require_space(service)

    def prepare(data: TaskData) -> None:
        data.features[Backtest.key] = backtest

    # Two who ask at once come to the same number, and a subject has only one live task.
    number += last is not None
    await repository_storage(service, listed).update(LATEST, lambda known: max(known, number), 1)
    subject, title = Subject(_key(listed, number), repo.ref), as_typed(f"Back-test {number} of {listed.name}")
    with contextlib.suppress(Declined):
        start = TaskRequest(BACKTEST, subject, allowed, f"api:{request.cause}", title, prepare=prepare)
        if task := await start_task(service, start):
            return accepted.model_copy(update={"task_id": task.id})
    raise Refusal(409, UNDER_WAY)


async def _case(service: Service, case: Case, *, live: bool) -> CaseReport:
    tasks = await service.tasks.with_ids([case.task_id]) if case.task_id and live else []
    waits = next((task.reason for task in tasks if task.state == State.PAUSED), "")
    return CaseReport(
        commit=case.commit,
        title=first_line(case.message)[:MAX_TITLE],
        status=case.status or (None if live else CaseStatus.NOT_ATTEMPTED),
        reason=case.reason or waits,
        task_id=case.task_id,
        cost_usd=round(await service.storage(case.task_id).spent(), 6) if case.task_id else 0,
    )


def _summary(task: Task, backtest: Backtest) -> str:
    if not task.state.live:
        return f"{backtest.score} {task.reason}" if task.state == State.CANCELLED else task.reason
    if backtest.searching:
        return f"Looking for past fixes: {len(backtest.cases)} found in {backtest.looked_at} commits so far."
    done = sum(case.status is not None for case in backtest.cases)
    return f"{done} of {len(backtest.cases)} cases are done, and {backtest.count(CaseStatus.SOLVED)} solved."


async def report_of(service: Service, task: Task) -> BacktestReport:
    backtest = TaskData.of(task).feature(Backtest)
    return BacktestReport(
        id=task.id,
        state=task.state,
        summary=_summary(task, backtest),
        budget_usd=backtest.budget_usd,
        cost_usd=round(await service.storage(task.id).spent(), 6),
        solved=backtest.count(CaseStatus.SOLVED),
        graded=backtest.count(CaseStatus.SOLVED, CaseStatus.UNSOLVED),
        cases=[await _case(service, case, live=task.state.live) for case in backtest.cases],
    )


async def get_backtest(request: ApiRequest[Fields]) -> BacktestReport:
    """A back-test's cases, with what came of each and what it cost."""
    task = await visible_task(request)
    if task.kind != BACKTEST:
        raise Refusal(404, UNKNOWN)
    return await report_of(request.service, task)
