"""`autodev env`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autodev.app.cli.terminal import printable
from autodev.app.core.errors import SetupError

if TYPE_CHECKING:
    from autodev.agents.projects import Project
    from autodev.agents.recipes import Recipe


def env(
    repo: Annotated[Path, typer.Option(metavar="DIR", help="A git repository. Its HEAD is read.")] = Path(),
    no_run: Annotated[bool, typer.Option("--no-run", help="Only print the recipe that would be tried first.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show how a repository's tests are set up and run, where each part comes from, and whether it works."""
    import asyncio

    from autodev.handlers.views import recipe as view

    project, recipe = asyncio.run(_find(repo, no_run))
    if as_json:
        print(json.dumps(_as_json(project, recipe), indent=2))
    else:
        print(printable("\n".join([*view.project_lines(project), *(view.trial_lines(recipe) if recipe else ())])))
    raise typer.Exit(1 if recipe and recipe.trial.has_problem else 0)


async def _find(repo: Path, no_run: bool) -> tuple["Project", "Recipe | None"]:
    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.repository import open_repository

    environ = read_environment() | ({"AUTODEV_SANDBOX": "none"} if no_run else {})
    async with open_repository(repo, ["HEAD"], environ) as local:
        if no_run:
            mirror, [commit] = local.mirror, local.commits
            return (await local.config().projects(await mirror.files(commit), mirror.reader(commit)))[0], None
        if not local.tester.sandbox.executes:
            raise SetupError("The sandbox mode is `none`, so nothing can be tried. --no-run prints the recipe.")
        recipe = await local.choose(local.config(), always=True)
        return recipe.project, recipe


def _as_json(project: "Project", recipe: "Recipe | None") -> dict[str, Any]:
    from autodev.handlers.views import recipe as view

    parts = [
        {"folder": package.folder, "kind": kind, "value": value, "source": source}
        for package in project.packages
        for kind, value, source in view.parts(package)
    ]
    trial = recipe and recipe.trial.model_dump(mode="json", exclude={"baseline"}) | {"cure": view.cure(recipe.trial)}
    used = recipe.environment.toolchains if recipe else ()
    toolchains = [{"name": each.name, "version": each.version, "fetched": each.is_fetched} for each in used]
    return {"recipe": parts, "toolchains": toolchains, "before_tests": project.before_tests, "trial": trial}
