"""Which events of a workflow can come from a branch of AutoDev's, or from its pull request.

Filters on paths and activity types are not relied on: anybody's next push or click can meet them, with the code unread.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from autodev.agents.declared.expressions import Known
from autodev.agents.declared.workflows import Keys, Workflow, texts, words

# By the version of the workflow that runs: the branch's, that of its merge with the base, and the default branch's.
OF_BRANCH = ("push", "create", "deployment", "deployment_status")
OF_MERGE = ("pull_request", "pull_request_review", "pull_request_review_comment", "merge_group")
OF_DEFAULT = ("pull_request_target", "workflow_run", "check_run", "check_suite", "status", "issue_comment")

# A comment's workflow sees nothing of the pull request's code unless it asks for it.
# A `ref` may be any commit, and a script or an action of the repository's own may fetch one.
_FETCHES_PULL = re.compile(
    r"pull/.*/(head|merge)|pr\s+(checkout|diff)|gh\s+co\b|head[._]?(ref|sha)|comment-branch|checkout-p(r|ull)|pr-fetch"
    r"|\Aref\Z|\bgit\s+(fetch|pull|checkout|switch)\b|(?<!\S)\./",
    re.IGNORECASE,
)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "?", "+": "+"}


@dataclass(frozen=True)
class Push:
    branch: str
    base: str


def started_by(workflow: Workflow, events: Collection[str], push: Push, running: Collection[str]) -> Iterator[str]:
    """`running` are the names of the workflows that are already known to start."""
    for event, filters in workflow.events.items():
        if event in events and _starts(workflow, event, filters, push, running):
            yield event


def _starts(workflow: Workflow, event: str, filters: Keys, push: Push, running: Collection[str]) -> bool:
    if event == "push":
        given = {key.removesuffix("-ignore") for key, patterns in filters.items() if patterns}
        return ("branches" in given or "tags" not in given) and _admits(filters, push.branch)
    if event in ("pull_request", "pull_request_target", "merge_group"):
        return _admits(filters, push.base)
    if event == "workflow_run":
        wanted = [name.lower() for name in words(filters.get("workflows", ""))] or ["**"]
        follows = any(
            name == it or _matches(it, name) is not False for it in wanted for name in map(str.lower, running)
        )
        return follows and _admits(filters, push.branch)
    if event == "issue_comment":
        calls_another = any("uses" in job for job in workflow.jobs.values())
        return calls_another or any(map(_FETCHES_PULL.search, texts([workflow.shared, *workflow.jobs.values()])))
    return True


def _admits(filters: Keys, branch: str) -> bool:
    """The last pattern that matches decides. One that cannot be understood keeps nothing out."""
    wanted = words(filters.get("branches", ""))
    admitted = all(pattern.startswith("!") for pattern in wanted)
    for patterns, admits in ((wanted, True), (words(filters.get("branches-ignore", "")), False)):
        for pattern in patterns:
            lets_in, glob = admits != pattern.startswith("!"), pattern.removeprefix("!")
            if lets_in and _matches(glob.lower().removeprefix("refs/heads/"), branch.lower()) is not False:
                admitted = True
            elif not lets_in and _matches(glob, branch):
                admitted = False
    return admitted


def _matches(pattern: str, name: str) -> bool | None:
    """In GitHub's patterns `*` stops at a slash, and `?` and `+` repeat what is before them. None if it is in doubt."""
    if pattern.count("*") + pattern.count("+") + pattern.count("?") > 6 or re.search(r"[*+?][+?]|\$\{\{", pattern):
        return None
    parts = re.findall(r"\*\*/?|\[[\w-]+\]|\\?.", pattern, re.DOTALL)
    regex = (_WILDCARDS.get(part) or (part if len(part) > 2 else re.escape(part[-1])) for part in parts)
    try:
        return re.fullmatch("".join(regex), name) is not None
    except re.error:
        return None


def known_in(event: str, push: Push) -> Known:
    """What a job's `if` can be sure of."""
    facts: dict[str, str | bool] = {"event_name": event}
    if event in ("push", "create"):
        facts |= {"ref": f"refs/heads/{push.branch}", "ref_name": push.branch, "ref_type": "branch"}
        facts["event.ref"] = facts["ref" if event == "push" else "ref_name"]
    if event == "pull_request":
        facts |= {"ref": "refs/pull/0/merge", "ref_name": "0/merge", "ref_type": "branch"}
    if event in ("pull_request", "pull_request_target"):  # What is merged has been read.
        facts["event.pull_request.merged"] = False
    if event == "workflow_run":
        facts["event.workflow_run.head_branch"] = push.branch
    return {f"github.{name}": frozenset([value]) for name, value in facts.items()}
