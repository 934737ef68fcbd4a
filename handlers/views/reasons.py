"""Why something happened, and what to do next. Plain text with `code`; a view makes it safe for GitHub."""

from collections.abc import Sequence

from autodev.agents.evidence import Evidence
from autodev.agents.guards import Violation, some
from autodev.app.core.task import CANCELLED_BY_PERSON, Reason
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.decisions import Hold, Move, weakening_key
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.task.governance import PauseKind
from autodev.handlers.task.verdict import CheckResult, CiVerdict
from autodev.handlers.views.markdown import broken_rules, counted

MERGED = Reason(ReasonCode.MERGED, "The pull request was merged.")
REVIEWED = "The review is posted."
PULL_CLOSED = Reason(ReasonCode.PULL_CLOSED, "The pull request was closed.")
ISSUE_CLOSED = Reason(ReasonCode.ISSUE_CLOSED, "The issue was closed.")
ISSUE_GONE = Reason(ReasonCode.ISSUE_GONE, "The issue was deleted or moved to another repository.")
BRANCH_DELETED = "AutoDev's branch was deleted."
DRY_RUN = "This was a dry run, so nothing was pushed. Remove `dry_run` from the configuration to get a pull request."
TREE_DIFFERS = (
    "GitHub built a tree that differs from the tested one, so nothing was pushed. "
    "A file name that is not UTF-8 causes this."
)
ALREADY_THERE = "The branch already contains this change."
UNRELATED = "The pull request shares no history with its base branch, so it has no diff."
NOTHING_TO_REPAIR = (
    "No check has failed on this pull request. To ask for a change, write `/autodev fix WHAT TO CHANGE`."
)
HELD = {
    Hold.IN_MERGE_QUEUE: "it is in the merge queue. Take it out of the queue and I will continue",
    Hold.APPROVED: "it is approved, and I do not push to an approved pull request unasked. `/autodev fix` asks me to",
    Hold.IDLE: "nobody has touched it for fourteen days, so I have stopped working on it. `/autodev fix` resumes it",
}
# Each kind of pause, in one sentence.
WAITS = {
    "question": "The planner has a question.",
    "plan": "The plan needs a writer's approval.",
    "diff": "The change needs a writer's approval before it is pushed.",
    "split": "A split into smaller issues needs a writer's approval.",
    "dependencies": "Changed dependencies need a writer's approval.",
    "weakened": "Weakened tests or changed behaviour need a writer's approval.",
    "public": "A writer must confirm what will be published.",
    "queue": "It waits for one of AutoDev's pull requests to be merged or closed.",
    "ci": "CI has no result yet.",
    "failure": "CI is red, and needs a person.",
}
SETUP_NOT_ALLOWED = "The change edits dependencies, which are installed only with --allow-setup."
EJECTED_FOR_NOTHING = "The merge queue dropped this for a failure that it did not cause. Add it to the queue again."
DEPENDENCIES_PUSHED = "A push changed the dependencies, which AutoDev has not installed."
IMAGES_EDITED = "The issue was edited after the task started, so its images were left out."
LIMITS = "Limits are set in `.github/autodev.yml`. A blocked path has to be changed by hand."
INTERNAL = "AutoDev stopped on an internal error. Its operator will find the cause in the logs."
# Each of these follows GitHub's own words for a refusal.
LIFT_THE_RULE = "To lift the rule, exempt the branches `autodev/**/*` from it or let the App bypass it."
SECRET_FOUND = "GitHub's push protection found what looks like a secret in the change."
OLD_WORKFLOWS = (
    "AutoDev changed no workflow, but GitHub compares the branch's with the default branch's. "
    "Bring the workflows of `{}` up to date."
)
STILL_REFUSED = "I have tried for half an hour. Check the App's permissions and the repository's settings."
WAITING_OUT = "The change is stored, and I am trying again."


def of_pause(kind: PauseKind, data: TaskData) -> str:
    """The text of a pause that `decisions` has chosen."""
    assert data.ci.verdict and data.proof
    if kind == "weakened":
        return approve_weakened(data.proof.evidence, data.governance.accepted_weakenings)
    return ci_stuck(data.ci.verdict)


def of_ending(move: Move, data: TaskData) -> Reason:
    known = (MERGED, PULL_CLOSED, ISSUE_CLOSED, ISSUE_GONE, label_removed(data.request.label or ""))
    return next(reason for reason in known if reason.code == move.code)


def label_removed(label: str) -> Reason:
    return Reason(ReasonCode.LABEL_REMOVED, f"The label `{label}` was removed.")


def cancelled_by(person: str) -> Reason:
    return Reason(CANCELLED_BY_PERSON, f"Cancelled by {person}.")


def no_base_branch(branch: str) -> str:
    return f"The branch `{branch}` does not exist or has no commit. Check `base_branch` in `.github/autodev.yml`."


def image_skipped(position: int) -> str:
    return (
        f"Image {position} was skipped: it could not be fetched, is over 25 MB or 89 megapixels, "
        "or is not a whole PNG, JPEG, GIF or WebP."
    )


def images_left_out(position: int) -> str:
    return f"The images from number {position} on were left out."


def question(text: str) -> str:
    return f"I need one answer before I can plan this:\n\n{text}\n\nThe reporter or a maintainer can reply here."


def plan_refused(violations: Sequence[Violation], *, may_split: bool) -> str:
    too_large = may_split and any(violation.path is None for violation in violations)
    advice = (
        "That is more than an approval can allow. `/autodev split` proposes smaller issues." if too_large else LIMITS
    )
    return f"The plan is outside the limits, so no code was written.\n\n{broken_rules(violations)}\n\n{advice}"


def too_many_pulls(most: int) -> str:
    return (
        f"The plan is ready, but AutoDev has {counted(most, 'pull request')} open or under way here, "
        "which is its limit. I will continue when one is merged or closed."
    )


def diff_refused(violations: Sequence[Violation]) -> str:
    return f"The change is outside the limits, so it was not pushed.\n\n{broken_rules(violations)}\n\n{LIMITS}"


def nothing_changed(notes: str) -> str:
    return f"The agent changed nothing. {notes}".strip()


def over_budget(cap: float) -> Reason:
    said = f"The next model call could pass this task's budget of ${cap:.2f}. `--max-cost` raises it."
    return Reason(ReasonCode.OVER_BUDGET, said)


def already_merged(base: str) -> str:
    return f"`{base}` already holds the branch's commits, so there is no pull request to open."


def still_red(attempts: int, ci: CiVerdict) -> str:
    tried = f"after {counted(attempts, 'attempt')} at a fix"
    return f"The checks still fail {tried}: {some(ci.named(CheckResult.FAILED))}."


def unreadable(ci: CiVerdict) -> str:
    return (
        f"{some(ci.named(CheckResult.FAILED))} failed with no log that I can read, and I could not reproduce it. "
        "I will not guess at a fix. Re-run it, or paste the error after `/autodev fix`."
    )


def no_fix_found(notes: str) -> str:
    return (
        f"CI is red, and the fixer found nothing in this change to correct. {notes}\n\n"
        "Re-run the job, or tell me what to change with `/autodev fix TEXT`."
    )


def ci_stuck(ci: CiVerdict) -> str:
    advice = {
        CheckResult.UNAPPROVED: "{} cannot start until somebody approves the run.",
        CheckResult.CANCELLED: "{} was cancelled. Re-run it.",
        CheckResult.MISSING: "{} is required, but has not run. Check its path and branch filters.",
        CheckResult.RUNNING: "{} has not finished.",
        CheckResult.FAILED: "{} failed.",
        CheckResult.FLAKY: "{} failed on a flaky test, not on this change. Re-run it.",
        CheckResult.INFRASTRUCTURE: "{} failed on a fault in CI itself, not on this change. Re-run it.",
    }
    causes = " ".join(text.format(some(ci.named(result))) for result, text in advice.items() if ci.named(result))
    return f"CI has no result yet. {causes} I will continue when it does, or when `ignore_checks` names the check."


def held(why: Hold, ci: CiVerdict, *, conflict: bool) -> str:
    need = "conflicts with its base" if conflict else "has work waiting"
    if failed := ci.named(CheckResult.FAILED):
        need = f"fails {some(failed)}"
    return f"This pull request {need}, but {HELD[why]}."


STILL_PAUSED = "This task has waited for seven days; my comment above says what it needs. I will not remind you again."


def reminder(person: str) -> str:
    return f"This pull request, which {person} asked for, has waited for seven days. I will not remind you again."


def repair_plan(number: int, ci: CiVerdict) -> tuple[str, str]:
    if failed := ci.named(CheckResult.FAILED):
        return f"Repair the failing checks of #{number}.", f"These checks pass: {some(failed)}"
    return f"Make the requested change to #{number}.", "The change that was asked for is made"


def tests_not_run(executes: bool, wanted: bool) -> str:
    if not executes:
        return "This AutoDev has no sandbox, so it executed nothing."
    return "" if wanted else "`local_tests` is off."


def approve_dependencies(changed: Sequence[str]) -> str:
    return (
        f"This change edits {some(changed)}. Installing from that runs other people's code with a network, so "
        "I need a writer's `/autodev approve` first. `/autodev reject REASON` asks for another way."
    )


def approve_weakened(evidence: Evidence, accepted: Sequence[str]) -> str:
    weakened = [found for found in evidence.held if weakening_key(found) not in accepted]
    total = len(weakened) + evidence.unlisted_held
    what = "alters behaviour that the tests held" if evidence.behaviour else "weakens the tests"
    listed = "\n".join(f"- `{found.file}:{found.line}`: {found.description}" for found in weakened[:30])
    if (more := total - len(weakened[:30])) > 0:
        listed += f"\n- **and {more} more**, which only the pull request's diff shows"
    return (
        f"This change {what}, so I have not handed it over:\n\n{listed}\n\n"
        "`/autodev approve` accepts that, and `/autodev reject REASON` asks for a change."
    )
