"""The one step of `/autodev challenge` and of `/autodev qa`."""

from autodev.agents.coder import Feedback
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome, Task
from autodev.handlers.roles.common import begin_on_pull
from autodev.handlers.roles.examiners import conduct
from autodev.handlers.roles.filing import settle
from autodev.handlers.roles.memory import CHALLENGE, Examination, Examiner
from autodev.handlers.roles.views import words
from autodev.handlers.starting import task_at
from autodev.handlers.steps.run import Run, step
from autodev.handlers.work import Message, Work


@step
async def examine_on_request(run: Run) -> Outcome:
    work = run.work
    examiner: Examiner = "challenge" if run.task.kind == CHALLENGE else "qa"
    await begin_on_pull(run)
    if (examination := work.roles.examinations.get(examiner)) is None:
        if author := await _author(run):  # The dependencies that a writer approved there hold here too.
            work.setup = Work.of(author).setup
        examination = await conduct(run, examiner, commanded=True)
    await settle(run, examination, run.task.subject.number)
    author = await _author(run)
    # A paused task would take the message for a person's answer to its question.
    if examination.standing and author and author.state.live and author.state != State.PAUSED:
        await run.service.tasks.tell(author, _message(examination).model_dump(), cause=examination.key)
        examination.sent = examination.commit
    return run.go(State.COMPLETED, words.headline(examination))


async def _author(run: Run) -> Task | None:
    """The task that opened this pull request, if AutoDev did."""
    task = await task_at(run.service, run.task.subject)
    pull = Work.of(task).pull if task else None
    return task if pull and pull.number == run.task.subject.number else None


def _message(examination: Examination) -> Message:
    stem, name = examination.key.replace("/", "-"), words.NAMES[examination.examiner]
    feedback = [
        Feedback(f"{stem}-{number}", words.for_coder(fault), fault.claim.path, fault.claim.line, author=name)
        for number, fault in enumerate(examination.standing, 1)
    ]
    return Message(kind="request", feedback=feedback)
