"""Decides from a glance at a pull request whether its task needs a full look, which costs seven requests."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from autodev.app.core.task import Task
from autodev.app.github.graphql import CheckState, Glance
from autodev.app.github.models import CheckRun, CiFacts, CommitStatus
from autodev.handlers.task.data import REVERT, TaskData
from autodev.handlers.task.decisions import short_fingerprint
from autodev.handlers.task.verdict import OWN_NAMES, CheckResult, CiVerdict, judge

_FAILED = ("failure", "startup_failure")


def numbers_of(task: Task, data: TaskData) -> list[int]:
    """What to glance at: the pull request, and the issue if there is one."""
    return list(dict.fromkeys(filter(None, [data.pull_number, task.subject.number])))


@dataclass(frozen=True)
class TaskGlance:
    """A glance at one task's pull request and issue."""

    kind: str
    pull: Glance
    issue: Glance | None
    own_app: int

    @classmethod
    def of(cls, task: Task, data: TaskData, glances: Mapping[int, Glance], own_app: int) -> Self | None:
        """None if a part is missing."""
        if not data.pull_number or any(number not in glances for number in numbers_of(task, data)):
            return None
        return cls(task.kind, glances[data.pull_number], glances.get(task.subject.number or 0), own_app)

    def matches(self, data: TaskData) -> bool:
        """Whether all but the checks is as the task knows it: nothing ended, pushed, retargeted or in conflict."""
        pull, issue, label = self.pull, self.issue, data.request.label
        if issue and not (issue.open or self.kind == REVERT):
            return False
        if issue and label and label.casefold() not in map(str.casefold, issue.labels):
            return False
        known = (data.branch.head, data.branch.base_name, data.terms.private)
        return pull.open and not pull.conflicts and (pull.head, pull.base, pull.private) == known

    @property
    def checks(self) -> list[CheckState]:
        """Without AutoDev's own, which change after it has looked."""
        listed = self.pull.checks or ()
        return [check for check in listed if check.app_id != self.own_app and check.name.lower() not in OWN_NAMES]

    @property
    def suites(self) -> list[CheckState]:
        return [suite for suite in self.pull.suites if suite.app_id != self.own_app]

    @property
    def fingerprint(self) -> str:
        """Names the state of the checks. It is empty if they were too many to list."""
        return "" if self.pull.checks is None else short_fingerprint(*sorted(map(repr, self.checks + self.suites)))

    def is_unchanged(self, data: TaskData) -> bool:
        return self.matches(data) and bool(data.ci.seen) and self.fingerprint == data.ci.seen

    def is_covered_by(self, facts: CiFacts) -> bool:
        """Whether a full look, made afterwards, saw each of these checks. Its reads may have lagged."""
        # Jobs count only once their workflow has ended, and one that could not start has no jobs.
        running = {run.suite_id for run in facts.check_runs if run.status != "completed"}
        if any(run.status != "completed" and run.check_suite_id not in running for run in facts.workflow_runs):
            return False
        failed = {run.check_suite_id for run in facts.workflow_runs if run.conclusion in _FAILED}
        failed |= {run.suite_id for run in facts.check_runs if run.conclusion in _FAILED and run.app_id != self.own_app}
        if sum(suite.conclusion in _FAILED for suite in self.suites) > len(failed):
            return False
        saw = {(run.name, run.status, run.conclusion) for run in facts.check_runs}
        saw |= {(status.context, "", status.state) for status in facts.statuses}
        return all((check.name, check.status, check.conclusion) in saw for check in self.checks)

    def while_running(self, data: TaskData) -> CiVerdict | None:
        """The verdict, if a check runs that it must wait for. One with a namesake may have been superseded."""
        names = Counter(check.name.lower() for check in self.checks)
        alone = [check for check in self.checks if names[check.name.lower()] == 1]
        runs = (check for check in alone if check.status)
        facts = CiFacts(
            check_runs=[CheckRun(id=0, name=run.name, status=run.status, conclusion=run.conclusion) for run in runs],
            statuses=[CommitStatus(context=one.name, state=one.conclusion or "") for one in alone if not one.status],
        )
        verdict = judge(facts, own_app=self.own_app, waited=math.inf, settle=0, ignore=data.config.ignore_checks)
        return verdict if verdict.named(CheckResult.RUNNING) else None
