"""Finds what a workflow's jobs are given: secrets, a token and a machine. It follows calls to reusable workflows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from autodev.agents.declared.expressions import ANYTHING, Known, Values, expand, may_hold, secrets_in
from autodev.agents.declared.workflows import Keys, Unreadable, Value, Workflow, keys, parse, texts
from autodev.handlers.task.exposure import ALL, DEFAULT, UNKNOWN, Exposure

# A workflow of another repository: that repository, the path and the ref.
REMOTE = re.compile(r"(\w[\w.-]*/(?!\.\.?/)[\w.-]+)/(\.github/workflows/\w[\w.-]*)@([\w./+-]+)", re.ASCII)
# GitHub's own limit.
MAX_DEPTH = 10
_HOSTED = re.compile(r"(ubuntu|windows|macos)-(latest|slim|\d+(\.\d+)?)(-(arm|arm64|intel|large|xlarge|vs\d+))?")
# YAML gives these another type than text, with other rules for truth and equality.
_NOT_TEXT = re.compile(r"true|false|[-+]?\.?\d.*", re.IGNORECASE)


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
    for job in workflow.jobs.values():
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


def own_runners(job: Keys, known: Known, *, hosted: bool) -> set[str | None]:
    """The labels and groups of the job's machines, other than GitHub's throwaway ones. None if chosen at run time."""
    runs_on, known = job.get("runs-on", ""), with_matrix(job, known)
    wanted = keys(runs_on) if isinstance(runs_on, dict) else {"labels": runs_on}
    labels, groups = (_spelled_out(wanted.get(key, ""), known) for key in ("labels", "group"))
    if not hosted or "self-hosted" in map(str.lower, texts(wanted.get("labels", ""))):  # Other labels only narrow it.
        return {"self-hosted"} | groups
    return {label for label in labels if not _HOSTED.fullmatch(label or "")} | groups if labels | groups else {None}


def _spelled_out(value: Value, known: Known) -> set[str | None]:
    found = (way for text in texts(value) for way in expand(text, known) if way != "")
    return {None if way is None else str(way).lower() for way in found}


def with_matrix(job: Keys, known: Known) -> Known:
    """A matrix of which any part is computed tells nothing."""
    strategy = job.get("strategy", "")
    matrix = keys(strategy).get("matrix") if isinstance(strategy, dict) else None
    if not isinstance(matrix, dict):
        return known
    axes = {axis: values for axis, values in keys(matrix).items() if axis != "exclude"}
    included = axes.pop("include", [])
    if not isinstance(included, list) or not all(isinstance(row, dict) for row in included):
        return known
    found: defaultdict[str, Values] = defaultdict(lambda: frozenset([""]))  # A combination may lack the key.
    rows: list[Value] = [*included]
    computed = [f"matrix.{axis}" for axis, values in axes.items() if not isinstance(values, list)]
    for axis, values in axes.items():
        rows += [{axis: value} for value in values] if isinstance(values, list) else []
        computed += [f"matrix.{axis}"] * any(isinstance(value, str) and "${{" in value for value in values)
    for row in rows:
        for name, possible in named("matrix", row, known):
            found[name] |= possible
    unsure = tuple(f"{name}." for name in computed)
    return {**known, **{name: values for name, values in found.items() if not f"{name}.".startswith(unsure)}}


def named(name: str, value: Value, known: Known) -> Iterator[tuple[str, Values]]:
    """The values that expressions find under a dotted name and below it."""
    if isinstance(value, str):
        empty = [""] * ("${{" in value)
        yield name, ANYTHING if _NOT_TEXT.fullmatch(value) else expand(value, known).union(empty)
        return
    yield name, ANYTHING
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from named(f"{name}.{key.lower()}", item, known)
