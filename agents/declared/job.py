"""Choose the job that runs a repository's tests on Linux. What is malformed counts as absent."""

import contextlib
import json
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from autodev.agents.declared import matrix, services
from autodev.agents.declared.context import UNKNOWN, Context
from autodev.agents.declared.steps import PROGRAMS, Budget, Run, enter, with_inputs
from autodev.agents.declared.workflows import PATH, Unreadable, Workflow, parse, texts
from autodev.agents.languages import language_of
from autodev.agents.languages.base.folder import Folder, Table, first_match, normalise, strings, table
from autodev.agents.languages.base.job import Command, Job
from autodev.agents.languages.base.targets import read_targets

_DEV_CONTAINERS = (".devcontainer/devcontainer.json", ".devcontainer.json")
_COPILOT = "copilot-setup-steps"
_MOST_WORKFLOWS, _LARGEST_WORKFLOW = 20, 100_000

# Words in the name of a file or a job.
_OTHER_PURPOSE = re.compile(
    r"release|publish|deploy|(?<![a-z])docs?(?![a-z])|documentation|lint|fuzz|bench|perf|codspeed|downstream|codeql"
    r"|nightly|wheel|docker|format|style|typecheck|mypy|typing"
)
_SPECIAL = re.compile(
    r"cov|(?<!continuous.)integration|e2e|browser|example|smoke|types|dist|pypy|sanitiz|valgrind|cross|compat|legacy|minimum|min-"
    r"|oldest|latest|experimental|future|upstream|bun\b|deno|wasm|cygwin|mingw|android|bazel|property|slow|ssl"
)
_PLAIN = re.compile(
    r"(?:[\W_]|tests?|testing|ci|build|unit|linux|ubuntu|main|run|checks?|suite|workflow|and|continuous|integration)*+"
)


class _Found(NamedTuple):
    run: Run
    names: tuple[str, str]  # Of its file and of itself.
    oddness: int  # Of its matrix entry, and of testing another repository.


async def read_job(root: Folder) -> Job:
    """The test job of the workflows, or else what the other files say."""
    budget = Budget()
    paths = sorted(filter(PATH.fullmatch, root.paths), key=lambda path: (_distance(_stem(path)), path))
    found = []
    for path in paths[:_MOST_WORKFLOWS]:
        workflow = await _workflow(root, path)
        if workflow and (_COPILOT in path or {"push", "pull_request", "merge_group"} & set(workflow.events)):
            found += [each async for each in _jobs(root, path, workflow, [Context()], budget)]
    candidates = [each for each in found if each.run.has_tests and all(_distance(name) < 9 for name in each.names)]
    if candidates:
        programs = _main_programs(root)
        chosen = min(candidates, key=lambda each: _rank(each, programs)).run
    else:
        prepared = (each.run for each in found if _COPILOT in each.names)
        chosen = await _without_workflow(next(prepared, Run(root, "", budget)))
    others = (command for each in found if each.run is not chosen for command in each.run.commands)
    return chosen.job()._replace(other_commands=tuple(dict.fromkeys(others)))


def _stem(path: str) -> str:
    return posixpath.basename(path).lower().rpartition(".")[0]


def _distance(name: str) -> int:
    """How unlike the name of a plain test job this is. From 9 on, it is no test job at all."""
    says_test = bool(re.search(r"(?<!la)test|(?<![a-z])ci(?![a-z])", name))
    if _OTHER_PURPOSE.search(name) or _COPILOT in name:
        return 2 if says_test else 9
    return 3 if _SPECIAL.search(name) else 0 if _PLAIN.fullmatch(name) else 1


def _rank(found: _Found, programs: set[str]) -> tuple[int, ...]:
    """The best job is for the repository's main language, is plain, and needs the fewest servers."""
    run, (file, job) = found.run, found.names
    is_foreign = bool(run.versions and programs and not programs & set(run.versions))
    distances = [_distance(file), _distance(job)]
    return is_foreign, found.oddness + sum(d for d in distances if d > 1), len(run.services), sum(distances)


def _main_programs(root: Folder) -> set[str]:
    by_suffix = Counter(path.rpartition(".")[2] for path in root.paths)
    known = (language_of(suffix).toolchains for suffix in sorted(by_suffix, key=lambda name: (-by_suffix[name], name)))
    return {toolchain.program for toolchain in next(filter(None, known), ())}


async def _workflow(root: Folder, path: str) -> Workflow | None:
    text = await root.text(path)
    with contextlib.suppress(Unreadable):
        return parse(text.encode()) if len(text) <= _LARGEST_WORKFLOW else None
    return None


async def _jobs(
    root: Folder, path: str, workflow: Workflow, outer: Sequence[Context], budget: Budget, depth: int = 0
) -> AsyncIterator[_Found]:
    """A workflow's Linux jobs, with those of the repository's own workflows that it calls."""
    for name, job in workflow.jobs.items():
        if not budget.spend(10):
            return
        contexts, oddness = _contexts(job, outer, budget)
        names = (_stem(path), name)
        if not contexts or not contexts[0].allows(job):
            continue
        if "uses" not in job:
            run = Run(root, path, budget)
            await _follow(run, workflow, job, contexts)
            yield _Found(run, names, oddness + 9 * _is_downstream(job))
        elif depth < 2 and (called := await _workflow(root, file := normalise(contexts[0].fill(job["uses"])))):
            inner = [with_inputs(context, called.events.get("workflow_call", {}), job) for context in contexts]
            async for found in _jobs(root, file, called, inner, budget, depth + 1):
                yield found._replace(names=(max(*names, key=_distance), found.names[1]))


def _contexts(job: Table, outer: Sequence[Context], budget: Budget) -> tuple[list[Context], int]:
    """One for each entry of the matrix that runs on Linux, with the ordinary one first, and that one's oddness."""
    given = table(job, "strategy").get("matrix")
    if not given:
        return [context for context in outer if _is_linux(job, context)], 0
    budget.spend(len(entries := matrix.entries(given)))
    entries = [entry for entry in entries if _is_linux(job, outer[0].having("matrix", entry))]
    if not entries:
        return [], 0
    base = outer[0] if isinstance(given, dict) else Context(outer[0], matrix=UNKNOWN)
    required = [e for e in entries if base.having("matrix", e).fill(job.get("continue-on-error")) != "true"]
    first = matrix.ordinary(required or entries)
    return [base.having("matrix", entry) for entry in (first, *required[:40])], matrix.oddness(first)


def _is_linux(job: Table, context: Context) -> bool:
    labels = context.fill(" ".join(texts(job.get("runs-on") or job.get("with", "")))[:500])
    return not re.search(r"windows|macos|-arm\b", labels.lower())


def _is_downstream(job: Table) -> bool:
    """Whether it begins by checking out another repository."""
    steps = job.get("steps")
    return isinstance(steps, list) and any("repository" in table(step, "with") for step in steps[:2])


async def _follow(run: Run, workflow: Workflow, job: Table, contexts: Sequence[Context]) -> None:
    context, containers = contexts[0], list(table(job, "services").items())[:10]
    for host, spec in containers:
        for port in strings(table(spec).get("ports"))[:5]:  # GitHub picks a free port, and here the usual one is free.
            context = context.having(f"job.services.{host.lower()}.ports", {port.partition("/")[0]: port.split("/")[0]})
    folder = ""
    for level in (workflow.shared, table(job, "container"), job):
        run.variables |= context.fill_all(level.get("env"))
        context = context.having("env", run.variables)
        folder = context.fill(table(level, "defaults", "run").get("working-directory")) or folder
    for host, spec in containers:
        image = context.fill(table(spec).get("image", spec))
        port = context.fill(" ".join(strings(table(spec).get("ports"))))
        if service := services.of_container(image, port, context.fill_all(table(spec).get("env"))):
            # From inside a container, a service is reached at its own port.
            run.services[host] = service._replace(port=0) if "container" in job else service
    await run.steps(job.get("steps"), [context, *contexts[1:]], Command("", run.source, enter("", folder)))


async def _without_workflow(run: Run) -> Run:
    """Add what the dev container says, and the `test` target of the Makefile or the justfile."""
    run.budget = Budget()
    if path := next(filter(run.root.has, _DEV_CONTAINERS), None):
        await _dev_container(run, path)
    for tool in ("make", "just"):
        if (targets := await read_targets(run.root, tool)) and "test" in targets.rules:
            await run.script(f"{tool} test", Command("", targets.file), {})
            run.source = run.source or targets.file
            break
    return run


async def _dev_container(run: Run, path: str) -> None:
    # The format allows comments, and a comma after the last item.
    text, string = await run.root.text(path), r'("(?:[^"\\]|\\.)*+"?)'
    for extra in (r"//[^\n]*+|/\*.*?(?:\*/|\Z)", r",(?=\s*+[\]}])"):
        text = re.sub(f"{string}|{extra}", r"\1", text, flags=re.DOTALL)
    try:
        settings = table(json.loads(text))
    except (ValueError, RecursionError):
        return
    run.source = run.source or path
    run.variables = Context().fill_all(settings.get("containerEnv")) | run.variables
    image, features = Context().fill(settings.get("image")), table(settings, "features")
    for name, program in PROGRAMS.items():
        # A tag may begin with the image's own version, as in `python:1-3.12-bookworm`.
        tags = [first_match(rf"\b{name}:(?:\d[\d.]*+-(?=\d)|dev-)?(.*)", image)]
        tags += [Context().fill(table(spec).get("version")) for key, spec in features.items() if f"/{name}:" in key]
        run.add_versions(program, tags)
    for key in ("onCreateCommand", "updateContentCommand", "postCreateCommand"):
        for command in table(settings, key).values() or [settings.get(key)]:
            script = command if isinstance(command, str) else shlex.join(strings(command))
            await run.script(Context().fill(script), Command("", path), {})
