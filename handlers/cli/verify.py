"""`autodev verify`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autodev.app.cli.terminal import printable, say
from autodev.app.core.errors import SetupError

if TYPE_CHECKING:
    from autodev.agents.evidence import Evidence, Suite
    from autodev.agents.recipes import Recipe
    from autodev.agents.sandbox import Sandbox
    from autodev.handlers.cli.comparison import Comparison
    from autodev.handlers.cli.repository import LocalRepository


class NoRecipe(SetupError):
    """No way was found to run the tests."""

    def __init__(self, cause: str, log: str) -> None:
        super().__init__(f"{cause}\n{log}".strip())
        self.cause, self.log = cause, log


def verify(
    base: Annotated[
        str | None,
        typer.Option(metavar="REF", help="What the change forked from. If left out, the default branch."),
    ] = None,
    test_command: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="The command that runs the tests. If left out, all is found and set up."),
    ] = None,
    repo: Annotated[Path, typer.Option(metavar="DIR", help="The repository. It is only read.")] = Path(),
    head: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The commit after the change. If left out, HEAD and all uncommitted work."),
    ] = None,
    setup: Annotated[bool, typer.Option("--setup", help="Install the base's dependencies first.")] = False,
    setup_head: Annotated[
        bool, typer.Option("--setup-head", help="If the change alters the dependencies, install its own.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show which tests a change fixes, breaks or weakens."""
    import asyncio
    import json

    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.comparison import find_comparison
    from autodev.handlers.views.verdict import in_words

    if test_command is not None and not test_command.strip():
        raise SetupError("--test-command is empty. Give the command that runs the tests, such as `pytest`.")
    compared = asyncio.run(find_comparison(repo, base, head))
    uncommitted = bool(compared.uncommitted)
    say(f"Comparing {compared.base[:7]} with {compared.head[:7]}{' and the uncommitted work' if uncommitted else ''}")
    environ, setup = read_environment(), setup or setup_head
    evidence = asyncio.run(gather(repo, compared, test_command, environ, setup=setup, head_may_install=setup_head))
    if not evidence.ok and evidence.excerpt:
        say(evidence.excerpt)
    if as_json:
        print(json.dumps(evidence.model_dump(mode="json") | {"uncommitted": uncommitted}, indent=2))
    else:
        print(printable(in_words(evidence)))
    raise typer.Exit(0 if evidence.ok else 1)


async def gather(
    repo: Path,
    compared: "Comparison",
    command: str | None,
    environ: Mapping[str, str],
    *,
    setup: bool,
    sandbox: "Sandbox | None" = None,
    head_may_install: bool = False,
) -> "Evidence":
    """Run the tests of a local repository on both sides of a change.

    With `head_may_install`, a head that changes the dependencies is set up in place of the base.
    """
    import tempfile

    from autodev.agents import evidence
    from autodev.agents.workspace import Workspaces
    from autodev.handlers.cli.repository import open_repository
    from autodev.handlers.task.settings import with_runner_mounted

    base, head = compared.base, compared.head
    with tempfile.TemporaryDirectory(prefix="autodev-verify-") as folder:
        # What is set up is kept for the next call. Otherwise nothing is.
        cache = Path(folder) if command and not setup else None
        workspaces = Workspaces(Path(folder))
        environ = with_runner_mounted(environ, command)
        async with open_repository(repo, [base, head], environ, cache, sandbox) as local:
            if compared.uncommitted:
                checkout = await workspaces.checkout("verify", local.mirror, head, patch=compared.uncommitted)
                head = await checkout.commit_to("Uncommitted work", [head])
            sandbox, suites, baseline = local.tester.sandbox, [evidence.Suite("", command or "")], evidence.Baseline()
            if not cache:
                recipe, suites = await set_up(local, head, command, head_may_install)
                sandbox, baseline = recipe.environment.sandbox, recipe.trial.baseline
            return await evidence.verify(
                workspaces,
                "verify",
                local.mirror,
                sandbox,
                base=base,
                head=head,
                suites=suites,
                timeout=local.tester.settings.test_seconds,
                baseline=baseline,
                progress=say,
            )


async def set_up(
    local: "LocalRepository", head: str, command: str | None, head_may_install: bool
) -> tuple["Recipe", list["Suite"]]:
    """The recipe, and its suites for the change. The configuration is always the base's."""
    from autodev.agents.projects import setup_inputs
    from autodev.handlers.views.recipe import not_run

    mirror, base = local.mirror, local.commits[0]
    config = await local.committed_config()
    config = config.model_copy(update={"test_command": command, "packages": {}}) if command else config
    changed = [path for file in (await mirror.diff(base, head)).files for path in file.paths]
    projects = await config.projects(await mirror.files(base), mirror.reader(base))
    needs_its_own = any(setup_inputs(project, changed) for project in projects)
    if needs_its_own and not head_may_install:
        say("The change may alter the dependencies, and the base's are used. If you trust it, add --setup-head.")
    recipe = await local.tester.choose(mirror, head if needs_its_own and head_may_install else base, config)
    suites = recipe.suites(changed, await mirror.files(head))
    if not suites or recipe.cannot_test(changed):
        raise NoRecipe(not_run(recipe.trial), recipe.trial.log.partition("\n")[2])
    return recipe, suites
