"""What a repository's CI and rules would do with AutoDev's branch, read through GitHub's API before there is one."""

from autodev.agents.declared.workflows import PATH
from autodev.app.github.repository import Repository
from autodev.handlers.destinations.exposure.survey import Files, Trees, matters, survey
from autodev.handlers.destinations.exposure.triggers import Push
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.decisions import branch_name
from autodev.handlers.task.exposure import Exposure
from autodev.handlers.task.verdict import APPROVAL_CONTEXT

# Rules that a new branch with commits made through the API cannot meet.
BLOCKING = {"creation", "update", "pull_request", "required_status_checks", "required_deployments", "merge_queue"}
# Stands for a workflow that GitHub does not hand over, and does not parse.
_UNREAD = b"unread"


async def _files(repo: Repository, branch: str) -> Files:
    files = {}
    for path in filter(matters, await repo.paths(branch)):
        content = await repo.read_from(repo.ref.name, path, branch) if PATH.fullmatch(path) else b""
        files[path] = _UNREAD if content is None else content
    return files


def _example_branch() -> str:
    return branch_name(1, "example", "0" * 6, 1)


async def ci_exposure(repo: Repository, base_branch: str, default_branch: str) -> set[Exposure] | None:
    """All that CI would give to a task's push. None if there is no CI."""
    files = {branch: await _files(repo, branch) for branch in {base_branch, default_branch}}
    base, tip, push = files[base_branch], await repo.git.head(base_branch), Push(_example_branch(), base_branch)
    found = await survey(repo, Trees(base, base, base, files[default_branch]), push, checked=filter(None, [tip]))
    return found if found or base else None


async def ruleset_lines(repo: Repository) -> tuple[list[str], str]:
    """Name the rules that would refuse a task's branch, with the cure."""
    if not (blocking := BLOCKING & set(await repo.rules(_example_branch()))):
        return [], ""
    fault = f"a ruleset blocks AutoDev's branches: {', '.join(sorted(blocking))}"
    return [fault], "Exempt `autodev/**/*` from the ruleset, or let the App bypass it."


async def review_lines(repo: Repository, config: Config, base: str) -> tuple[list[str], str]:
    """Say whether a requester's own approval is enough to merge, with the cure if one is certainly needed."""
    review, status = await repo.ci.requires_review(base), f"`{APPROVAL_CONTEXT}`"
    required = APPROVAL_CONTEXT in map(str.lower, await repo.ci.required(base))
    if config.independent_approval is False:
        if required:
            return [f"{base} requires {status}, which is turned off"], "Remove `independent_approval: false`."
        return [f"a requester's own approval counts on {base}: {status} is turned off"] * (review is not False), ""
    if required:
        return [f"{base} requires {status}, so somebody other than the requester must approve"], ""
    if review or config.independent_approval:
        fault = f"{status} is not required on {base}, so a requester's own approval is enough to merge"
        return [fault], f"Add {status} to the status checks that {base} requires."
    unsure = f"{status} is not required on {base}: if its protection requires a review, the requester's own is enough"
    return [unsure] * (review is None), ""
