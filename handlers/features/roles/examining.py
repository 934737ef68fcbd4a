"""The one step of `/autodev challenge` and of `/autodev qa`."""

from autodev.agents.roles.coder import Feedback
from autodev.app.core.states import State
from autodev.app.core.task import Outcome, Task
from autodev.handlers.features.roles.examiners import conduct
from autodev.handlers.features.roles.filing import settle
from autodev.handlers.features.roles.memory import CHALLENGE, Examination, Examiner, RolesMemory
from autodev.handlers.features.roles.views import words
from autodev.handlers.pipeline.context import StepContext, step
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.single_step import begin_on_pull
from autodev.handlers.task.data import Message, TaskData


@step
async def examine_on_request(ctx: StepContext) -> Outcome:
    data = ctx.data
    examiner: Examiner = "challenge" if ctx.task.kind == CHALLENGE else "qa"
    await begin_on_pull(ctx)
    if (examination := data.feature(RolesMemory).examinations.get(examiner)) is None:
        if author := await _author(ctx):  # The dependencies that a writer approved there hold here too.
            data.setup = TaskData.of(author).setup
        examination = await conduct(ctx, examiner, commanded=True)
    await settle(ctx, examination, ctx.task.subject.number)
    author = await _author(ctx)
    # A paused task would take the message for a person's answer to its question.
    if examination.standing and author and author.state.live and author.state != State.PAUSED:
        await ctx.service.tasks.send_message(author, _message(examination).model_dump(), cause=examination.key)
        examination.sent = examination.commit
    return ctx.go(State.COMPLETED, words.headline(examination))


async def _author(ctx: StepContext) -> Task | None:
    """The task that opened this pull request, if AutoDev did."""
    task = await task_at(ctx.service, ctx.task.subject)
    pull = TaskData.of(task).pull if task else None
    return task if pull and pull.number == ctx.task.subject.number else None


def _message(examination: Examination) -> Message:
    stem, name = examination.key.replace("/", "-"), words.NAMES[examination.examiner]
    feedback = [
        Feedback(f"{stem}-{number}", words.for_coder(fault), fault.claim.path, fault.claim.line, author=name)
        for number, fault in enumerate(examination.standing, 1)
    ]
    return Message(kind="request", feedback=feedback)
