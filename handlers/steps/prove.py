"""Evidence for a commit, and the repository's own formatter, linter and type checker."""

from autodev.agents.evidence import Baseline, verify
from autodev.agents.projects import affected
from autodev.agents.sandbox import Result, Sandbox
from autodev.agents.workspace import Checkout
from autodev.app.tasks.task import AuditEvent
from autodev.handlers import decisions
from autodev.handlers.config.projects import suites_of
from autodev.handlers.steps.environment import changed_dependencies, environment, project
from autodev.handlers.steps.run import Run
from autodev.handlers.views import reasons
from autodev.handlers.work import Proof

OUTPUT_CHARS = 6000


async def prove(run: Run, base: str, head: str, *, fixing: bool = False, not_run: str = "") -> Proof:
    """With `not_run`, only the tests' text is compared. The task's checkout is left in any state."""
    work, shop, mirror = run.work, run.shop, run.destination.mirror
    prepared = await environment(run)
    changed = [path for file in (await mirror.diff(base, head)).files for path in file.paths]
    suites = suites_of(work.config, affected(await project(run), changed))
    not_run = not_run or reasons.tests_not_run(shop.sandbox.executes, work.config.local_tests, prepared.problem, suites)
    stored = run.name(f"baseline-{base}-{work.setup.commit and work.setup.approved}")  # It holds for one environment.
    baseline = Baseline.model_validate_json(await run.storage.blob(stored) or b"{}")
    evidence = await verify(
        shop.workspaces,
        run.task.id,
        mirror,
        prepared.sandbox,
        base=base,
        head=head,
        suites=[] if not_run else suites,
        timeout=shop.settings.test_seconds,
        red=work.red if work.red and await mirror.has(work.red) else None,
        baseline=baseline,
        progress=shop.progress,
    )
    if not not_run:
        await run.storage.put_blob(stored, baseline.model_dump_json().encode())
        outcome = "failed" if evidence.broken or evidence.new_failing else "passed" if evidence.ran else "unfinished"
        run.events.append(AuditEvent(f"Ran the tests: {outcome}", details={"tests": outcome}))
    if not fixing:
        evidence = decisions.forgive_new_expectations(evidence, work.proof)
    return Proof(evidence=evidence, suites=[suite.id for suite in suites], not_run=not_run)


async def prove_push(run: Run) -> Proof:
    """For a head that a person pushed. Their own change to the dependencies is not installed unasked."""
    work = run.work
    await run.destination.fetch(work.base, work.head, work.trusted)
    changed, content = await changed_dependencies(run, work.base, work.head)
    installed = not changed or content == work.setup.approved
    work.setup.commit = work.head if changed and installed else None
    return await prove(run, work.base, work.head, not_run="" if installed else reasons.DEPENDENCIES_PUSHED)


async def _commands(run: Run, checkout: Checkout, *, rewrites: bool) -> list[str]:
    if not (run.shop.sandbox.executes and run.work.config.local_tests):
        return []
    files = [file.path for file in (await checkout.diff()).files if file.status != "deleted"]
    checks = [(package, check) for package in affected(await project(run), files) for check in package.checks]
    commands = [package.check_command(check, files) for package, check in checks if check.rewrites == rewrites]
    return list(dict.fromkeys(filter(None, commands)))


async def _sandbox(run: Run) -> Sandbox | None:
    prepared = await environment(run)
    return None if prepared.problem else prepared.sandbox


async def _run(run: Run, sandbox: Sandbox, checkout: Checkout, command: str) -> Result:
    run.shop.progress(f"Running `{command}`")
    return await sandbox.run(checkout, command, timeout=run.shop.settings.test_seconds, max_output=OUTPUT_CHARS)


async def format_change(run: Run, checkout: Checkout) -> bytes | None:
    """The patch after the formatters, if they changed it. One that strays far beyond the change is undone."""
    commands = await _commands(run, checkout, rewrites=True)
    if not commands or not (sandbox := await _sandbox(run)):
        return None
    original = patch = await checkout.patch()
    before = await checkout.diff()
    for command in commands:
        await _run(run, sandbox, checkout, command)
        if decisions.only_tidies(before, await checkout.diff()):
            patch = await checkout.patch()
        else:
            await checkout.restore(patch)
    return patch if patch != original else None


async def failed_checks(run: Run, checkout: Checkout, base: str) -> dict[str, str]:
    """The output of each check that the change makes fail. The task's checkout is left in any state."""
    commands = await _commands(run, checkout, rewrites=False)
    if not commands or not (sandbox := await _sandbox(run)):
        return {}
    results = {command: await _run(run, sandbox, checkout, command) for command in commands}
    failed = {command: result for command, result in results.items() if result.exit_code and not result.timed_out}
    ours = {}
    for command, result in failed.items():
        before = await _run(run, sandbox, await run.checkout(base), command)
        if before.exit_code == 0 or decisions.says_more(result.output, before.output):
            ours[command] = result.output
    return ours
