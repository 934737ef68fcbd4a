"""Endpoints for workflow runs, their jobs and their logs."""

from autodev.app.testing.github.api.call import Call, Reply, Routes
from autodev.app.testing.github.checks import CheckRun, WorkflowRun
from autodev.app.testing.github.faults import MINUTE
from autodev.app.testing.github.refusals import Json, Refusal, not_accessible, not_found
from autodev.app.testing.github.shapes import timestamp

routes = Routes()


@routes.on("GET", "/actions/permissions/workflow", "administration")
def get_default_token(call: Call) -> Json:
    if not (call.token and call.token.covers(call.repo) and call.may("administration", "read")):  # Even if public.
        raise not_accessible()
    return {"default_workflow_permissions": call.repo.default_token, "can_approve_pull_request_reviews": False}


@routes.on("GET", "/actions/runs", "actions")
def list_runs(call: Call) -> Reply:
    runs = [
        run
        for run in reversed(call.repo.workflow_runs)
        if call.wants(head_sha=run.head_sha, event=run.event, branch=run.suite.head_branch, check_suite_id=run.suite.id)
        and (call.wants(status=run.suite.status) or call.wants(status=run.conclusion))
    ]
    return call.page(runs, WorkflowRun.json, "workflow_runs")


@routes.on("GET", "/actions/runs/{id}", "actions")
def get_run(call: Call) -> Json:
    return call.by_id(call.repo.workflow_runs).json()


@routes.on("GET", "/actions/runs/{id}/jobs", "actions")
def list_jobs(call: Call) -> Reply:
    run = call.by_id(call.repo.workflow_runs)
    jobs = run.suite.runs if call.query.get("filter") == "all" else run.suite.latest
    return call.page(jobs, run.job_json, "jobs")


@routes.on("POST", "/actions/runs/{id}/rerun-failed-jobs", "actions")
def rerun_failed_jobs(call: Call) -> Reply:
    run = call.by_id(call.repo.workflow_runs)
    if run.suite.status != "completed":
        raise Refusal(403, "This workflow is already running")
    if not run.failed_jobs:
        raise Refusal(403, "This workflow run cannot be retried")
    run.rerun(run.failed_jobs)
    return Reply(201, {})


@routes.on("GET", "/actions/jobs/{id}/logs", "actions")
def download_log(call: Call) -> Reply:
    job = call.by_id(call.repo.check_runs)
    if not job.suite.workflow_run or job.conclusion in (None, "skipped"):
        raise not_found()
    if job.suite.workflow_run.logs_expired:
        raise Refusal(410, "Gone")
    link = call.site.sign(call.github.storage_url, "job-logs.txt", _as_the_runner_writes(job), "text/plain", MINUTE)
    return Reply(302, headers={"Location": link})


def _as_the_runner_writes(job: CheckRun) -> bytes:
    lines = ["##[group]Runner Image", "Image: ubuntu-24.04", "##[endgroup]", *job.log.splitlines()]
    if job.conclusion == "failure" and "##[error]" not in job.log:
        lines.append("##[error]Process completed with exit code 1.")
    lines += ["Post job cleanup.", "Cleaning up orphan processes"]
    stamp = str(timestamp(job.started_at)).removesuffix("Z")
    text = "".join(f"{stamp}.{number:07}Z {line}\n" for number, line in enumerate(lines))
    return text.encode("utf-8-sig", errors="surrogateescape")
