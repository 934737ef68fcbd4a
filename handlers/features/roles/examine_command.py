"""The one step of `/autodev challenge` and of `/autodev qa`."""

from autodev.agents.roles.coder import Feedback
from autodev.app.core.states import State
from autodev.app.core.task import Outcome, Task
from autodev.handlers.features.roles.challenge_and_qa import run_examination
from autodev.handlers.features.roles.data import CHALLENGE, Examination, Examiner, RolesData
from autodev.handlers.features.roles.findings import report_findings
from autodev.handlers.features.roles.views import wording
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.single_step import begin_on_pull
from autodev.handlers.task.data import Message, TaskData


async def examine_on_request(ctx: StepContext) -> Outcome:
    data = ctx.data
    examiner: Examiner = "challenge" if ctx.task.kind == CHALLENGE else "qa"
    await begin_on_pull(ctx)
    if (examination := data.feature(RolesData).examinations.get(examiner)) is None:
        if author := await _authoring_task(ctx):  # The dependencies that a writer approved there hold here too.
            data.setup = TaskData.of(author).setup
        examination = await run_examination(ctx, examiner, commanded=True)
    await report_findings(ctx, examination, ctx.task.subject.number)
    author = await _authoring_task(ctx)
    # A paused task would take the message for a person's answer to its question.
    if examination.open_faults and author and author.state.live and author.state != State.PAUSED:
        await ctx.service.tasks.send_message(author, _message(examination).model_dump(), cause=examination.key)
        examination.sent = examination.commit
    return ctx.go(State.COMPLETED, wording.headline(examination))


async def _authoring_task(ctx: StepContext) -> Task | None:
    """The task that opened this pull request, if AutoDev did."""
    task = await task_at(ctx.service, ctx.task.subject)
    pull = TaskData.of(task).pull if task else None
    return task if pull and pull.number == ctx.task.subject.number else None


def _message(examination: Examination) -> Message:
    stem, name = examination.key.replace("/", "-"), wording.NAMES[examination.examiner]
    feedback = [
        Feedback(f"{stem}-{number}", wording.for_coder(fault), fault.claim.path, fault.claim.line, author=name)
        for number, fault in enumerate(examination.open_faults, 1)
    ]
    return Message(kind="request", feedback=feedback)
