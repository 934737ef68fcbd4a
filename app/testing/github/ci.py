"""A repository's CI: workflows whose jobs really run, and runs, checks and statuses that a test makes up."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autodev.app.testing.github.checks import ACTIONS_APP, CheckRun, CheckSuite, WorkflowRun
from autodev.app.testing.github.contents import GitRepository
from autodev.app.testing.github.host import allows
from autodev.app.testing.github.objects import EXECUTABLE, SYMLINK, Objects
from autodev.app.testing.github.refusals import Json
from autodev.app.testing.github.shapes import timestamp

Job = str | Callable[[dict[str, str]], tuple[bool, str] | Awaitable[tuple[bool, str]]]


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

    def json(self) -> Json:
        shown = {name: getattr(self, name) for name in ("id", "context", "state", "description", "target_url")}
        return shown | dict.fromkeys(("created_at", "updated_at"), timestamp(self.created_at))


@dataclass(eq=False, repr=False)
class CiRepository(GitRepository):
    suites: list[CheckSuite] = field(default_factory=list)
    statuses: list[Status] = field(default_factory=list)
    workflows: list[Workflow] = field(default_factory=list)

    @property
    def check_runs(self) -> list[CheckRun]:
        return sorted((run for suite in self.suites for run in suite.runs), key=lambda run: run.id)

    @property
    def workflow_runs(self) -> list[WorkflowRun]:
        return [suite.workflow_run for suite in self.suites if suite.workflow_run]

    def add_workflow(
        self, name: str, jobs: Mapping[str, Job], *, skip_drafts: bool = False, timeout: float = 600
    ) -> Workflow:
        """Run `jobs` on pull requests. Marking one ready starts a run only with `skip_drafts`."""
        self.workflows.append(Workflow(self, name, dict(jobs), skip_drafts, timeout))
        return self.workflows[-1]

    def add_run(
        self,
        ref: str,
        name: str = "CI",
        jobs: Mapping[str, str | None] | None = None,
        *,
        conclusion: str | None = None,
        log: str = "",
        event: str = "pull_request",
        branch: str | None = None,
    ) -> WorkflowRun:
        """Make up a run from its jobs' conclusions (None stays queued), or from `conclusion` if it has no jobs."""
        run = self.open_run(self.resolve(ref).sha, name, event, branch)
        run.queue(jobs or ())
        for job, result in (jobs or {}).items():
            if result:
                run.jobs[job].finish(result, log)
        if conclusion:
            run.suite.complete(conclusion)
        return run

    def add_check(
        self,
        ref: str,
        name: str,
        conclusion: str | None = None,
        *,
        app: str = "other-ci",
        summary: str | None = None,
        text: str | None = None,
        annotations: Sequence[Json] = (),
    ) -> CheckRun:
        """Another App's check run. Without a conclusion it is in progress."""
        run = self.suite_of(app, self.resolve(ref).sha).add(name)
        run.title, run.summary, run.text = name if summary else None, summary, text
        run.status, run.annotations = "in_progress", list(annotations)
        run.announce()
        if conclusion:
            run.finish(conclusion)
        return run

    def add_status(
        self,
        ref: str,
        context: str,
        state: str,
        description: str | None = None,
        *,
        target_url: str | None = None,
        by: str = "other-ci[bot]",
    ) -> Status:
        commit = self.resolve(ref)
        status = Status(self.github.new_id(), commit.sha, context, state, description, target_url, by, self.now())
        self.statuses.append(status)
        at = {"sha": commit.sha, "url": f"{self.api_url}/commits/{commit.sha}"}
        branches = [{"name": name, "commit": at} for name, tip in self.branches.items() if tip == commit.sha]
        subject = {"sha": commit.sha, "name": self.full_name, "commit": self.commit_json(commit)}
        self.emit("status", by, **status.json(), **subject, branches=branches[:10])
        return status

    # For the rest of the stand-in

    def open_run(self, sha: str, name: str, event: str, branch: str | None) -> WorkflowRun:
        suite = self._new_suite(ACTIONS_APP, sha, branch)
        run = suite.workflow_run = WorkflowRun(suite, self.github.new_id(), name, event, len(self.workflow_runs) + 1)
        run.emit("requested")
        return run

    def suite_of(self, app: str, sha: str) -> CheckSuite:
        found = next((suite for suite in self.suites if suite.head_sha == sha and suite.app == app), None)
        return found or self._new_suite(app, sha)

    def _new_suite(self, app: str, sha: str, branch: str | None = None) -> CheckSuite:
        branch = branch or next((name for name, tip in self.branches.items() if tip == sha), None)
        self.suites.append(CheckSuite(self, self.github.new_id(), app, sha, branch, self.now()))
        return self.suites[-1]

    def _open_suites(self, branch: str, sha: str, by: str) -> None:
        if any(suite.head_sha == sha for suite in self.suites):
            return
        self._new_suite("idle-app", sha, branch)  # As on GitHub, the suite of an App that runs no check stays queued.
        if self.installation and allows(self.installation.permissions, "checks", "write"):
            self._new_suite(self.github.slug, sha, branch).emit("requested", by)


@dataclass(eq=False)
class Workflow:
    repo: CiRepository = field(repr=False)
    name: str
    jobs: dict[str, Job]
    skip_drafts: bool
    timeout: float
    _held: list[WorkflowRun] | None = None

    def hold(self) -> None:
        """Leave new runs queued."""
        self._held = self._held or []

    def release(self) -> None:
        waiting, self._held = self._held or [], None
        for run in waiting:
            self.start(run)

    def runs_on(self, action: str) -> bool:
        return self.skip_drafts if action == "ready_for_review" else action in ("opened", "synchronize", "reopened")

    def trigger(self, sha: str, branch: str, *, draft: bool) -> None:
        run = self.repo.open_run(sha, self.name, "pull_request", branch)
        run.execute = self.start
        run.queue(self.jobs)
        if self.skip_drafts and draft:
            for job in run.jobs.values():
                job.finish("skipped")
        else:
            self.start(run)

    def start(self, run: WorkflowRun) -> None:
        if self._held is None:
            self.repo.github.spawn(self._execute(run))
        else:
            self._held.append(run)

    async def _execute(self, run: WorkflowRun) -> None:
        async with self.repo.github.runners:
            for job in run.jobs.values():
                if job.status != "queued":
                    continue
                first = run.suite.status == "queued"
                job.start()
                if first:
                    run.emit("in_progress")
                conclusion, log = await self._perform(self.jobs[job.name], run.head_sha)
                if job.status != "completed":  # It may have been cancelled meanwhile.
                    job.finish(conclusion, log)

    async def _perform(self, job: Job, sha: str) -> tuple[str, str]:
        if callable(job):
            ran = job({path: data.decode(errors="replace") for path, _, data in self.repo.objects.files(sha)})
            passed, log = ran if isinstance(ran, tuple) else await ran
            return "success" if passed else "failure", log
        with tempfile.TemporaryDirectory(dir=self.repo.github.folder, ignore_cleanup_errors=True) as home:
            checkout = Path(home, self.repo.name)
            await asyncio.to_thread(_export, self.repo.objects, sha, checkout)
            conclusion, output = await _shell(job, checkout, self.timeout)
        return conclusion, f"##[group]Run {job}\n\x1b[36;1m{job}\x1b[0m\n##[endgroup]\n{output}"


def _export(objects: Objects, sha: str, checkout: Path) -> None:
    checkout.mkdir()
    for name, mode, data in objects.files(sha):
        path = checkout / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == SYMLINK:
            path.symlink_to(os.fsdecode(data))
        else:
            path.write_bytes(data)
            path.chmod(0o755 if mode == EXECUTABLE else 0o644)


def _environment(home: Path) -> Mapping[str, str]:
    path = os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin", os.defpath])
    return {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8", "CI": "true", "GITHUB_ACTIONS": "true"}


async def _shell(command: str, checkout: Path, timeout: float) -> tuple[str, str]:
    # Unlike a pipe, a file is not held open by what the command leaves running.
    with tempfile.TemporaryFile() as output:
        process = await asyncio.create_subprocess_shell(
            f"set -e\n{command}",
            cwd=checkout,
            env=_environment(checkout.parent),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            code = await asyncio.wait_for(process.wait(), timeout)
        except TimeoutError:
            code = None
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        output.seek(0)
        log = output.read().decode(errors="replace")
    if code is None:
        return "timed_out", f"{log}##[error]The job has exceeded the maximum execution time."
    return ("failure", f"{log}##[error]Process completed with exit code {code}.") if code else ("success", log)
