"""What a repository's CI would give to unread code, and whether a requester can be the reviewer that it requires."""

from autodev.app.github.repository import Repository
from autodev.handlers.destinations.exposure.survey import Files, Trees, matters, survey
from autodev.handlers.destinations.exposure.triggers import Push
from autodev.handlers.destinations.exposure.workflows import PATH
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.exposure import names_of, unaccepted
from autodev.handlers.task.verdict import APPROVAL_CONTEXT
from autodev.handlers.views import exposure

# Stands for a workflow that GitHub does not hand over, and does not parse.
_UNREAD = b"unread"


async def _files(repo: Repository, branch: str) -> Files:
    return {
        path: await _workflow(repo, path, branch) if PATH.fullmatch(path) else b""
        for path in filter(matters, await repo.paths(branch))
    }


async def _workflow(repo: Repository, path: str, branch: str) -> bytes:
    content = await repo.read_from(repo.ref.name, path, branch)
    return _UNREAD if content is None else content


async def ci_lines(repo: Repository, config: Config, push: Push, default_branch: str) -> list[str]:
    files = {branch: await _files(repo, branch) for branch in {push.base, default_branch}}
    base, tip = files[push.base], await repo.git.head(push.base)
    found = await survey(repo, Trees(base, base, base, files[default_branch]), push, checked=filter(None, [tip]))
    if held := unaccepted(found, config.ci_secrets):
        return [
            "CI: every push waits for a writer's approval",
            *(f"  {cause}" for cause in exposure.causes(held)),
            f"  to accept that for good: {exposure.line(held, config.ci_secrets)}",
        ]
    if found:
        return [f"CI: runs unread changes with what `ci_secrets` accepts: {', '.join(names_of(found))}"]
    return ["CI: gives AutoDev's branches no secret, token that can write or self-hosted runner"] if base else []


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
