"""The JSON that GitHub gives for checks, statuses and workflow runs."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote

from autodev.app.testing.github import render_links
from autodev.app.testing.github.refusals import Json
from autodev.app.testing.github.render import api, app, commit, ids, stable_id, timestamp, web

if TYPE_CHECKING:
    from autodev.app.testing.github.actions import WorkflowRun
    from autodev.app.testing.github.checks import CheckRun, CheckSuite, Status
    from autodev.app.testing.github.repository import Repository


def _pull_requests(suite: CheckSuite) -> list[Json]:
    """Never a fork's, and never a closed one."""
    repo = suite.repo
    where = {"id": repo.id, "url": api(repo), "name": repo.name}
    return [
        {
            "id": pull.id,
            "number": pull.number,
            "url": f"{api(repo)}/pulls/{pull.number}",
            "head": {"ref": pull.head, "sha": pull.head_sha, "repo": where},
            "base": {"ref": pull.base, "sha": pull.base_sha, "repo": where},
        }
        for pull in repo.pulls
        if pull.head_sha == suite.head_sha and pull.state == "open" and pull.head_repo is repo
    ]


def _progress(suite: CheckSuite) -> Json:
    finished = [run.completed_at for run in suite.runs if run.completed_at]
    return {
        "head_sha": suite.head_sha,
        "head_branch": suite.head_branch,
        "status": suite.status,
        "conclusion": suite.conclusion,
        "pull_requests": _pull_requests(suite),
        "created_at": timestamp(suite.created_at),
        "updated_at": timestamp(max([suite.created_at, *finished])),
    }


def suite_summary(suite: CheckSuite) -> Json:
    links = {"url": f"{api(suite.repo)}/check-suites/{suite.id}", "app": app(suite.repo.github, suite.app)}
    return ids("CS", suite.id) | _progress(suite) | links


def check_suite(suite: CheckSuite) -> Json:
    shown = suite_summary(suite)
    return shown | {"latest_check_runs_count": len(suite.latest), "check_runs_url": f"{shown['url']}/check-runs"}


def _outcome(run: CheckRun) -> Json:
    repo, workflow = run.suite.repo, run.suite.workflow_run
    page = f"actions/runs/{workflow.id}/job/{run.id}" if workflow else f"runs/{run.id}"
    return ids("CR", run.id) | {
        "name": run.name,
        "head_sha": run.head_sha,
        "status": run.status,
        "conclusion": run.conclusion,
        "started_at": timestamp(run.started_at),
        "completed_at": timestamp(run.completed_at),
        "html_url": f"{web(repo)}/{page}",
    }


def check_run(run: CheckRun) -> Json:
    url, shown = f"{api(run.suite.repo)}/check-runs/{run.id}", _outcome(run)
    output = {"title": run.title, "summary": run.summary, "text": run.text}
    return shown | {
        "url": url,
        "external_id": run.external_id,
        "details_url": run.details_url or shown["html_url"],
        "output": output | {"annotations_count": len(run.annotations), "annotations_url": f"{url}/annotations"},
        "check_suite": {"id": run.suite.id},
        "app": app(run.suite.repo.github, run.app),
        "pull_requests": _pull_requests(run.suite),
    }


def job(run: WorkflowRun, it: CheckRun) -> Json:
    base = api(run.suite.repo)
    step = {"name": it.name, "number": 1, "status": it.status, "conclusion": it.conclusion}
    return _outcome(it) | {
        "url": f"{base}/actions/jobs/{it.id}",
        "run_id": run.id,
        "run_url": f"{base}/actions/runs/{run.id}",
        "run_attempt": it.attempt,
        "check_run_url": f"{base}/check-runs/{it.id}",
        "workflow_name": run.name,
        "head_branch": run.suite.head_branch,
        "steps": [step] if it.status in ("in_progress", "completed") and it.conclusion != "skipped" else [],
    }


def _workflow(run: WorkflowRun) -> Json:
    path = f".github/workflows/{run.name.lower().replace(' ', '-')}.yml"
    repo, number = run.suite.repo, stable_id(f"{run.suite.repo.id}/{path}")
    return {"id": number, "name": run.name, "path": path, "state": "active"} | {
        "url": f"{api(repo)}/actions/workflows/{number}",
        "html_url": f"{web(repo)}/blob/{repo.default_branch}/{path}",
        "badge_url": f"{web(repo)}/workflows/{quote(run.name)}/badge.svg",
    }


def workflow_run(run: WorkflowRun) -> Json:
    repo, workflow = run.suite.repo, _workflow(run)
    url = f"{api(repo)}/actions/runs/{run.id}"
    return (
        ids("WFR", run.id)
        | _progress(run.suite)
        | {
            "name": run.name,
            "path": workflow["path"],
            "workflow_id": workflow["id"],
            "event": run.event,
            "run_number": repo.workflow_runs.index(run) + 1,
            "run_attempt": run.attempt,
            "run_started_at": timestamp(
                min((job.started_at for job in run.suite.latest), default=run.suite.created_at)
            ),
            "check_suite_id": run.suite.id,
            "url": url,
            **render_links.below(url, render_links.WORKFLOW_RUN),
            "check_suite_url": f"{api(repo)}/check-suites/{run.suite.id}",
            "workflow_url": workflow["url"],
            "previous_attempt_url": f"{url}/attempts/{run.attempt - 1}" if run.attempt > 1 else None,
            "html_url": f"{web(repo)}/actions/runs/{run.id}",
        }
    )


def workflow_event(run: WorkflowRun) -> Json:
    return {"workflow_run": workflow_run(run), "workflow": _workflow(run)}


def status(it: Status) -> Json:
    return {
        "id": it.id,
        "context": it.context,
        "state": it.state,
        "description": it.description,
        "target_url": it.target_url,
        "created_at": timestamp(it.created_at),
        "updated_at": timestamp(it.created_at),
    }


def status_event(repo: Repository, it: Status) -> Json:
    at = {"sha": it.sha, "url": f"{api(repo)}/commits/{it.sha}"}
    branches = [{"name": name, "commit": at} for name, tip in repo.branches.items() if tip == it.sha]
    subject = {"sha": it.sha, "name": repo.full_name, "commit": commit(repo, repo.resolve(it.sha))}
    return status(it) | subject | {"branches": branches[:10]}
