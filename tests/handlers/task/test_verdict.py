"""From what GitHub reports to pending, passed, failed or none."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.app.github.models import CheckRun, CiFacts, CommitStatus, WorkflowRun
from autodev.handlers.task.verdict import judge

OWN_APP = 7


def job(name, conclusion, suite=1, app=1, status=None):
    status = status or ("completed" if conclusion else "in_progress")
    return CheckRun(id=1, name=name, status=status, conclusion=conclusion, suite_id=suite, app_id=app)


def workflow(conclusion, suite=1, workflow_id=1, event="pull_request"):
    status = "completed" if conclusion else "in_progress"
    fields = {"workflow_id": workflow_id, "event": event, "status": status, "conclusion": conclusion}
    return WorkflowRun(id=suite, name="CI", check_suite_id=suite, **fields)


def status(context, state):
    return CommitStatus(context=context, state=state)


def verdict(*reports, required=(), waited=1000, **options):
    def of(kind):
        return [report for report in reports if isinstance(report, kind)]

    facts = CiFacts(
        check_runs=of(CheckRun), statuses=of(CommitStatus), workflow_runs=of(WorkflowRun), required=required
    )
    return judge(facts, own_app=OWN_APP, waited=waited, settle=60, **options).status


CASES = {
    "all pass": ("passed", [job("a", "success"), status("b", "success")], {}),
    "a fast one, before a slow one appears": ("pending", [job("a", "success")], {"waited": 10}),
    "a failure while another runs": ("pending", [job("a", "failure"), job("b", None)], {}),
    "a workflow with jobs still to come": ("pending", [job("a", "success"), workflow(None)], {}),
    "a re-run under way": ("pending", [job("a", "failure"), workflow(None)], {}),
    "a second run replaces the first": (
        "passed",
        [job("a", "failure"), workflow("failure"), job("a", "success", 2), workflow("success", 2)],
        {},
    ),
    "but not a run for another event": (
        "failed",
        [job("a", "failure"), workflow("failure", event="push"), job("a", "success", 2), workflow("success", 2)],
        {},
    ),
    "equal names in two workflows": (
        "failed",
        [job("a", "failure"), workflow("failure"), job("a", "success", 2), workflow("success", 2, 2)],
        {},
    ),
    "a check and a status of one name": ("failed", [job("a", "success"), status("a", "error")], {}),
    "skipped and neutral beside a pass": (
        "passed",
        [job("a", "success"), job("b", "skipped"), job("c", "neutral")],
        {},
    ),
    "only skipped": ("none", [job("a", "skipped"), workflow("skipped")], {}),
    "a required job skipped": ("none", [job("a", "success"), job("b", "skipped")], {"required": ["b"]}),
    "cancelled": ("pending", [job("a", "success"), job("b", "cancelled")], {}),
    "cancelled because another failed": ("failed", [job("a", "failure"), job("b", "cancelled")], {}),
    "timed out": ("failed", [job("a", "timed_out")], {}),
    "allowed to fail": ("passed", [job("a", "success"), job("b", "failure"), workflow("success")], {}),
    "a required job never ran": ("pending", [job("a", "success")], {"required": ["b"]}),
    "nor will it on a draft": ("none", [job("a", "success")], {"required": ["b"], "draft": True}),
    "a workflow failed to start": ("failed", [job("a", "success", 2), workflow("startup_failure")], {}),
    "a workflow awaits approval": ("pending", [workflow("action_required")], {}),
    "a deployment awaits approval": ("passed", [job("a", "success"), job("ship", None, status="waiting")], {}),
    "AutoDev's own": (
        "none",
        [job("x", "success", app=OWN_APP), status("AutoDev", "pending")],
        {"required": ["autodev"]},
    ),
    "no CI, so far": ("pending", [], {"waited": 100}),
    "no CI": ("none", [], {}),
    "policy checks fail": ("passed", [job("a", "success"), job("DCO", "failure"), status("cla/x", "pending")], {}),
    "a policy check proves nothing": ("none", [job("DCO", "success")], {}),
    "tests of approvals are tests": ("failed", [job("approval tests", "failure")], {}),
    "so is a job for a part of that name": ("failed", [job("ci (approval-service)", "failure")], {}),
    "an approval gate": ("passed", [job("a", "success"), job("Require approvals", "failure")], {}),
    "a workflow failed after its last job": ("failed", [job("a", "success"), workflow("failure")], {}),
    "a required job awaits somebody": ("none", [job("a", "success"), job("b", "action_required")], {"required": ["b"]}),
    "our own check is required": ("passed", [job("a", "success")], {"required": ["AutoDev evidence"]}),
    "ignored": ("passed", [job("a", "success"), job("Test [nightly]", "failure")], {"ignore": ["test [n*"]}),
}


@pytest.mark.parametrize("case", CASES)
def test_verdict(case):
    expected, reports, options = CASES[case]
    assert verdict(*reports, **options) == expected


conclusions = st.sampled_from([None, "success", "failure", "skipped", "neutral", "cancelled", "stale", "timed_out"])
jobs = st.lists(st.builds(job, st.sampled_from("abc"), conclusions, st.integers(1, 3)), max_size=6)


@settings(derandomize=True)
@given(jobs, st.lists(st.sampled_from("abc"), max_size=2), st.randoms())
def test_order_does_not_matter_and_green_means_that_it_ran(reports, required, random):
    result = verdict(*reports, required=required)
    assert result == verdict(*random.sample(reports, len(reports)), required=required)
    if result == "passed":
        passed = {report.name for report in reports if report.conclusion == "success"}
        assert passed and passed >= set(required)
        assert {report.conclusion for report in reports} <= {"success", "skipped", "neutral"}
