"""Check suites, their check runs, and the workflow runs of GitHub Actions that stand behind some of them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from autodev.app.testing.github import shapes
from autodev.app.testing.github.contents import GitRepository
from autodev.app.testing.github.host import MAINTAINER
from autodev.app.testing.github.refusals import Json
from autodev.app.testing.github.shapes import below, ids, stable_id, timestamp

PASSING = ("success", "neutral", "skipped")
WORST_FIRST = ("action_required", "failure", "timed_out", "cancelled", "stale", *PASSING)
ACTIONS_APP = "github-actions"


@dataclass(eq=False)
class CheckSuite:
    repo: GitRepository = field(repr=False)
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
        self.repo.emit(f"check_suite.{action}", by, check_suite=self.json())

    def progress_json(self) -> Json:
        """What a suite and its workflow run both show."""
        finished = [run.completed_at for run in self.runs if run.completed_at]
        return {
            "head_sha": self.head_sha,
            "head_branch": self.head_branch,
            "status": self.status,
            "conclusion": self.conclusion,
            "pull_requests": self.repo.pulls_json(self.head_sha),
            "created_at": timestamp(self.created_at),
            "updated_at": timestamp(max([self.created_at, *finished])),
        }

    def short_json(self) -> Json:
        links = {"url": f"{self.repo.api_url}/check-suites/{self.id}", "app": self.repo.github.app_json(self.app)}
        return ids("CS", self.id) | self.progress_json() | links

    def json(self) -> Json:
        shown = self.short_json()
        return shown | {"latest_check_runs_count": len(self.latest), "check_runs_url": f"{shown['url']}/check-runs"}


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
        check_run = self.json() | {"check_suite": self.suite.short_json()}
        self.suite.repo.emit(f"check_run.{action}", by, check_run=check_run, **details)

    def outcome_json(self) -> Json:
        """What it shows both as a check run and as a job."""
        workflow = self.suite.workflow_run
        page = f"actions/runs/{workflow.id}/job/{self.id}" if workflow else f"runs/{self.id}"
        return ids("CR", self.id) | {
            "name": self.name,
            "head_sha": self.head_sha,
            "status": self.status,
            "conclusion": self.conclusion,
            "started_at": timestamp(self.started_at),
            "completed_at": timestamp(self.completed_at),
            "html_url": f"{self.suite.repo.html_url}/{page}",
        }

    def json(self) -> Json:
        repo, shown = self.suite.repo, self.outcome_json()
        url = f"{repo.api_url}/check-runs/{self.id}"
        output = {"title": self.title, "summary": self.summary, "text": self.text}
        return shown | {
            "url": url,
            "external_id": self.external_id,
            "details_url": self.details_url or shown["html_url"],
            "output": output | {"annotations_count": len(self.annotations), "annotations_url": f"{url}/annotations"},
            "check_suite": {"id": self.suite.id},
            "app": repo.github.app_json(self.app),
            "pull_requests": repo.pulls_json(self.head_sha),
        }


@dataclass(eq=False)
class WorkflowRun:
    suite: CheckSuite
    id: int
    name: str
    event: str
    number: int
    execute: Callable[[WorkflowRun], None] | None = field(default=None, repr=False)  # None if a test made the run up.
    attempt: int = 1
    logs_expired: bool = False

    @property
    def jobs(self) -> dict[str, CheckRun]:
        return {job.name: job for job in self.suite.latest}

    @property
    def head_sha(self) -> str:
        return self.suite.head_sha

    @property
    def conclusion(self) -> str | None:
        return self.suite.conclusion

    @property
    def failed_jobs(self) -> list[str]:
        return [name for name, job in self.jobs.items() if job.conclusion not in PASSING]

    def cancel(self) -> None:
        for job in self.jobs.values():
            if job.status != "completed":
                job.finish("cancelled")

    def rerun(self, names: Collection[str] | None = None) -> None:
        """A new attempt under the same id. Jobs that are not named carry their results over."""
        self.attempt += 1
        earlier = self.jobs
        self.queue(earlier)
        for name, job in self.jobs.items():
            if names is not None and name not in names:
                job.finish(earlier[name].conclusion or "cancelled", earlier[name].log)
        if self.execute:
            self.execute(self)

    def queue(self, names: Collection[str]) -> None:
        for job in [self.suite.add(name) for name in names]:
            job.attempt = self.attempt
            job.announce()

    def emit(self, action: str) -> None:
        details = {"workflow_run": self.json(), "workflow": self._workflow_json()}
        self.suite.repo.emit(f"workflow_run.{action}", f"{ACTIONS_APP}[bot]", **details)

    def json(self) -> Json:
        suite, workflow = self.suite, self._workflow_json()
        url = f"{suite.repo.api_url}/actions/runs/{self.id}"
        return {
            **ids("WFR", self.id),
            **suite.progress_json(),
            "name": self.name,
            "path": workflow["path"],
            "workflow_id": workflow["id"],
            "event": self.event,
            "run_number": self.number,
            "run_attempt": self.attempt,
            "run_started_at": timestamp(min((job.started_at for job in suite.latest), default=suite.created_at)),
            "check_suite_id": suite.id,
            "url": url,
            **below(url, shapes.WORKFLOW_RUN),
            "check_suite_url": f"{suite.repo.api_url}/check-suites/{suite.id}",
            "workflow_url": workflow["url"],
            "previous_attempt_url": f"{url}/attempts/{self.attempt - 1}" if self.attempt > 1 else None,
            "html_url": f"{suite.repo.html_url}/actions/runs/{self.id}",
        }

    def job_json(self, job: CheckRun) -> Json:
        base = self.suite.repo.api_url
        step = {"name": job.name, "number": 1, "status": job.status, "conclusion": job.conclusion}
        return job.outcome_json() | {
            "url": f"{base}/actions/jobs/{job.id}",
            "run_id": self.id,
            "run_url": f"{base}/actions/runs/{self.id}",
            "run_attempt": job.attempt,
            "check_run_url": f"{base}/check-runs/{job.id}",
            "workflow_name": self.name,
            "head_branch": self.suite.head_branch,
            "steps": [step] if job.status in ("in_progress", "completed") and job.conclusion != "skipped" else [],
        }

    def _workflow_json(self) -> Json:
        repo, path = self.suite.repo, f".github/workflows/{self.name.lower().replace(' ', '-')}.yml"
        number = stable_id(f"{repo.id}/{path}")
        return {"id": number, "name": self.name, "path": path, "state": "active"} | {
            "url": f"{repo.api_url}/actions/workflows/{number}",
            "html_url": f"{repo.html_url}/blob/{repo.default_branch}/{path}",
            "badge_url": f"{repo.html_url}/workflows/{quote(self.name)}/badge.svg",
        }
