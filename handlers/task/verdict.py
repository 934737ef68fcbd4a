"""Decides from what GitHub reports whether CI is pending, has passed, has failed or does not exist."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from fnmatch import fnmatchcase

from pydantic import BaseModel

from autodev.app.github.models import CheckRun, CiFacts, CommitStatus, WorkflowRun

STATUS_CONTEXT = "autodev"
APPROVAL_CONTEXT = "autodev/approval"
# In units of the settling time: how long to wait for a first check, and for a required one on a draft.
FIRST_CHECK, REQUIRED_ON_DRAFT = 2, 10

OWN_NAMES = (STATUS_CONTEXT, APPROVAL_CONTEXT, "autodev evidence", "autodev review")

_POLICY_PRODUCT = re.compile(r"\b(dco|cla|easycla|claassistant|pullapprove|policy-bot)\b", re.I)
# These words also name parts of programs, so they count only where the name says nothing else.
_POLICY_WORD = re.compile(
    r"(\W|check|require[ds]?|pr|review|gate|status)*(approvals?|sign-?offs?|wip)(\W|check|required|gate)*", re.I
)
_TESTS = re.compile(r"test|spec|build|lint|e2e", re.I)


class CheckResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    RUNNING = "running"
    SKIPPED = "skipped"
    # These need a person: no change to the code would help.
    CANCELLED = "cancelled"
    UNAPPROVED = "unapproved"
    POLICY = "policy"
    MISSING = "missing"
    # Failures that are not the change's doing.
    AS_ON_BASE = "as_on_base"
    FLAKY = "flaky"
    INFRASTRUCTURE = "infrastructure"


class CiState(StrEnum):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    NONE = "none"


class Check(BaseModel):
    name: str
    result: CheckResult
    run: CheckRun | None = None
    workflow: WorkflowRun | None = None

    @property
    def key(self) -> str:
        """Names this run of the check."""
        return f"{self.name}:{self.run.id if self.run else ''}"


class CiVerdict(BaseModel):
    status: CiState
    checks: list[Check] = []

    def named(self, *results: CheckResult) -> list[str]:
        return list(dict.fromkeys(check.name for check in self.checks if check.result in results))

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.result == CheckResult.FAILED]

    @property
    def fingerprint(self) -> list[str]:
        return sorted(check.key for check in self.failures)

    @property
    def unsettled(self) -> set[tuple[str, CheckResult]]:
        """The checks that keep CI from passing."""
        harmless = (CheckResult.PASSED, CheckResult.SKIPPED, CheckResult.POLICY, CheckResult.AS_ON_BASE)
        return {(check.name, check.result) for check in self.checks if check.result not in harmless}

    @property
    def needs_person(self) -> bool:
        stuck = self.named(CheckResult.CANCELLED, CheckResult.UNAPPROVED, CheckResult.FLAKY, CheckResult.INFRASTRUCTURE)
        return bool(stuck) and not self.named(CheckResult.RUNNING)


def judge(
    facts: CiFacts, *, own_app: int, waited: float, settle: float, ignore: Sequence[str] = (), draft: bool = False
) -> CiVerdict:
    """The verdict on a commit that was pushed `waited` seconds ago. Its checks may take `settle` seconds to appear."""

    def counts(name: str) -> bool:
        ours = name.lower() in OWN_NAMES
        # Only `*` is special: names of matrix jobs hold brackets.
        return not ours and not any(fnmatchcase(name.lower(), glob.lower().replace("[", "[[]")) for glob in ignore)

    every = list(_checks(facts, own_app))
    reported = [check for check in every if not any(_gives_way(check, other) for other in every)]
    names = {check.name.lower() for check in reported}
    missing = [Check(name=name, result=CheckResult.MISSING) for name in facts.required if name.lower() not in names]
    checks = [_as_policy(check) for check in reported + missing if counts(check.name)]
    results = {check.result for check in checks}
    required = {name.lower() for name in facts.required}
    required_not_run = any(
        check.name.lower() in required and check.result != CheckResult.PASSED and not _is_policy(check.name)
        for check in checks
    )
    if waited < settle or CheckResult.RUNNING in results:
        status = CiState.PENDING
    elif CheckResult.FAILED in results:
        status = CiState.FAILED
    elif results & {CheckResult.CANCELLED, CheckResult.UNAPPROVED}:
        status = CiState.PENDING
    elif CheckResult.MISSING in results:
        # CI that skips drafts only starts once the pull request is marked ready.
        status = CiState.NONE if draft and waited >= REQUIRED_ON_DRAFT * settle else CiState.PENDING
    elif CheckResult.PASSED in results and not required_not_run:
        status = CiState.PASSED
    else:
        status = CiState.NONE if waited >= FIRST_CHECK * settle else CiState.PENDING
    # A verdict is stored, and only of a failure are the details needed again.
    kept = [
        check if check.result == CheckResult.FAILED else Check(name=check.name, result=check.result) for check in checks
    ]
    return CiVerdict(status=status, checks=kept)


def _checks(facts: CiFacts, own_app: int) -> Iterator[Check]:
    workflows = {workflow.check_suite_id: workflow for workflow in facts.workflow_runs}
    runs = [run for run in facts.check_runs if run.app_id != own_app]
    for run in runs:
        workflow = workflows.get(run.suite_id) if run.suite_id else None
        yield Check(name=run.name, result=_of_job(run, workflow, facts.required), run=run, workflow=workflow)
    for workflow in facts.workflow_runs:
        jobs = [run for run in runs if run.suite_id == workflow.check_suite_id]
        if result := _of_workflow(workflow, jobs):
            yield Check(name=workflow.name or "workflow", result=result, workflow=workflow)
    yield from (Check(name=status.context, result=_of_status(status)) for status in facts.statuses)


def _gives_way(check: Check, other: Check) -> bool:
    """The rule for several runs on one commit: what was skipped or cut short yields to what ran, and old to new."""
    if other.result == CheckResult.SKIPPED or _cut_short(other):
        return False
    same_name = check.name.lower() == other.name.lower()
    ours, theirs = check.workflow, other.workflow
    if not (ours and theirs and ours.workflow_id == theirs.workflow_id and ours.id != theirs.id):
        # Another workflow, app or status may test something else under the same name.
        return same_name and check.result == CheckResult.SKIPPED
    # A check with no job speaks for its whole run.
    same = same_name if check.run else theirs.conclusion != "cancelled"
    repeated = theirs.event == ours.event and theirs.id > ours.id
    if _cut_short(check):
        return same or repeated or _unexpanded(check.name, other.name)
    return same and (repeated or check.result == CheckResult.SKIPPED)


def _cut_short(check: Check) -> bool:
    """Whether the check was cancelled. A job that sums up the others fails when its run is cancelled."""
    in_cancelled_run = check.workflow is not None and check.workflow.conclusion == "cancelled"
    return check.result == CheckResult.CANCELLED or (check.result == CheckResult.FAILED and in_cancelled_run)


def _unexpanded(name: str, other: str) -> bool:
    """Whether `name` is a matrix or a called workflow that never started, and `other` one of its jobs."""
    return other.startswith(name.partition("${{")[0] if "${{" in name else (f"{name} (", f"{name} / "))


def _of_conclusion(status: str, conclusion: str | None) -> CheckResult:
    if status == "waiting":  # For somebody to approve a deployment.
        return CheckResult.POLICY
    if status != "completed":
        return CheckResult.RUNNING
    return {
        "success": CheckResult.PASSED,
        "neutral": CheckResult.SKIPPED,
        "skipped": CheckResult.SKIPPED,
        "cancelled": CheckResult.CANCELLED,
        "stale": CheckResult.CANCELLED,
        "action_required": CheckResult.UNAPPROVED,
    }.get(conclusion or "", CheckResult.FAILED)


def _of_job(run: CheckRun, workflow: WorkflowRun | None, required: Sequence[str]) -> CheckResult:
    result = _of_conclusion(run.status, run.conclusion)
    if result == CheckResult.UNAPPROVED and workflow is None:
        return CheckResult.POLICY
    optional = run.name.lower() not in map(str.lower, required)
    allowed_to_fail = optional and workflow is not None and workflow.conclusion == "success"
    return CheckResult.SKIPPED if result == CheckResult.FAILED and allowed_to_fail else result


def _of_workflow(workflow: WorkflowRun, jobs: Sequence[CheckRun]) -> CheckResult | None:
    """What the workflow says that its jobs do not: that more are to come, or that some never started."""
    result = _of_conclusion(workflow.status, workflow.conclusion)
    if result == CheckResult.RUNNING:
        return result if all(job.status == "completed" for job in jobs) else None
    told = {_of_conclusion(job.status, job.conclusion) for job in jobs}
    if jobs and (
        result not in (CheckResult.FAILED, CheckResult.CANCELLED) or told & {CheckResult.FAILED, CheckResult.CANCELLED}
    ):
        return None
    return result if result != CheckResult.PASSED else None


def _of_status(status: CommitStatus) -> CheckResult:
    return {"success": CheckResult.PASSED, "pending": CheckResult.RUNNING}.get(status.state, CheckResult.FAILED)


def _is_policy(name: str) -> bool:
    return bool(_POLICY_PRODUCT.search(name) or _POLICY_WORD.fullmatch(name)) and not _TESTS.search(name)


def _as_policy(check: Check) -> Check:
    """Discount a check that tests no code, such as a CLA: passing proves nothing, and a person must settle failing."""
    if not _is_policy(check.name):
        return check
    return check.model_copy(
        update={"result": CheckResult.SKIPPED if check.result == CheckResult.PASSED else CheckResult.POLICY}
    )
