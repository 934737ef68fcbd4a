"""Reading what CI has reported, and what a branch requires."""

from pathlib import Path
from typing import Any

import gidgethub

from autodev.app.github.api import Rest, refusals, segment, unless
from autodev.app.github.models import CheckRun, CiFacts, Pull, WorkflowRun

MAX_LOG_BYTES = 256 * 1024 * 1024
_NEED_A_REVIEW = (
    *("required_approving_review_count", "required_reviewers"),
    *("require_code_owner_review", "require_last_push_approval"),
)
_REVIEW_DECISION = "query($id: ID!) { node(id: $id) { ... on PullRequest { reviewDecision } } }"


class Ci:
    def __init__(self, rest: Rest) -> None:
        self._rest = rest

    async def facts(self, commit: str, base_branch: str) -> CiFacts:
        # Workflow runs come first: one that is complete by now has all its check runs in the next answer.
        facts = {
            "workflow_runs": await self._rest.all("/actions/runs", "workflow_runs", head_sha=commit),
            "check_runs": await self._rest.all(f"/commits/{commit}/check-runs", "check_runs", filter="latest"),
            "statuses": await self._rest.all(f"/commits/{commit}/status", "statuses"),
            "required": await self.required(base_branch),
        }
        return CiFacts.model_validate(facts)

    async def rules(self, branch: str) -> list[Any]:
        with unless(403, 404):  # Private repositories on the free plan have no rules.
            return await self._rest.all(f"/rules/branches/{segment(branch)}")
        return []

    async def requires_review(self, branch: str) -> bool | None:
        """Whether a branch requires a review. None under classic protection, which only an administrator can read."""
        for rule in await self.rules(branch):
            parameters = rule.get("parameters") or {"required_approving_review_count": 1}
            if rule["type"] == "pull_request" and any(parameters.get(option) for option in _NEED_A_REVIEW):
                return True
        return None if (await self._protection(branch)).get("enabled") else False

    async def is_protected(self, branch: str) -> bool:
        """Whether classic protection or any ruleset covers the branch."""
        return bool((await self._rest.find(f"/branches/{segment(branch)}") or {}).get("protected"))

    async def _protection(self, branch: str) -> Any:
        return (await self._rest.find(f"/branches/{segment(branch)}") or {}).get("protection") or {}

    async def needs_review(self, pull: Pull) -> bool:
        """Whether its base requires a review, given or not."""
        if (required := await self.requires_review(pull.base.ref)) is not None:
            return required
        return (await self._rest.graphql(_REVIEW_DECISION, id=pull.node_id))["node"]["reviewDecision"] is not None

    async def default_token_writes(self) -> bool | None:
        """Whether workflows' tokens can write by default. None without the permission `administration: read`."""
        with unless(403, 404):
            setting = await self._rest.get("/actions/permissions/workflow")
            return bool(setting["default_workflow_permissions"] != "read")
        return None

    async def other_reporters(self, commit: str, own_app: int) -> set[str]:
        """The Apps that have checked a commit, apart from GitHub Actions, and the contexts of its statuses."""
        listed = await self._rest.all(f"/commits/{commit}/check-runs", "check_runs", filter="latest")
        apps = {run.app_slug for run in map(CheckRun.model_validate, listed) if run.app_id != own_app}
        statuses = await self._rest.all(f"/commits/{commit}/status", "statuses")
        return apps - {"github-actions"} | {status["context"] for status in statuses}

    async def required(self, branch: str) -> list[str]:
        rules = [rule["parameters"] for rule in await self.rules(branch) if rule["type"] == "required_status_checks"]
        names = {check["context"] for rule in rules for check in rule["required_status_checks"]}
        classic = (await self._protection(branch)).get("required_status_checks") or {}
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
        """Run a workflow's failed jobs again. False without the optional permission `actions: write`."""
        with unless(403, 404):
            await self._rest.post(f"/actions/runs/{run_id}/rerun-failed-jobs")
            return True
        return False

    async def download_log(self, run: WorkflowRun, check: CheckRun, target: Path) -> bool:
        """Save a job's log to a file. False if it has none, or no longer."""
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
