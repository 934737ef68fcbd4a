"""One commit, and several runs of one name."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.app.github.models import CheckRun, CiFacts, CommitStatus, WorkflowRun
from autodev.handlers.task.verdict import CheckResult, judge

WORST_FIRST = (None, "cancelled", "failure", "success", "skipped")


def run(test="absent", *, on="pull_request", of=1, ends="as its jobs", jobs=None):
    """A workflow's run, with the conclusion of its job `test`, and of any other jobs."""
    jobs = ({} if test == "absent" else {"test": test}) | (jobs or {})
    return of, on, jobs, min(jobs.values(), key=WORST_FIRST.index) if ends == "as its jobs" else ends


def facts_of(runs, statuses=(), required=("test",)):
    """The runs are given oldest first."""
    facts, ids = CiFacts(required=required), itertools.count(1)

    def ending(conclusion):
        return {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}

    for suite, (workflow, event, jobs, ends) in enumerate(runs, 1):
        fields = {"workflow_id": workflow, "event": event, "check_suite_id": suite}
        facts.workflow_runs.append(WorkflowRun(id=suite, name="CI", **fields, **ending(ends)))
        for name, conclusion in jobs.items():
            facts.check_runs.append(CheckRun(id=next(ids), name=name, suite_id=suite, **ending(conclusion)))
    facts.statuses = [CommitStatus(context="Test", state=state) for state in statuses]
    return facts


def verdict(facts):
    return judge(facts, own_app=7, waited=1000, settle=60)


LINT = {"lint": "success"}
CASES = {
    "passed on push, skipped on the pull request": ("passed", run("success", on="push"), run("skipped")),
    "skipped on push, passed on the pull request": ("passed", run("skipped", on="push"), run("success")),
    "passed on push, failed on the pull request": ("failed", run("success", on="push"), run("failure")),
    "failed on push, passed on the pull request": ("failed", run("failure", on="push"), run("success")),
    "passed, and still running for another event": ("pending", run("success", on="push"), run(None)),
    "skipped both times": ("none", run("skipped", on="push", jobs=LINT), run("skipped")),
    "passed, then skipped by a label's run": ("passed", run("success"), run("skipped", jobs=LINT)),
    "failed, then skipped by a label's run": ("failed", run("failure"), run("skipped", jobs=LINT)),
    "failed, then a run that was skipped whole": ("failed", run("failure"), run(ends="skipped")),
    "failed, then passed": ("passed", run("failure"), run("success")),
    "passed, then failed": ("failed", run("success"), run("failure")),
    "failed, and running again": ("pending", run("failure"), run(None)),
    "failed, and queued again": ("pending", run("failure"), run(ends=None)),
    "could not start, then passed": ("passed", run(ends="startup_failure"), run("success")),
    "not approved, then passed": ("passed", run(ends="action_required"), run("success")),
    "cancelled by a later run": ("passed", run("cancelled"), run("success")),
    "cancelled by the run for another event": ("passed", run("cancelled", on="push"), run("success")),
    "cancelled before it had jobs": ("passed", run("success", on="push"), run(ends="cancelled")),
    "cancelled before its matrix was made": (
        "passed",
        run("cancelled", on="push", jobs={"unit": "cancelled", "on ${{ matrix.os }}": "cancelled"}),
        run("success", jobs={"unit (3.12)": "success", "on linux": "success"}),
    ),
    "a summing-up job failed in the cancelled run": (
        "passed",
        run("failure", on="push", jobs={"lint": "cancelled"}),
        run("success", jobs=LINT),
    ),
    "passed, then cancelled": ("passed", run("success"), run("cancelled")),
    "failed, then cancelled": ("failed", run("failure"), run("cancelled")),
    "cancelled both times": ("pending", run("cancelled", on="push"), run("cancelled")),
    "both cancelled between jobs": ("pending", *(run("success", on=on, ends="cancelled") for on in ("push", "other"))),
    "cancelled where alone it runs": ("pending", run("skipped", on="push", jobs=LINT), run("cancelled")),
    "skipped in another workflow": ("passed", run("success"), run("skipped", of=2)),
    "cancelled in another workflow": ("pending", run("cancelled"), run("success", of=2)),
    "failed in another workflow": ("failed", run("failure"), run("success", of=2)),
}


@pytest.mark.parametrize("case", CASES)
def test_runs_of_a_required_job(case):
    expected, *runs = CASES[case]
    assert verdict(facts_of(runs)).status == expected


@pytest.mark.parametrize(
    ("job", "status", "expected"),
    [
        ("success", "success", "passed"),
        ("skipped", "success", "passed"),
        ("success", "pending", "pending"),
        ("cancelled", "success", "pending"),
        ("success", "error", "failed"),
        ("failure", "success", "failed"),
    ],
)
def test_a_check_and_a_status_of_one_name(job, status, expected):
    assert verdict(facts_of([run(job)], [status])).status == expected


def test_a_job_that_ran_is_not_listed_as_not_run():
    runs = [run("success", on="push"), run("skipped", jobs={"deploy": "skipped"})]
    assert verdict(facts_of(runs)).named(CheckResult.SKIPPED) == ["deploy"]


conclusions = st.sampled_from(WORST_FIRST)
others = st.dictionaries(st.sampled_from(["lint", "test (1)"]), conclusions)
runs = st.lists(st.builds(run, conclusions, on=st.sampled_from("ab"), of=st.integers(1, 2), jobs=others), max_size=4)


@settings(derandomize=True, deadline=None)
@given(runs, st.lists(st.sampled_from(["success", "error"]), max_size=1), st.randoms())
def test_order_does_not_matter_and_a_skip_hides_nothing(runs, statuses, random):
    def told(facts):
        found = verdict(facts)
        return found.status, found.fingerprint, sorted(found.named(CheckResult.PASSED, CheckResult.CANCELLED))

    before = told(facts := facts_of(runs, statuses))
    random.shuffle(facts.check_runs)
    random.shuffle(facts.workflow_runs)
    assert told(facts) == before
    if runs:
        assert told(facts_of([*runs, run("skipped", on="a")], statuses)) == before
    if before[0] == "passed":
        assert "success" in [*statuses, *(jobs["test"] for _, _, jobs, _ in runs)]
