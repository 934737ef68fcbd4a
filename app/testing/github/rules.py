"""Rulesets, and everything else that stops the App from moving a branch."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autodev.app.testing.github.refusals import Json, Refusal

if TYPE_CHECKING:
    from autodev.app.testing.github.repository import Repository

WORKFLOWS = ".github/workflows/"
QUEUED = (
    "A pull request for this branch has been added to a merge queue. Branches that are queued for merging "
    "cannot be updated. To modify this branch, dequeue the associated pull request."
)
VIOLATIONS = {
    "creation": "Cannot create ref due to creations being restricted.",
    "update": "Cannot update this protected ref.",
    "deletion": "Cannot delete this branch",
    "non_fast_forward": "Cannot force-push to this branch",
    "pull_request": "Changes must be made through a pull request.",
    "merge_queue": "Changes must be made through the merge queue",
    "required_signatures": "Commits must have verified signatures.",
    "required_linear_history": "This branch must not contain merge commits.",
}
WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}


@dataclass
class Ruleset:
    id: int
    pattern: str
    rules: list[Json]

    def covers(self, branch: str, default_branch: str) -> bool:
        """As on GitHub, `*` stops at a slash: all of `autodev/…` is `autodev/**/*`."""
        pattern = {"~ALL": "**/*", "~DEFAULT_BRANCH": default_branch}.get(self.pattern, self.pattern)
        parts = re.split(r"(\*\*/|\*|\?)", pattern.removeprefix("refs/heads/"))
        return re.fullmatch("".join(WILDCARDS.get(part, re.escape(part)) for part in parts), branch) is not None


def rules_for(repo: Repository, branch: str) -> list[Json]:
    source = {"ruleset_source_type": "Repository", "ruleset_source": repo.full_name}
    covering = [ruleset for ruleset in repo.rulesets if ruleset.covers(branch, repo.default_branch)]
    return [rule | source | {"ruleset_id": ruleset.id} for ruleset in covering for rule in ruleset.rules]


def enforce_rules(repo: Repository, branch: str, new: str | None) -> None:
    """`new` is None for a deletion."""
    old = repo.branches.get(branch)
    if old and branch in repo.protections:
        raise Refusal(422, f"Protected branch update failed for refs/heads/{branch}.")
    if not (rules := rules_for(repo, branch)):
        return
    added = repo.objects.between(old or repo.branches[repo.default_branch], new) if new else []
    broken = {
        "creation": not old,
        "deletion": not new,
        "non_fast_forward": old and new and old not in repo.objects.ancestors(new),
        "required_signatures": any(not commit.verified for commit in added),
        "required_linear_history": any(len(commit.parents) > 1 for commit in added),
    } | dict.fromkeys(("update", "pull_request", "merge_queue"), old and new)
    if reasons := [VIOLATIONS[rule["type"]] for rule in rules if broken.get(rule["type"])]:
        raise Refusal(422, "\n\n".join(["Repository rule violations found", *reasons, ""]))


def refuse_new_workflows(repo: Repository, branch: str, new: str) -> None:
    """A workflow file that some branch already holds, unchanged, may be pushed without the permission."""
    objects = repo.objects
    start = repo.resolve(repo.branches.get(branch, "HEAD")).tree
    for path, entry in objects.changes(start, objects.commits[new].tree).items():
        if path.startswith(WORKFLOWS) and all(
            objects.find(objects.commits[tip].tree, path) != entry for tip in repo.branches.values()
        ):
            message = f"refusing to allow a GitHub App to create or update workflow `{path}`"
            raise Refusal(403, f"{message} without `workflows` permission")
