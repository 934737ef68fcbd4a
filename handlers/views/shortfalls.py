"""Why a change that has been through every step is still no success.

A pull request lists these for the person who merges it. A job and `autodev run` have only a status to say it with.
"""

import re

from autodev.agents.evidence import Evidence
from autodev.agents.roles.reviewer import Verdict
from autodev.handlers.task.data import TaskData

MOST_NAMED = 10


def shortfalls(data: TaskData, *, empty: bool) -> list[str]:
    """A sentence for each shortfall. `empty` is whether the commits add up to no change."""
    return list(named_shortfalls(data, empty=empty).values())


def named_shortfalls(data: TaskData, *, empty: bool) -> dict[str, str]:
    """The same, each under a name that is short enough for a list."""
    found = {"No change": "The commits add up to no change."} if empty else {}
    if proof := data.proof:
        if failing := _failing(data, proof.evidence):
            found["Tests still fail"] = f"Tests still fail: {', '.join(failing[:MOST_NAMED])}."
        if proof.uninstalled:
            found["Tests not run"] = f"The tests were not run. {proof.not_run}"
        if proof.evidence.unfinished:
            found["No test result"] = f"The tests gave no result. {' '.join(proof.evidence.not_run)}"
        if proof.failed_checks:
            found["Checks fail"] = f"The change makes these checks fail: {', '.join(proof.failed_checks)}."
    if data.review.history:
        review = data.review.history[-1].review
        if review.has_serious_finding or review.verdict == Verdict.REQUEST_CHANGES:
            found["Reviewer objects"] = f"The reviewer still objects: {review.summary}"
    return found


def _failing(data: TaskData, evidence: Evidence) -> list[str]:
    """The tests that count as failing. One that failed before does if the task names it, or may be about it."""
    asked, red = f"{data.request.title}\n{data.request.body}", evidence.already_failing
    is_bug = data.plan is not None and data.plan.kind == "bug"
    if evidence.fixed or evidence.new or (evidence.per_test and not is_bug):
        red = [test for test in red if _names(asked, test)]
    return [*evidence.failing, *red]


def _names(text: str, test: str) -> bool:
    name = test.partition("[")[0].rpartition("::")[2]
    return "::" in test and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
