"""Evidence for a commit, and the repository's own formatter, linter and type checker."""

from autodev.agents.evidence import Baseline, verify
from autodev.agents.projects import affected
from autodev.agents.sandbox import Result, Sandbox
from autodev.agents.workspace import Checkout
from autodev.app.core.task import AuditEvent
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.environment import changed_dependencies, environment, project
from autodev.handlers.task import decisions
from autodev.handlers.task.config.projects import suites_of
from autodev.handlers.task.data import Proof
from autodev.handlers.views import reasons

OUTPUT_CHARS = 6000


async def prove(ctx: StepContext, base: str, head: str, *, fixing: bool = False, not_run: str = "") -> Proof:
    """With `not_run`, only the tests' text is compared. The task's checkout is left in any state."""
    data, runtime, mirror = ctx.data, ctx.runtime, ctx.destination.mirror
    prepared = await environment(ctx)
    changed = [path for file in (await mirror.diff(base, head)).files for path in file.paths]
    suites = suites_of(data.config, affected(await project(ctx), changed))
    not_run = not_run or reasons.tests_not_run(
        runtime.sandbox.executes, data.config.local_tests, prepared.problem, suites
    )
    stored = ctx.name(f"baseline-{base}-{data.setup.commit and data.setup.approved}")  # It holds for one environment.
    baseline = Baseline.model_validate_json(await ctx.storage.blob(stored) or b"{}")
    evidence = await verify(
        runtime.workspaces,
        ctx.task.id,
        mirror,
        prepared.sandbox,
        base=base,
        head=head,
        suites=[] if not_run else suites,
        timeout=runtime.settings.test_seconds,
        red=data.ci.first_failing_sha
        if data.ci.first_failing_sha and await mirror.has(data.ci.first_failing_sha)
        else None,
        baseline=baseline,
        progress=runtime.progress,
    )
    if not not_run:
        await ctx.storage.put_blob(stored, baseline.model_dump_json().encode())
        outcome = "failed" if evidence.broken or evidence.new_failing else "passed" if evidence.ran else "unfinished"
        ctx.events.append(AuditEvent(f"Ran the tests: {outcome}", details={"tests": outcome}))
    if not fixing:
        evidence = decisions.forgive_new_expectations(evidence, data.proof)
    uninstalled = bool(not_run and suites and runtime.sandbox.executes and data.config.local_tests)
    return Proof(evidence=evidence, suites=[suite.id for suite in suites], not_run=not_run, uninstalled=uninstalled)


async def prove_push(ctx: StepContext) -> Proof:
    """For a head that a person pushed. Their own change to the dependencies is not installed unasked."""
    data = ctx.data
    await ctx.destination.fetch(data.branch.base, data.branch.head, data.branch.default_branch_sha)
    changed, content = await changed_dependencies(ctx, data.branch.base, data.branch.head)
    installed = not changed or content == data.setup.approved
    data.setup.commit = data.branch.head if changed and installed else None
    return await prove(
        ctx, data.branch.base, data.branch.head, not_run="" if installed else reasons.DEPENDENCIES_PUSHED
    )


async def _commands(ctx: StepContext, checkout: Checkout, *, rewrites: bool) -> list[str]:
    if not (ctx.runtime.sandbox.executes and ctx.data.config.local_tests):
        return []
    files = [file.path for file in (await checkout.diff()).files if file.status != "deleted"]
    checks = [(package, check) for package in affected(await project(ctx), files) for check in package.checks]
    commands = [package.check_command(check, files) for package, check in checks if check.rewrites == rewrites]
    return list(dict.fromkeys(filter(None, commands)))


async def _sandbox(ctx: StepContext) -> Sandbox | None:
    prepared = await environment(ctx)
    return None if prepared.problem else prepared.sandbox


async def _run(ctx: StepContext, sandbox: Sandbox, checkout: Checkout, command: str) -> Result:
    ctx.runtime.progress(f"Running `{command}`")
    return await sandbox.run(checkout, command, timeout=ctx.runtime.settings.test_seconds, max_output=OUTPUT_CHARS)


async def format_change(ctx: StepContext, checkout: Checkout) -> bytes | None:
    """The patch after the formatters, if they changed it. One that strays far beyond the change is undone."""
    commands = await _commands(ctx, checkout, rewrites=True)
    if not commands or not (sandbox := await _sandbox(ctx)):
        return None
    original = patch = await checkout.patch()
    before = await checkout.diff()
    for command in commands:
        await _run(ctx, sandbox, checkout, command)
        if decisions.only_tidies(before, await checkout.diff()):
            patch = await checkout.patch()
        else:
            await checkout.restore(patch)
    return patch if patch != original else None


async def failed_checks(ctx: StepContext, checkout: Checkout, base: str) -> dict[str, str]:
    """The output of each check that the change makes fail. The task's checkout is left in any state."""
    commands = await _commands(ctx, checkout, rewrites=False)
    if not commands or not (sandbox := await _sandbox(ctx)):
        return {}
    results = {command: await _run(ctx, sandbox, checkout, command) for command in commands}
    failed = {command: result for command, result in results.items() if result.exit_code and not result.timed_out}
    ours = {}
    for command, result in failed.items():
        before = await _run(ctx, sandbox, await ctx.checkout(base), command)
        if before.exit_code == 0 or decisions.says_more(result.output, before.output):
            ours[command] = result.output
    return ours
