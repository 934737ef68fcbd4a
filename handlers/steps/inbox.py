"""What people's messages mean for a task. They are read only between steps."""

from autodev.agents.roles import Remark
from autodev.app.tasks.states import State
from autodev.handlers.steps.run import Run
from autodev.handlers.work import Message


async def take_messages(run: Run) -> None:
    work = run.work
    for message in map(Message.model_validate, run.read_inbox()):
        if message.kind == "ejected":
            work.ejected = await run.destination.ejection()
            continue
        work.active_at = run.now
        if message.kind == "enqueued":
            work.ejected = None
        elif message.kind == "approval":
            _approve(run, message.approves)
        elif message.kind in ("answer", "request") and work.question:
            answers = [Remark(piece.author, piece.text) for piece in message.feedback]
            work.asked.comments += [Remark("AutoDev", work.question), *answers]
            work.question = None
        elif message.kind == "request":
            _request(run, message)


def _approve(run: Run, shown: list[str]) -> None:
    """An approval covers what had been shown when it was given, and nothing that came later."""
    work = run.work
    work.accepted += shown
    if work.setup.asked in shown:
        work.setup.approved = work.setup.asked


def _request(run: Run, message: Message) -> None:
    work = run.work
    work.feedback += message.feedback
    work.invited, work.insisted, work.fixes, work.sent_back = True, not message.feedback, 0, 0
    if run.task.state == State.PAUSED and work.pause and work.pause.kind in ("ci", "failure"):
        work.pause, work.ci_since = None, run.now
