"""GitHub Actions: workflows whose jobs really run, and runs that a test makes up."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from autodev.app.testing.github import render_ci
from autodev.app.testing.github.checks import PASSING, CheckRun, CheckSuite
from autodev.app.testing.github.objects import EXECUTABLE, SYMLINK, Objects

if TYPE_CHECKING:
    from autodev.app.testing.github.pulls import Pull
    from autodev.app.testing.github.repository import Repository

ACTIONS_APP = "github-actions"
Job = str | Callable[[dict[str, str]], tuple[bool, str] | Awaitable[tuple[bool, str]]]


@dataclass(eq=False)
class WorkflowRun:
    suite: CheckSuite
    id: int
    name: str
    event: str
    workflow: Workflow | None = field(default=None, repr=False)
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
        if self.workflow:
            self.workflow.start(self)

    def queue(self, names: Collection[str]) -> None:
        for job in [self.suite.add(name) for name in names]:
            job.attempt = self.attempt
            job.announce()

    def emit(self, action: str) -> None:
        self.suite.repo.emit(f"workflow_run.{action}", f"{ACTIONS_APP}[bot]", **render_ci.workflow_event(self))


def open_run(repo: Repository, sha: str, name: str, event: str, branch: str | None) -> WorkflowRun:
    suite = repo.new_suite(ACTIONS_APP, sha, branch)
    run = suite.workflow_run = WorkflowRun(suite, repo.github.new_id(), name, event)
    repo.workflow_runs.append(run)
    run.emit("requested")
    return run


@dataclass(eq=False)
class Workflow:
    repo: Repository = field(repr=False)
    name: str
    jobs: dict[str, Job]
    skip_drafts: bool
    on_ready: bool
    timeout: float
    _held: list[WorkflowRun] | None = None

    def hold(self) -> None:
        """Leave new runs queued."""
        self._held = self._held or []

    def release(self) -> None:
        waiting, self._held = self._held or [], None
        for run in waiting:
            self.start(run)

    def notice(self, pull: Pull, action: str) -> None:
        wanted = self.on_ready if action == "ready_for_review" else action in ("opened", "synchronize", "reopened")
        if not wanted or pull.conflicts:
            return
        run = open_run(self.repo, pull.head_sha, self.name, "pull_request", pull.head)
        run.workflow = self
        run.queue(self.jobs)
        if self.skip_drafts and pull.draft:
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
