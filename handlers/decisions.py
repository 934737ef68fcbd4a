"""What to do next, as pure functions of what was seen."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from autodev.agents.reviewer import Finding, Review
from autodev.agents.reviewer import Verdict as ReviewVerdict
from autodev.app.github.models import Issue, Pull
from autodev.app.tasks.states import State
from autodev.handlers.settings import BotSettings
from autodev.handlers.verdict import Ci, Verdict
from autodev.handlers.views import reasons
from autodev.handlers.work import REVERT, Placed, Work

DAY = 86400
REMIND_AFTER, IDLE_AFTER = 7 * DAY, 14 * DAY
WATCH_SECONDS = 3600
MAX_SENT_BACK = 2


class Move(NamedTuple):
    state: State
    reason: str = ""


@dataclass(frozen=True)
class Sight:
    """The pull request as it is now."""

    head: str
    draft: bool = False
    # The base branch's tip, if it conflicts with the head.
    conflict: str | None = None


def ending(kind: str, work: Work, issue: Issue | None, pull: Pull | None) -> Move | None:
    """Whether people have ended the task. `pull` is read after `issue`, since a merge also closes the issue."""
    if pull and pull.merged:
        return Move(State.COMPLETED, reasons.MERGED)
    if pull and pull.state == "closed":
        return Move(State.CANCELLED, reasons.PULL_CLOSED)
    if issue is None:
        return Move(State.CANCELLED, reasons.ISSUE_GONE)
    if issue.state == "closed" and kind != REVERT:
        return Move(State.CANCELLED, reasons.PULL_CLOSED if issue.pull_request else reasons.ISSUE_CLOSED)
    if work.asked.label and not issue.has_label(work.asked.label):
        return Move(State.CANCELLED, reasons.label_removed(work.asked.label))
    return None


def next_move(state: State, work: Work, sight: Sight, ci: Verdict, settings: BotSettings, now: float) -> Move:
    """For a task whose commits are pushed. `work.ci` is still the verdict of the last look, if of the same head."""
    if work.feedback or sight.conflict:
        return Move(State.CHANGES_REQUESTED)
    if ci.status == Ci.FAILED:
        if work.pause and work.pause.kind == "failure" and work.pause.fingerprint == ci.fingerprint:
            return Move(State.PAUSED)
        return Move(State.TESTS_FAILED)
    if state == State.WAITING_HUMAN_REVIEW and work.ci is not None and not work.unreviewed:
        return Move(state)
    if ci.status == Ci.PENDING:
        waited = now - work.ci_since
        if waited >= settings.ci_timeout_seconds or (ci.needs_person and waited >= settings.ci_settle_seconds):
            return Move(State.PAUSED, reasons.ci_stuck(ci))
        return Move(State.WAITING_TESTS)
    if work.unreviewed:
        return Move(State.WAITING_TESTS if state == State.WAITING_HUMAN_REVIEW else State.READY_FOR_REVIEW)
    return Move(State.WAITING_HUMAN_REVIEW)


def hold(work: Work, *, queued: bool, approved: bool, now: float) -> str | None:
    """Why AutoDev must not work on the pull request now."""
    if queued:
        return reasons.IN_MERGE_QUEUE
    if work.invited:
        return None
    if approved:
        return reasons.APPROVED
    return reasons.IDLE if now - work.active_at >= IDLE_AFTER else None


def seconds_to_next_look(state: State, work: Work, ci: Verdict, settings: BotSettings, now: float) -> float:
    """Events bring a look at once. These timers are for the events that never come."""
    if ci.status != Ci.PENDING or state == State.PAUSED or now - work.ci_since > settings.ci_timeout_seconds:
        return WATCH_SECONDS if now - work.active_at < IDLE_AFTER else DAY
    return settings.ci_poll_seconds


def sends_back(review: Review, work: Work) -> bool:
    return review.verdict == ReviewVerdict.REQUEST_CHANGES and work.sent_back < MAX_SENT_BACK


def was_posted(finding: Finding, place: str, earlier: list[Placed]) -> bool:
    """The same words about the same file, or mostly the same words about the same line of code."""
    words = _words(finding.text)
    for old in (placed for placed in earlier if placed.finding.path == finding.path):
        old_words = _words(old.finding.text)
        shared = len(words & old_words) / (len(words | old_words) or 1)
        if shared == 1 or (old.place == place and shared >= 0.3):
            return True
    return False


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def branch_name(number: int | None, title: str, task_id: str, run: int) -> str:
    """The task's id makes it a name that nobody else has used."""
    words = "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:40].strip("-")
    return "autodev/" + "-".join(str(part) for part in (number, words, task_id[:6], run > 1 and run) if part)


def format_message(message: str, template: str | None, issue: int | None) -> str:
    """A conventional commit message, with its first line put into the repository's own format."""
    first, _, body = message.partition("\n")
    parts = re.fullmatch(r"(?P<type>\w+)(?:\((?P<scope>[^()]*)\))?!?: (?P<subject>.+)", first)
    if template is None or parts is None:
        return message
    values = parts.groupdict("") | {"issue": str(issue or "")}
    first = re.sub(r"\{(\w+)\}", lambda found: values[found[1]], template if values["scope"] else _no_scope(template))
    return f"{first.strip()}\n{body}".strip()


def _no_scope(template: str) -> str:
    return re.sub(r"\(\{scope\}\)|\[\{scope\}\] ?|^\{scope\}: ", "", template)
