"""Check suites, check runs and commit statuses."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from autodev.app.testing.github import render_ci
from autodev.app.testing.github.accounts import MAINTAINER
from autodev.app.testing.github.refusals import Json

if TYPE_CHECKING:
    from autodev.app.testing.github.actions import WorkflowRun
    from autodev.app.testing.github.repository import Repository

PASSING = ("success", "neutral", "skipped")
WORST_FIRST = ("action_required", "failure", "timed_out", "cancelled", "stale", *PASSING)


@dataclass
class Status:
    id: int
    sha: str
    context: str
    state: str
    description: str | None
    target_url: str | None
    creator: str
    created_at: float


@dataclass(eq=False)
class CheckSuite:
    repo: Repository = field(repr=False)
    id: int
    app: str
    head_sha: str
    head_branch: str | None
    created_at: float
    status: str = "queued"
    conclusion: str | None = None
    runs: list[CheckRun] = field(default_factory=list, repr=False)
    workflow_run: WorkflowRun | None = field(default=None, repr=False)

    @property
    def latest(self) -> list[CheckRun]:
        return list({run.name: run for run in self.runs}.values())

    def add(self, name: str) -> CheckRun:
        run = CheckRun(self, self.repo.github.new_id(), name, self.repo.now())
        self.runs.append(run)
        self.repo.check_runs.append(run)
        return run

    def rerun(self, *, by: str = MAINTAINER) -> None:
        """Click "Re-run all checks". Only the suite's own App hears of it."""
        if self.workflow_run:
            self.workflow_run.rerun()
        elif self.app == self.repo.github.slug:
            self.emit("rerequested", by)

    def settle(self) -> None:
        """Follow the state of the check runs."""
        conclusions = {run.conclusion for run in self.latest}
        if None in conclusions:
            started = any(run.status != "queued" for run in self.latest)
            self.status, self.conclusion = "in_progress" if started else "queued", None
        else:
            self.complete(next(conclusion for conclusion in WORST_FIRST if conclusion in conclusions))

    def complete(self, conclusion: str) -> None:
        if (self.status, self.conclusion) != ("completed", conclusion):
            self.status, self.conclusion = "completed", conclusion
            self.emit("completed", f"{self.app}[bot]")
            if self.workflow_run:
                self.workflow_run.emit("completed")

    def emit(self, action: str, by: str) -> None:
        self.repo.emit(f"check_suite.{action}", by, check_suite=render_ci.check_suite(self))


@dataclass(eq=False)
class CheckRun:
    """A job of a workflow run is a check run with a log."""

    suite: CheckSuite = field(repr=False)
    id: int
    name: str
    started_at: float
    completed_at: float | None = None
    status: str = "queued"
    conclusion: str | None = None
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations: list[Json] = field(default_factory=list)
    actions: list[Json] = field(default_factory=list)
    external_id: str = ""
    details_url: str | None = None
    log: str = field(default="", repr=False)
    attempt: int = 1

    @property
    def head_sha(self) -> str:
        return self.suite.head_sha

    @property
    def app(self) -> str:
        return self.suite.app

    def announce(self) -> None:
        self.suite.settle()
        self._emit("created", f"{self.app}[bot]")

    def start(self, status: str = "in_progress") -> None:
        self.status, self.conclusion, self.completed_at = status, None, None
        self.suite.settle()

    def finish(self, conclusion: str = "success", log: str = "") -> None:
        self.status, self.conclusion, self.log = "completed", conclusion, log
        self.completed_at = self.suite.repo.now()
        self._emit("completed", f"{self.app}[bot]")
        self.suite.settle()

    def click(self, identifier: str, *, by: str = MAINTAINER) -> None:
        shown = [action["identifier"] for action in self.actions if self.status == "completed"]
        if identifier not in shown:
            raise LookupError(f"{self.name} shows no button {identifier!r}, only {shown}")
        self._emit("requested_action", by, requested_action={"identifier": identifier})

    def rerun(self, *, by: str = MAINTAINER) -> None:
        """Click "Re-run". An App's check run stays as it is, and only that App hears of the click."""
        if self.suite.workflow_run:
            self.suite.workflow_run.rerun([self.name])
        elif self.app == self.suite.repo.github.slug:
            self._emit("rerequested", by)

    def _emit(self, action: str, by: str, **details: Any) -> None:
        check_run = render_ci.check_run(self) | {"check_suite": render_ci.suite_summary(self.suite)}
        self.suite.repo.emit(f"check_run.{action}", by, check_run=check_run, **details)
