"""How the configuration bears on what is found in a repository's project files."""

from collections.abc import Awaitable, Callable, Iterable

from autodev.agents.evidence import Suite
from autodev.agents.languages.base.package import Package
from autodev.agents.projects import Overrides, Project, describe
from autodev.handlers.task.config.model import Config


async def describe_project(
    config: Config, paths: Iterable[str], read: Callable[[str], Awaitable[bytes | None]]
) -> Project:
    configured = {folder: Overrides(**package.model_dump()) for folder, package in config.packages.items()}
    root = Overrides(setup=config.setup, test_command=config.test_command, checks=config.checks)
    return await describe(paths, read, {"": root} | configured)


def suites_of(config: Config, packages: Iterable[Package]) -> list[Suite]:
    """The tests to run. A repository's `test_command` replaces its packages' own, unless they are configured."""
    if config.test_command and not config.packages:
        return [Suite("", config.test_command)]
    return [Suite(package.folder, package.test_command) for package in packages if package.test_command]
