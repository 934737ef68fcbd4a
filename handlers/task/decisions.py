"""What to do next, as pure functions of what was seen."""

import hashlib
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from autodev.agents.evidence import Evidence
from autodev.agents.evidence import Finding as Weakening
from autodev.agents.roles.reviewer import Finding, Review
from autodev.agents.roles.reviewer import Verdict as ReviewVerdict
from autodev.agents.workspace import Diff
from autodev.app.core.task import State
from autodev.app.github.models import Issue, Pull
from autodev.handlers.task.change import Cursor, Proof, Purpose
from autodev.handlers.task.data import REVERT, PlacedFinding, TaskData
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.task.governance import PauseKind
from autodev.handlers.task.history import likeness, words_of
from autodev.handlers.task.policy import PolicyDecision, escalates
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.task.verdict import CiState, CiVerdict

DAY = 86400
REMIND_AFTER, IDLE_AFTER = 7 * DAY, 14 * DAY
WATCH_SECONDS = 3600
MAX_SENT_BACK = 2
NEARBY_LINES = 10


class Move(NamedTuple):
    state: State
    # For an ending.
    code: ReasonCode | None = None
    # For a pause that has not been announced yet, or whose cause has changed.
    pause: PauseKind | None = None


class Hold(StrEnum):
    """Why AutoDev must not work on a pull request now."""

    IN_MERGE_QUEUE = "in_merge_queue"
    APPROVED = "approved"
    IDLE = "idle"


class Ground(StrEnum):
    """Why a plan or a diff needs a writer's approval."""

    PLAN_ASKED_FOR = "plan_asked_for"
    EVERY_PLAN = "every_plan"
    RISKY = "risky"
    COSTLY = "costly"
    DIFF_REJECTED = "diff_rejected"
    UNPLANNED = "unplanned"
    OUTSIDER = "outsider"
    EVERY_DIFF = "every_diff"
    RISKIER = "riskier"
    OVERSIZE = "oversize"
    WEAKENS = "weakens"


@dataclass(frozen=True)
class PullSnapshot:
    """The pull request as it is now."""

    head: str
    draft: bool = False
    # The base branch's tip, if it conflicts with the head.
    conflict: str | None = None


def pull_ending(pull: Pull | None) -> Move | None:
    if pull is None or pull.state == "open":
        return None
    return Move(State.COMPLETED, ReasonCode.MERGED) if pull.merged else Move(State.CANCELLED, ReasonCode.PULL_CLOSED)


def ending(kind: str, data: TaskData, issue: Issue | None, pull: Pull | None) -> Move | None:
    """Whether people have ended the task. `pull` is read after `issue`, since a merge also closes the issue."""
    if ended := pull_ending(pull):
        return ended
    if issue is None:
        return Move(State.CANCELLED, ReasonCode.ISSUE_GONE)
    if issue.state == "closed" and kind != REVERT:
        return Move(State.CANCELLED, ReasonCode.PULL_CLOSED if issue.pull_request else ReasonCode.ISSUE_CLOSED)
    if data.request.label and not issue.has_label(data.request.label):
        return Move(State.CANCELLED, ReasonCode.LABEL_REMOVED)
    return None


def grounds_for_plan(data: TaskData, *, oversize: bool) -> list[Ground]:
    """Why the plan needs approval, if it does. With `approval: diff`, risk is judged on the diff instead."""
    planned, terms = data.governance.planned, data.terms
    risky = planned.risky if planned and terms.approval in ("risky", "plan") else []
    grounds = {
        Ground.PLAN_ASKED_FOR: terms.show_plan,
        Ground.EVERY_PLAN: terms.approval == "plan",
        Ground.RISKY: "risk" in risky,
        Ground.COSTLY: "cost" in risky,
        Ground.OVERSIZE: oversize,
    }
    return [ground for ground, holds in grounds.items() if holds]


def grounds_for_diff(data: TaskData, real: PolicyDecision | None, *, oversize: bool, pushes: bool) -> list[Ground]:
    """Why the diff needs approval, if it does.

    Only its size counts if git made it alone (`real` is None), or if it is not pushed, since a person then reads it.
    """
    if real is None or not pushes:
        return [Ground.OVERSIZE] if oversize else []
    cleared, terms, proof = data.governance.cleared, data.terms, data.cursor and data.cursor.proof
    grounds = {
        Ground.DIFF_REJECTED: terms.show_diff,
        Ground.UNPLANNED: terms.approval == "plan" and cleared is None,
        Ground.OUTSIDER: terms.outsider,
        Ground.EVERY_DIFF: terms.approval == "diff" and not terms.outsider,
        Ground.RISKIER: terms.approval != "never" and escalates(real, cleared),
        # On its own branch AutoDev asks later, and keeps the pull request a draft meanwhile.
        Ground.WEAKENS: data.on_foreign_branch and proof and unaccepted(data, proof),
        Ground.OVERSIZE: oversize,
    }
    return [ground for ground, holds in grounds.items() if holds]


def next_move(
    state: State, data: TaskData, snapshot: PullSnapshot, ci: CiVerdict, settings: BotSettings, now: float
) -> Move:
    """Where a task with pushed commits goes next. `ci` is the new verdict, and `data.ci` has the last one."""
    if data.review.feedback or snapshot.conflict or (data.cursor and data.cursor.outlasts_a_push):
        return Move(State.CHANGES_REQUESTED)
    if ci.status == CiState.FAILED:
        if data.pause and data.pause.kind == "failure" and data.pause.fingerprint == ci.fingerprint:
            return Move(State.PAUSED)
        return Move(State.TESTS_FAILED)
    if (
        state == State.WAITING_HUMAN_REVIEW
        and data.ci.verdict is not None
        and data.review.handed_over
        and not data.review.due
    ):
        return hand_over(data)
    if ci.status == CiState.PENDING:
        waited = now - data.ci.since
        if waited >= settings.ci_timeout_seconds or (ci.needs_person and waited >= settings.ci_settle_seconds):
            same = _waits_for(data, "ci") and data.ci.verdict and data.ci.verdict.unsettled == ci.unsettled
            return Move(State.PAUSED, pause=None if same else "ci")
        return Move(State.WAITING_TESTS)
    if data.review.due:
        return Move(State.WAITING_TESTS if state == State.WAITING_HUMAN_REVIEW else State.READY_FOR_REVIEW)
    return hand_over(data)


def is_only_waiting(data: TaskData) -> bool:
    """Whether the task has nothing to do but what CI or people may bring."""
    proven = data.proof is not None and data.proof.evidence.head == data.branch.head
    return proven and not (data.review.feedback or data.cursor or data.ci.ejected or data.run.refusal)


def hand_over(data: TaskData) -> Move:
    """Go to a person's review, unless a writer must first accept weakened tests or changed behaviour."""
    if keys := data.proof and unaccepted(data, data.proof):
        same = _waits_for(data, "weakened") and data.pause and data.pause.approvable == keys
        return Move(State.PAUSED, pause=None if same else "weakened")
    return Move(State.WAITING_HUMAN_REVIEW)


def _waits_for(data: TaskData, kind: PauseKind) -> bool:
    return data.pause is not None and data.pause.kind == kind and not data.pause.answered


def weakening_key(found: Weakening) -> str:
    what = f"{found.before}:{found.after}" if found.kind == "behaviour" else found.description
    return f"{found.file}:{found.test}:{what}"


def unaccepted(data: TaskData, proof: Proof) -> list[str]:
    """Keys for the weakened tests and changed behaviour that no writer has accepted. Lines move, so none is named."""
    evidence = proof.evidence
    keys = [weakening_key(found) for found in evidence.held]
    if evidence.unlisted_held:
        keys.append(f"{evidence.unlisted_held} more")
    return [key for key in keys if key not in data.governance.accepted_weakenings]


def forgive_new_expectations(evidence: Evidence, earlier: Proof | None) -> Evidence:
    """Stop counting changed expected values as weakened tests, unless an earlier fix for red CI changed them."""
    known = {(found.file, found.test) for found in earlier.evidence.weakened} if earlier else set()
    kept = [found for found in evidence.weakened if found.kind != "expectation" or (found.file, found.test) in known]
    totals = evidence.totals | {"weakened": evidence.totals["weakened"] - len(evidence.weakened) + len(kept)}
    return evidence.model_copy(update={"weakened": kept, "totals": totals})


def faults(data: TaskData, cursor: Cursor) -> list[str]:
    """What the evidence holds against a change, gravest first."""
    assert cursor.proof and data.plan
    evidence = cursor.proof.evidence
    known = unaccepted(data, data.proof) if data.proof else []
    completes_bug_fix = data.plan.kind == "bug" and cursor.purpose == Purpose.CODE and cursor.step in (None, data.steps)
    # Where no test can pass here, asking for one more would only cost money.
    provable = evidence.ran and (evidence.head_passed or evidence.still_passing > 0)
    if cursor.change and cursor.change.notes:  # It has said why already, which is all that it would be asked.
        known += map(weakening_key, evidence.behaviour)
    found = {
        "tests": evidence.failing,
        "weakened": set(unaccepted(data, cursor.proof)) - set(known),
        "proof": completes_bug_fix and provable and (evidence.test_aware or not (evidence.fixed or evidence.behaviour)),
    }
    return [kind for kind, present in found.items() if present]


def only_tidies(before: Diff, after: Diff) -> bool:
    """Whether a formatter kept to the change. In a file that was never formatted it also rewrites old lines."""
    touched = {file.path: file.removed + file.added for file in before.files}
    return all(file.path in touched and file.removed <= touched[file.path] + NEARBY_LINES for file in after.files)


def hold(data: TaskData, *, queued: bool, approved: bool, now: float) -> Hold | None:
    if queued:
        return Hold.IN_MERGE_QUEUE
    if approved and not data.run.work_requested:
        return Hold.APPROVED
    return Hold.IDLE if now - data.work.active_at >= IDLE_AFTER else None


def branch_kept_for(data: TaskData, now: float) -> float:
    """Seconds for which a closed pull request's branch still stays: without it, nobody could reopen it."""
    closed_at = data.pull and data.pull.closed_at
    return closed_at + DAY - now if closed_at and not data.branch.deleted else 0


def sends_back(review: Review, data: TaskData) -> bool:
    return review.verdict == ReviewVerdict.REQUEST_CHANGES and data.run.sent_back < MAX_SENT_BACK


def was_posted(finding: Finding, place: str, earlier: list[PlacedFinding]) -> bool:
    """Whether an earlier finding has the same words on the same file, or mostly the same on the same line of code."""
    words, on_file = words_of(finding.text), (old for old in earlier if old.finding.path == finding.path)
    return any(likeness(words, words_of(old.finding.text)) >= (0.3 if old.place == place else 1) for old in on_file)


def branch_name(number: int | None, title: str, task_id: str, run: int) -> str:
    """A name for the task's branch. The task's id makes it one that nobody else has used."""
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


def fingerprint(*parts: str) -> str:
    """A hash that names these texts."""
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()


def short_fingerprint(*parts: str) -> str:
    return fingerprint(*parts)[:16]
