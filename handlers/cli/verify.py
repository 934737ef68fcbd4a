"""`autodev verify`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autodev.app.cli.terminal import printable, say
from autodev.app.core.errors import SetupError

if TYPE_CHECKING:
    from autodev.agents.evidence import Evidence, Suite
    from autodev.agents.recipes import Recipe
    from autodev.handlers.cli.repository import LocalRepository

_HEADINGS = {
    "fixed": "Fixed (fail on the base, pass on the head)",
    "broken": "Broken (pass on the base, fail on the head)",
    "new_failing": "New, and failing on the head",
    "new": "New (need something that the base lacks)",
    "new_passing": "Passing without the change too",
    "already_failing": "Already failing",
    "flaky": "Flaky",
    "weakened": "Weakened",
    "changed": "Changed expectations",
}


def verify(
    base: Annotated[str, typer.Option(metavar="REF", help="The commit before the change.")],
    test_command: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="The command that runs the tests. If left out, all is found and set up."),
    ] = None,
    repo: Annotated[Path, typer.Option(metavar="DIR", help="The repository. It is only read.")] = Path(),
    head: Annotated[str, typer.Option(metavar="REF", help="The commit after the change.")] = "HEAD",
    setup: Annotated[bool, typer.Option("--setup", help="Install the base's dependencies first.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show which tests a change fixes, breaks or weakens."""
    import asyncio

    if test_command is not None and not test_command.strip():
        raise SetupError("--test-command is empty. Give the command that runs the tests, such as `pytest`.")
    evidence = asyncio.run(_gather(repo, base, head, test_command, setup))
    if not evidence.ok and evidence.excerpt:
        say(evidence.excerpt)
    print(evidence.model_dump_json(indent=2) if as_json else printable("\n".join(_describe(evidence))))
    raise typer.Exit(0 if evidence.ok else 1)


async def _gather(repo: Path, base: str, head: str, command: str | None, setup: bool) -> "Evidence":
    import tempfile

    from autodev.agents import evidence
    from autodev.agents.workspace import Workspaces
    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.repository import open_repository
    from autodev.handlers.task.settings import with_runner_mounted

    environ = with_runner_mounted(read_environment(), command)
    with tempfile.TemporaryDirectory(prefix="autodev-verify-") as folder:
        # What is set up is kept for the next call. Otherwise nothing is.
        cache = Path(folder) if command and not setup else None
        async with open_repository(repo, [base, head], environ, cache) as local:
            sandbox, suites, baseline = local.tester.sandbox, [evidence.Suite("", command or "")], evidence.Baseline()
            if not cache:
                recipe, suites = await _set_up(local, command)
                sandbox, baseline = recipe.environment.sandbox, recipe.trial.baseline
            return await evidence.verify(
                Workspaces(Path(folder)),
                "verify",
                local.mirror,
                sandbox,
                base=local.commits[0],
                head=local.commits[1],
                suites=suites,
                timeout=local.tester.settings.test_seconds,
                baseline=baseline,
                progress=say,
            )


async def _set_up(local: "LocalRepository", command: str | None) -> tuple["Recipe", list["Suite"]]:
    """The base's recipe, and its suites for the change. The head has no say in either."""
    from autodev.handlers.views.recipe import not_run

    mirror, (base, head) = local.mirror, local.commits
    config = await local.committed_config()
    config = config.model_copy(update={"test_command": command, "packages": {}}) if command else config
    recipe = await local.choose(config)
    changed = [path for file in (await mirror.diff(base, head)).files for path in file.paths]
    suites = recipe.suites(changed, await mirror.files(head))
    if not suites or recipe.cannot_test(changed):
        raise SetupError(f"{not_run(recipe.trial)}\n{recipe.trial.log.partition(chr(10))[2]}".strip())
    return recipe, suites


def _describe(evidence: "Evidence") -> Iterator[str]:
    from autodev.handlers.views.evidence import part_run

    yield f"{'Proven' if evidence.proven else 'Not proven'}: {evidence.base[:7]}..{evidence.head[:7]}"
    yield from evidence.not_run
    for name, heading in _HEADINGS.items():
        if entries := getattr(evidence, name):
            yield f"{heading}:"
            for entry in entries:
                yield f"  {entry}" if isinstance(entry, str) else f"  {entry.file}:{entry.line}: {entry.description}"
            if more := evidence.totals[name] - len(entries):
                yield f"  and {more} more"
    if evidence.per_test and evidence.ran:
        yield f"Existing tests that pass on both: {evidence.still_passing}"
    elif evidence.ran:
        yield "The command gave no results for single tests, so its exit status was used."
    if evidence.only:
        yield part_run(evidence, str)
    if evidence.tests_intact:
        yield "No test was removed, skipped or loosened."
