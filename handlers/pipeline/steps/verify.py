"""Finds what is wrong with a change before it is pushed, with the guards, the repository's checks and its tests.

Each kind of fault goes back to the agent a limited number of times.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from autodev.agents.evidence import verify
from autodev.agents.guards import Rules, Violation, check_diff, check_path, counted_lines, normalise, side_effects
from autodev.agents.projects import affected
from autodev.agents.roles.reviewer import REVIEWER, reviewer_input
from autodev.agents.roles.reviewer import Verdict as ReviewVerdict
from autodev.agents.sandbox import CommandResult, Sandbox
from autodev.agents.workspace import Checkout
from autodev.app.core.task import AuditEvent
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.environment import changed_dependencies, environment, recipe, trusted_base
from autodev.handlers.pipeline.steps.baseline import load_baseline, save_baseline
from autodev.handlers.pipeline.steps.reproduce import with_softened_test
from autodev.handlers.task import decisions, foreign
from autodev.handlers.task.blame import says_more
from autodev.handlers.task.change import BotDiffStats, Cursor, Proof, Purpose
from autodev.handlers.task.noise import new_complaints, with_difference
from autodev.handlers.views import asking, objections, reasons
from autodev.handlers.views import evidence as evidence_view
from autodev.handlers.views import foreign as foreign_view
from autodev.handlers.views import recipe as recipe_view
from autodev.handlers.views.markdown import joined

# A step's review makes three rounds with the first.
MOST_OBJECTIONS = {"guards": 3, "size": 1, "files": 1, "checks": 4, "tests": 3, "weakened": 1, "proof": 1, "review": 2}
_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
OUTPUT_CHARS = 200_000  # The agent is shown far less, once the base's own complaints are taken out.


def _object(cursor: Cursor, checkout: Checkout, said: Mapping[str, str], preface: str = "") -> bool:
    """Give the agent these objections as one, less each kind of which it has had enough."""
    kinds = [kind for kind in said if cursor.objected.get(kind, 0) < MOST_OBJECTIONS[kind]]
    if cursor.needs_no_agent(checkout.conflicts) or not kinds:
        return False
    cursor.objected |= {kind: cursor.objected.get(kind, 0) + 1 for kind in kinds}
    cursor.objections.append(joined(preface, *(said[kind] for kind in kinds)))
    return True


async def find_objection(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> bool:
    """Check the change, and return whether it goes back to the agent. The checkout is left in any state."""
    unmeant = await _unmeant(cursor, checkout)  # Before the formatter, whose line ends are the repository's wish.
    written, formatted = await checkout.snapshot(), ""
    if patch := await format_change(ctx, checkout):
        await ctx.storage.put_blob(cursor.name, patch)
        formatted = objections.formatted((await checkout.diff(written)).text)
    if broken := await violations(ctx, cursor, checkout, ctx.rules):
        if await violations(ctx, cursor, checkout, ctx.widest_rules):
            return _object(cursor, checkout, {"guards": objections.violations(broken)}, formatted)
        if _object(cursor, checkout, {"size": objections.oversize(broken)}, formatted):
            return True
    if unmeant and _object(cursor, checkout, {"files": objections.unmeant(unmeant)}, formatted):
        return True
    trial = await checkout.commit_to("trial", cursor.parents, at=ctx.task.started_at)
    base = cursor.merge or ctx.data.branch.base
    not_run = await _settle_dependencies(ctx, trusted_base(ctx.data), trial)
    checks = [] if not_run else await _checks(ctx, checkout, rewrites=False)
    failed = {} if not_run else await failed_checks(ctx, checkout, base)
    cursor.proof = await prove(ctx, base, trial, fixing=cursor.purpose == Purpose.FIX, not_run=not_run)
    cursor.proof.failed_checks = list(failed)
    cursor.proof.checks = checks if checks and not (await environment(ctx)).problem else []
    said = {"checks": objections.checks(failed)} if failed else {}
    said |= {kind: objections.about(kind, cursor.proof) for kind in decisions.faults(ctx.data, cursor)}
    if "tests" in said:  # Until they pass, it is no news that they prove nothing.
        said.pop("proof", None)
    if _object(cursor, checkout, said, formatted):
        return True
    return cursor.step is not None and await _step_review_objects(ctx, cursor, checkout, trial)


async def _unmeant(cursor: Cursor, checkout: Checkout) -> list[str]:
    """Changes that the agent probably did not mean, and ignored files that it named but that are not there.

    An ignored file is stored only once it is named, so one that was written before an interruption is gone.
    """
    assert cursor.change
    diff = await checkout.diff()
    named = {normalise(amendment.path) for amendment in cursor.change.amendments}
    unchanged = sorted(named.difference(*(file.paths for file in diff.files)))
    return [*side_effects(diff), *[objections.absent(path) for path in unchanged if await checkout.ignores(path)]]


async def _settle_dependencies(ctx: StepContext, base: str, trial: str) -> str:
    """Decide whether changed dependencies are installed, which may need approval. Returns why not, if so."""
    setup = ctx.data.setup
    changed, content = await changed_dependencies(ctx, base, trial)
    setup.commit = None
    if not changed:
        return ""
    if setup.policy == "never":
        return reasons.SETUP_NOT_ALLOWED
    if setup.policy == "ask" and content != setup.approved:
        diff = await ctx.mirror.diff(base, trial)
        request = asking.warned(reasons.approve_dependencies(changed), diff)
        raise ctx.pause("dependencies", request, [content], shown=asking.in_full(diff, ctx.rules, changed))
    setup.commit, setup.approved = trial, content
    return ""


async def _step_review_objects(ctx: StepContext, cursor: Cursor, checkout: Checkout, trial: str) -> bool:
    data = ctx.data
    assert cursor.proof
    agent_input = reviewer_input(
        await describe_task(ctx),
        (await checkout.mirror.diff(cursor.start, trial)).text,
        plan=data.plan,
        step=cursor.step,
        tests=evidence_view.in_words(data, cursor.proof),
    )
    name = f"{cursor.name}-review-{trial[:12]}"
    review = await run_role(ctx, name, REVIEWER, agent_input, await ctx.checkout(trial))
    wanted = review.verdict == ReviewVerdict.REQUEST_CHANGES
    return wanted and _object(cursor, checkout, {"review": objections.review(review)})


async def own_share(ctx: StepContext, cursor: Cursor, *, merged: str) -> BotDiffStats:
    """What counts as AutoDev's once the cursor's merge or revert, if any, has been made at `merged`."""
    own = ctx.data.branch.bot_diff
    await ctx.destination.fetch(own.since)
    if cursor.purpose == Purpose.REVERT:  # A revert is as large as what it undoes; only what is done to it counts.
        return BotDiffStats(since=merged)
    if cursor.merge is None:
        return own
    if own.since == ctx.data.branch.base:  # Nobody else has pushed, so all that differs from the base is AutoDev's.
        return own.closed({}, since=cursor.merge)
    return own.closed(counted_lines(await ctx.mirror.diff(own.since, cursor.start), ctx.rules), since=merged)


async def violations(ctx: StepContext, cursor: Cursor, checkout: Checkout, rules: Rules) -> list[Violation]:
    """Apply the guards to all of AutoDev's own diff, which has neither the base's commits nor people's."""
    data = ctx.data
    assert data.plan
    own = await own_share(ctx, cursor, merged=checkout.origin)
    undone = data.plan.files if cursor.purpose == Purpose.REVERT else []
    conflicts = list(dict.fromkeys([*checkout.conflicts, *cursor.conflicts]))
    planned = [*data.plan.files, *(amendment.path for amendment in data.work.amendments), *conflicts]
    unresolved = [path for path in conflicts if _is_unresolved(checkout, path)]
    return [
        *(Violation("conflict", path, objections.unresolved(path)) for path in unresolved),
        *(Violation("update", path, foreign_view.undoes_update(path)) for path in await _undone_update(ctx, checkout)),
        *filter(None, (check_path(path, rules) for path in undone)),
        *check_diff(await checkout.diff(own.since), rules, planned=planned, earlier=own.earlier),
    ]


async def _undone_update(ctx: StepContext, checkout: Checkout) -> list[str]:
    """The files in which the change takes back some of the dependency update that it is to repair."""
    pull, mirror, base = ctx.data.foreign, ctx.mirror, ctx.data.branch.base
    if not (pull and pull.is_update and (commits := await mirror.log(pull.fork_point, base))):
        return []
    update, _ = commits[0]
    diffs = await mirror.diff(f"{update}^", update), await mirror.diff(pull.fork_point, base)
    return foreign.undone(*diffs, await checkout.diff(pull.fork_point))


def _is_unresolved(checkout: Checkout, path: str) -> bool:
    file = checkout.path / path
    return file.resolve() == file and file.is_file() and bool(_CONFLICT_MARKER.search(file.read_bytes()))


async def prove(ctx: StepContext, base: str, head: str, *, fixing: bool = False, not_run: str = "") -> Proof:
    """Run the tests on both commits, or with `not_run` only compare their text. It overwrites the checkout."""
    data, runtime, mirror = ctx.data, ctx.runtime, ctx.mirror
    used = await recipe(ctx)
    changed = [path for file in (await mirror.diff(base, head)).files for path in file.paths]
    suites, trial = used.suites(changed, await mirror.files(head)), used.trial
    not_run = not_run or reasons.tests_not_run(runtime.sandbox.executes, data.config.local_tests)
    if not not_run and (not suites or used.cannot_test(changed)):
        not_run = recipe_view.not_run(trial)
    baseline = await load_baseline(ctx, base, used)
    failing = data.ci.first_failing_sha
    evidence = await verify(
        runtime.workspaces,
        ctx.task.id,
        mirror,
        used.environment.sandbox,
        base=base,
        head=head,
        suites=[] if not_run else suites,
        timeout=runtime.settings.test_seconds,
        failing_sha=failing if failing and await mirror.has(failing) else None,
        baseline=baseline,
        progress=runtime.progress,
    )
    if not not_run:
        await save_baseline(ctx, base, used, baseline)
        outcome = "failed" if evidence.failing else "passed" if evidence.ran else "unfinished"
        ctx.events.append(AuditEvent(f"Ran the tests: {outcome}", details={"tests": outcome}))
    if not fixing:
        evidence = decisions.forgive_new_expectations(evidence, data.proof)
    evidence = await with_softened_test(ctx, evidence)
    if data.bug:
        evidence.failures = {test: with_difference(line, data.bug.failure) for test, line in evidence.failures.items()}
    uninstalled = bool(not_run and suites and ctx.runs_tests)
    ran = [replace(suite, only=()).id for suite in suites]
    return Proof(evidence=evidence, suites=ran, not_run=not_run, uninstalled=uninstalled)


async def prove_push(ctx: StepContext) -> Proof:
    """Make evidence for a head that a person pushed. Their change to the dependencies is not installed unasked."""
    setup, branch = ctx.data.setup, ctx.data.branch
    await ctx.destination.fetch(branch.base, branch.head, branch.default_branch_sha)
    changed, content = await changed_dependencies(ctx, branch.base, branch.head)
    installed = not changed or content == setup.approved
    setup.commit = branch.head if changed and installed else None
    return await prove(ctx, branch.base, branch.head, not_run="" if installed else reasons.DEPENDENCIES_PUSHED)


async def _checks(ctx: StepContext, checkout: Checkout, *, rewrites: bool) -> list[str]:
    """The repository's formatters, or else its linters and type checkers, for the changed files."""
    if not ctx.runs_tests:
        return []
    changed = [file.path for file in (await checkout.diff()).files if file.status != "deleted"]
    checks = [
        (package, check) for package in affected((await recipe(ctx)).project, changed) for check in package.checks
    ]
    commands = [package.check_command(check, changed) for package, check in checks if check.rewrites == rewrites]
    return list(dict.fromkeys(filter(None, commands)))


async def _run(ctx: StepContext, sandbox: Sandbox, checkout: Checkout, command: str) -> CommandResult:
    ctx.runtime.progress(f"Running `{command}`")
    seconds = ctx.runtime.settings.test_seconds
    return await sandbox.without_services().run(checkout, command, timeout=seconds, max_output=OUTPUT_CHARS)


async def format_change(ctx: StepContext, checkout: Checkout) -> bytes | None:
    """The patch after the formatters, if they changed it. One that strays far beyond the change is undone."""
    commands = await _checks(ctx, checkout, rewrites=True)
    if not commands or (prepared := await environment(ctx)).problem:
        return None
    original = patch = await checkout.patch()
    before = await checkout.diff()
    for command in commands:
        await _run(ctx, prepared.sandbox, checkout, command)
        if decisions.only_tidies(before, await checkout.diff()):
            patch = await checkout.patch()
        else:
            await checkout.restore(patch)
    return patch if patch != original else None


async def failed_checks(ctx: StepContext, checkout: Checkout, base: str) -> dict[str, str]:
    """The output of each check that the change makes fail. The task's checkout is left in any state."""
    commands = await _checks(ctx, checkout, rewrites=False)
    if not commands or (prepared := await environment(ctx)).problem:
        return {}
    results = {command: await _run(ctx, prepared.sandbox, checkout, command) for command in commands}
    failed = {command: result for command, result in results.items() if result.exit_code and not result.timed_out}
    ours = {}
    for command, result in failed.items():
        before = await _run(ctx, prepared.sandbox, await ctx.checkout(base), command)
        if before.exit_code == 0 or says_more(result.output, before.output):
            ours[command] = new_complaints(result.output, before.output) if before.exit_code else result.output
    return ours
