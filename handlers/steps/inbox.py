"""What people's messages mean for a task. They are read only between steps."""

from autodev.agents.roles import Remark
from autodev.handlers.steps.run import Run
from autodev.handlers.steps.triage import triage
from autodev.handlers.views import objections, reasons
from autodev.handlers.work import Message, Work


async def take_messages(run: Run) -> None:
    work = run.work
    for message in map(Message.model_validate, run.read_inbox()):
        if message.kind == "ejected":
            if message.head == work.head:
                await _read_ejection(run)
            continue
        work.active_at = run.now
        work.directors += filter(None, [message.director])
        if message.kind == "approval":
            _approve(work, message.approves)
        elif message.kind == "answer" or (work.question and message.kind != "activity"):
            _answer(work, message)
        elif message.kind != "activity":
            _request(run, message)


async def _read_ejection(run: Run) -> None:
    work = run.work
    ejected = await run.destination.ejection()
    work.ejected = ejected = ejected and await triage(run, ejected, rerun=False)
    if ejected and not ejected.failures:
        work.ejected = None
        work.notify(f"ejected:{work.head}", reasons.EJECTED_FOR_NOTHING)


def _approve(work: Work, shown: list[str]) -> None:
    """An approval covers what had been shown when it was given, and nothing that came later."""
    if work.pause and work.pause.kind == "dependencies" and work.pause.approvable == shown:
        work.setup.approved = shown[0]
    else:
        work.accepted += shown


def _answer(work: Work, message: Message) -> None:
    question = [Remark("AutoDev", work.question)] if work.question else []
    work.asked.comments += [*question, *(Remark(piece.author, piece.text) for piece in message.feedback)]
    work.question = None


def _request(run: Run, message: Message) -> None:
    work, pause = run.work, run.work.pause
    work.invited, work.fixes, work.sent_back = True, 0, 0
    work.insisted |= message.kind == "request" and not message.feedback
    if pause and pause.kind == "dependencies" and work.cursor and message.feedback:
        work.cursor.objections.append(objections.dependencies_refused(message.feedback))
        work.cursor.stage = "produce"
        return
    work.feedback += message.feedback
    if pause and pause.kind in ("ci", "failure"):
        work.pause, work.ci_since = None, run.now
