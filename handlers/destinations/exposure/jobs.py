"""What the jobs of a workflow are given, with those of the reusable workflows that it calls."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from autodev.handlers.destinations.exposure.expressions import Known, may_hold, secrets_in
from autodev.handlers.destinations.exposure.runners import named, own_runners, with_matrix
from autodev.handlers.destinations.exposure.workflows import Keys, Unreadable, Value, Workflow, keys, parse, texts
from autodev.handlers.task.exposure import ALL, DEFAULT, UNKNOWN, Exposure

# A workflow of another repository: that repository, the path and the ref.
REMOTE = re.compile(r"(\w[\w.-]*/(?!\.\.?/)[\w.-]+)/(\.github/workflows/\w[\w.-]*)@([\w./+-]+)", re.ASCII)
# GitHub's own limit.
MAX_DEPTH = 10


@dataclass(frozen=True)
class Call:
    """How a workflow comes to run: by an event, or from a job of another."""

    # Workflows by path, and those of other repositories as `uses` names them.
    files: Mapping[str, bytes]
    # The workflow that the event started, then each that was called.
    chain: tuple[str, ...]
    # Of the event.
    known: Known
    # Whether GitHub has runners of its own here.
    hosted: bool
    inputs: Known = field(default_factory=dict)
    # None is the repository's default.
    permissions: Value | None = None
    # Whether `secrets` holds the repository's, and not just what a caller passed.
    has_secrets: bool = True


def given_to(workflow: Workflow, call: Call) -> Iterator[Exposure]:
    """A step's own `if` is not relied on: the runner holds all the secrets that its job names."""
    for job in workflow.jobs:
        condition = job.get("if", "")
        if condition and isinstance(condition, str) and not may_hold(condition, call.known):
            continue
        permissions = job.get("permissions", workflow.shared.get("permissions", call.permissions))
        if call.has_secrets or "environment" in job:  # An environment brings its own.
            yield from _secrets([workflow.shared, job], call.chain[0])
        if "uses" in job:
            yield from _called(job, replace(call, permissions=permissions))
            continue
        yield from _token(permissions, call.chain[0])
        for runner in own_runners(job, {**call.known, **call.inputs}, hosted=call.hosted):
            yield Exposure(call.chain[0], "runner", runner or UNKNOWN, certain=runner == "self-hosted")


def _secrets(value: Value, where: str) -> Iterator[Exposure]:
    for name in {name for text in texts(value) for name in secrets_in(text)} - {"GITHUB_TOKEN"}:
        yield Exposure(where, "secret", name) if name else Exposure(where, "secrets", ALL)


def _token(permissions: Value | None, where: str) -> Iterator[Exposure]:
    if permissions in (None, ""):
        yield Exposure(where, "token", DEFAULT, certain=False)
    elif isinstance(permissions, dict):
        writes = (scope for scope, level in keys(permissions).items() if str(level).lower() not in ("read", "none"))
        yield from (Exposure(where, "token", scope) for scope in writes)
    elif str(permissions).lower() != "read-all":
        yield Exposure(where, "token", ALL)


def _called(job: Keys, call: Call) -> Iterator[Exposure]:
    target, where = str(job["uses"]).strip(), call.chain[0]
    if target.startswith("./"):  # Beside the caller, in whichever repository that is.
        caller = REMOTE.fullmatch(call.chain[-1])
        target = f"{caller[1]}/{target[2:]}@{caller[3]}" if caller else target[2:]
    inherits = call.has_secrets and isinstance(passed := job.get("secrets", ""), str) and bool(passed)
    try:
        if target not in call.files or target in call.chain or len(call.chain) >= MAX_DEPTH:
            raise Unreadable
        workflow = parse(call.files[target])
        inner = replace(call, chain=(*call.chain, target), inputs=_inputs(job, workflow, call), has_secrets=inherits)
        yield from given_to(workflow, inner)
    except Unreadable:
        yield Exposure(where, "unreadable", target, certain=False)
        yield from _token(call.permissions, where)
        yield from [Exposure(where, "secrets", ALL)] * inherits


def _inputs(job: Keys, called: Workflow, call: Call) -> Known:
    declared = keys(called.events.get("workflow_call", {}).get("inputs", ""))
    defaults = {name: about["default"] for name, given in declared.items() if "default" in (about := keys(given))}
    known = with_matrix(job, {**call.known, **call.inputs})
    return dict(named("inputs", defaults | keys(job.get("with", "")), known))
