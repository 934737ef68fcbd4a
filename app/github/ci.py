"""Reading what CI has reported."""

from pathlib import Path
from typing import Any

import gidgethub

from autodev.app.github.api import refusals
from autodev.app.github.issues import unless
from autodev.app.github.models import CheckRun, CiFacts, WorkflowRun
from autodev.app.github.rest import Rest, segment

MAX_LOG_BYTES = 256 * 1024 * 1024


class Ci:
    def __init__(self, rest: Rest) -> None:
        self._rest = rest

    async def facts(self, commit: str, base_branch: str) -> CiFacts:
        # Workflow runs come first: one that is complete by now has all its check runs in the next answer.
        facts = {
            "workflow_runs": await self._rest.all("/actions/runs", "workflow_runs", head_sha=commit),
            "check_runs": await self._rest.all(f"/commits/{commit}/check-runs", "check_runs", filter="latest"),
            "statuses": await self._rest.all(f"/commits/{commit}/status", "statuses"),
            "required": await self._required(base_branch),
        }
        return CiFacts.model_validate(facts)

    async def rules(self, branch: str) -> list[Any]:
        with unless(403, 404):  # Private repositories on the free plan have no rules.
            return await self._rest.all(f"/rules/branches/{segment(branch)}")
        return []

    async def _required(self, branch: str) -> list[str]:
        rules = [rule["parameters"] for rule in await self.rules(branch) if rule["type"] == "required_status_checks"]
        names = {check["context"] for rule in rules for check in rule["required_status_checks"]}
        protection = (await self._rest.find(f"/branches/{segment(branch)}") or {}).get("protection") or {}
        classic = protection.get("required_status_checks") or {}
        if classic.get("enforcement_level") != "off":
            names.update(classic.get("contexts", []))
        return sorted(names)

    async def merge_queue_commit(self, number: int) -> str | None:
        """What the merge queue last tested for this pull request."""
        listed = await self._rest.get("/actions/runs", event="merge_group", per_page=100)
        runs = (WorkflowRun.model_validate(item) for item in listed["workflow_runs"])
        ours = (run for run in runs if run.head_branch.rpartition("/")[2].startswith(f"pr-{number}-"))
        newest = max(ours, key=lambda run: run.id, default=None)
        return newest.head_sha if newest else None

    async def rerun_failed_jobs(self, run_id: int) -> bool:
        """False without the optional permission `actions: write`."""
        with unless(403, 404):
            await self._rest.post(f"/actions/runs/{run_id}/rerun-failed-jobs")
            return True
        return False

    async def download_log(self, run: WorkflowRun, check: CheckRun, target: Path) -> bool:
        """False if the job has no log, or no longer."""
        with unless(404, 410):
            jobs = await self._rest.all(f"/actions/runs/{run.id}/jobs", "jobs")
            job = next((job for job in jobs if job["check_run_url"].endswith(f"/{check.id}")), None)
            return job is not None and await self._download(f"/actions/jobs/{job['id']}/logs", target)
        return False

    async def _download(self, path: str, target: Path) -> bool:
        client = self._rest.client
        with refusals(f"GET {path}"):
            try:
                await client.getitem(self._rest.base + path)
            except gidgethub.RedirectionException as redirect:
                return await client.transport.download(redirect.headers["location"], target, MAX_LOG_BYTES)
        return False

    async def annotations(self, check: CheckRun) -> list[str]:
        listed = await self._rest.get(f"/check-runs/{check.id}/annotations", per_page=100) if check.annotations else []
        return [f"{item['path']}:{item['start_line']}: {item['message']}" for item in listed]
