"""Starts work from a repository's page: on an open issue, or on trying how the tests are run."""

from pydantic import Field

from autodev.app.core.errors import Declined
from autodev.app.core.task import Outcome, State, Subject
from autodev.app.framework.endpoints import ApiRequest, Fields, Refusal
from autodev.app.framework.repositories import Accepted, client_for, find_repository
from autodev.app.framework.service import Service
from autodev.handlers.features.repositories.report import outdate, trial_key, version_of
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.environment import note_trial, recipe
from autodev.handlers.pipeline.request import as_typed
from autodev.handlers.pipeline.starting import TaskRequest, authorise_caller, start_task
from autodev.handlers.task.data import RESOLVE
from autodev.handlers.views import recipe as recipe_view

TRIAL = "trial"
NOT_RUN = "No test is run here: there is no sandbox, or `local_tests` is off."


class IssueRequest(Fields):
    number: int = Field(ge=1, lt=2**31, description="An open issue.")
    version: str | None = Field(None, max_length=100, description="As listed, so that only what was read is started.")


async def _start(service: Service, request: TaskRequest, what: str) -> Accepted:
    """Start the task. Of two people who ask at once, one is told that the other has."""
    try:
        task = await start_task(service, request)
    except Declined:
        task = None
    if task is None:
        raise Refusal(409, f"AutoDev is already on {what}, so nothing more was started.")
    return Accepted(message=f"AutoDev has taken on {what}.", task_id=task.id)


async def start_issue(request: ApiRequest[IssueRequest]) -> Accepted:
    """Start work on an open issue, as its label does."""
    service, number = request.service, request.fields.number
    repo = await client_for(service, await find_repository(service, request.viewer, request.id))
    allowed, issue = await authorise_caller(request, repo), await repo.issues.get(number)
    if issue is None or issue.pull_request or issue.state != "open":
        outdate(service, repo.ref.id)
        raise Refusal(409, f"#{number} is not an open issue, so nothing was started.")
    if request.fields.version not in (None, version_of(issue)):
        outdate(service, repo.ref.id)
        raise Refusal(409, f"#{number} was edited since it was shown, so nothing was started. Read it again.")
    subject, private = Subject.issue(repo.ref, number), (await repo.info()).private
    cause = f"api:{request.cause}:{number}"
    return await _start(service, TaskRequest(RESOLVE, subject, allowed, cause, issue, private), f"#{number}")


async def start_trial(request: ApiRequest[Fields]) -> Accepted:
    """Set the repository up in the sandbox, and run its tests on the base. It calls no model, and writes nothing."""
    service = request.service
    repo = await client_for(service, await find_repository(service, request.viewer, request.id))
    allowed, subject = await authorise_caller(request, repo), Subject(trial_key(repo.ref.id), repo.ref)
    wanted = TaskRequest(TRIAL, subject, allowed, f"api:{request.cause}", as_typed("Try the tests"))
    return await _start(service, wanted, "trying the tests")


async def run_trial(ctx: StepContext) -> Outcome:
    if not ctx.runs_tests:
        return ctx.go(State.FAILED, NOT_RUN)
    await ctx.find_base()
    found = await recipe(ctx, always=True)
    await note_trial(ctx, found)
    said = f"{recipe_view.outcome(found.trial)} {recipe_view.cure(found.trial)}".strip()
    ctx.data.notes += [] if found.trial.has_problem else [said]
    return ctx.go(State.FAILED if found.trial.has_problem else State.COMPLETED, said)
