"""What people's messages mean for a task. They are read only between steps."""

from autodev.agents.coder import Feedback
from autodev.agents.roles import Remark
from autodev.app.tasks.task import AuditEvent
from autodev.handlers import request
from autodev.handlers.governance.memory import Ruling
from autodev.handlers.governance.record import brief
from autodev.handlers.steps.run import Run
from autodev.handlers.steps.triage import triage
from autodev.handlers.views import objections, omissions, reasons
from autodev.handlers.work import Message, Pause, Work


async def take_messages(run: Run) -> None:
    work = run.work
    for message in map(Message.model_validate, run.read_inbox()):
        if message.kind == "ejected":
            if message.head == work.head:
                await _read_ejection(run)
            continue
        work.active_at = run.now
        work.directors += filter(None, [message.director])
        request.note(work, omissions.of_texts(piece.text for piece in message.feedback))
        if message.ruling:
            _rule(run, message, message.ruling)
        elif message.kind == "answer" or (work.question and message.kind != "activity"):
            _answer(work, message)
        elif message.kind != "activity":
            _request(run, message)
        else:
            request.hear(work, [Remark(piece.author, piece.text) for piece in message.feedback])


async def _read_ejection(run: Run) -> None:
    work = run.work
    ejected = await run.destination.ejection()
    work.ejected = ejected = ejected and await triage(run, ejected, rerun=False)
    if ejected and not ejected.failures:
        work.ejected = None
        work.notify(f"ejected:{work.head}", reasons.EJECTED_FOR_NOTHING)


def _rule(run: Run, message: Message, ruling: Ruling) -> None:
    """A ruling covers the version that was shown, and nothing that came later. A rejection outweighs an approval."""
    work, pause = run.work, run.work.pause
    if pause is None or pause.version != ruling.version or pause.rejected:
        if not ruling.approved:  # It is too late to stop that version, but not to be heard.
            _request(run, message)
        return
    work.governance.rulings.append(ruling)
    verb = "Approved" if ruling.approved else "Rejected"
    run.events.append(AuditEvent(f"{verb} by {ruling.by}: {pause.kind}", details={"ruling": ruling.model_dump()}))
    if not ruling.approved:
        _request(run, message)
    elif pause.kind == "dependencies":
        work.setup.approved = pause.approvable[0]
    elif pause.kind == "weakened":
        work.accepted += pause.approvable
    else:
        work.governance.approved += pause.approvable
    pause.answered = True


def _answer(work: Work, message: Message) -> None:
    question = [Remark("AutoDev", work.question)] if work.question else []
    work.asked.comments += [*question, *(Remark(piece.author, piece.text) for piece in message.feedback)]
    work.question = None


def _request(run: Run, message: Message) -> None:
    work, pause = run.work, run.work.pause
    work.invited, work.fixes, work.sent_back = True, 0, 0
    work.insisted |= message.kind == "request" and not message.feedback
    work.helped |= bool(message.feedback)
    work.governance.requests += [brief(piece.text) for piece in message.feedback]
    if pause and pause.approvable and message.feedback:
        _withdraw_approval(work, pause)
        if pause.kind != "weakened":
            return _send_back(work, pause, message.feedback)
    work.feedback += message.feedback
    if pause and pause.kind == "budget":
        pause.answered |= message.kind == "retry"
    elif pause and pause.kind in ("ci", "failure"):
        work.pause, work.ci_since = None, run.now
    return None


def _withdraw_approval(work: Work, pause: Pause) -> None:
    pause.answered = pause.rejected = True
    work.governance.approved = [shown for shown in work.governance.approved if shown not in pause.approvable]
    work.accepted = [key for key in work.accepted if key not in pause.approvable]
    if work.setup.approved in pause.approvable:
        work.setup.approved = ""


def _send_back(work: Work, pause: Pause, feedback: list[Feedback]) -> None:
    """What comes of it is shown again, whatever the policy would say of it."""
    governance = work.governance
    if pause.kind in ("plan", "split"):
        summary = work.plan.summary if work.plan else "; ".join(part.title for part in governance.parts)
        work.asked.comments += [objections.turned_down(summary), *(Remark(said.author, said.text) for said in feedback)]
        work.plan, governance.parts, governance.show_plan = None, [], True
    elif work.cursor:
        work.cursor.objections.append(objections.refused(pause.kind, feedback))
        work.cursor.stage = "produce"
        governance.show_diff |= pause.kind == "diff"
    else:
        work.feedback += feedback
