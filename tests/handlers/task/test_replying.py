"""Which reply to a pause stands."""

import pytest

from autodev.agents.roles.coder import Feedback
from autodev.app.core.task import State
from autodev.handlers.task.governance import InboxMessage, Pause, Ruling
from autodev.handlers.task.replying import Fit, judge, queued_reply


def pause(kind):
    return Pause(kind=kind, number=1, text="", resume=State.NEW, version="v2", approvable=["x"] * (kind == "plan"))


def said(kind, version="v2", text="Yes"):
    return InboxMessage(kind=kind, version=version, feedback=[Feedback("f", text, author="ann")], dictated_by="ann")


def ruled(approved, version="v2"):
    ruling = Ruling(about="plan", version=version, approved=approved, by="ann", at=0)
    return InboxMessage(kind="ruling", ruling=ruling, version=version)


RETRY = InboxMessage(kind="retry", version="v2")
CASES = {
    "the first answer": ("question", [said("activity")], said("request"), Fit.FITS),
    "an answer to an earlier question": ("question", [], said("request", "v1"), Fit.OUTDATED),
    "an answer once the task has gone on": (None, [], said("request"), Fit.OUTDATED),
    "an answer after a comment's": ("question", [said("answer")], said("request"), Fit.SECOND),
    "an answer after one to an earlier question": (
        "question",
        [said("answer", "v1")],
        said("request"),
        Fit.FITS,
    ),
    "an answer after words from before the question": ("question", [said("request", "")], said("request"), Fit.FITS),
    "an answer after one that the release queued": ("question", [said("answer", None)], said("request"), Fit.SECOND),
    "a rejection after an approval": ("plan", [ruled(True)], ruled(False), Fit.SECOND),
    "an approval after a rejection": ("plan", [ruled(False)], ruled(True), Fit.SECOND),
    "an approval after a request for a change": ("plan", [said("request", "")], ruled(True), Fit.SECOND),
    "an approval after a retry, which ends nothing": ("plan", [RETRY], ruled(True), Fit.FITS),
    "an approval after an older version's": ("plan", [ruled(True, "v1")], ruled(True), Fit.FITS),
    "a second retry": ("ci", [RETRY], RETRY, Fit.SECOND),
    "a second budget": ("budget", [said("budget")], said("budget"), Fit.SECOND),
    "a budget after one that was too small": ("budget", [said("budget", "")], said("budget"), Fit.FITS),
    "the same request again": (None, [said("request", "")], said("request", ""), Fit.REPEATED),
    "another request": (None, [said("request", "")], said("request", "", "And more"), Fit.FITS),
}


@pytest.mark.parametrize(("kind", "unread", "message", "fit"), CASES.values(), ids=CASES)
def test_the_first_reply_to_what_was_seen_stands(kind, unread, message, fit):
    waits, bodies = kind and pause(kind), [each.model_dump() for each in unread]
    assert judge(waits, bodies, message) == fit
    assert bool(queued_reply(waits, bodies)) == (fit == Fit.SECOND)
