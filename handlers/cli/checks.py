"""`autodev check-config`, `autodev check-sandbox` and `autodev doctor`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from autodev.app.cli.terminal import printable
from autodev.app.core.errors import SetupError


def check_config(
    file: Annotated[Path, typer.Argument(help="The file to check.")] = Path(".github/autodev.yml"),
    org_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The organisation's file, to overlay.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    schema: Annotated[bool, typer.Option("--schema", help="Print the file's JSON Schema instead.")] = False,
) -> None:
    """Check an autodev.yml, and print the settings that it results in under this machine's limits."""
    import yaml

    from autodev.app.core.settings import read_environment
    from autodev.handlers.bot import router
    from autodev.handlers.cli.local import read_config_files
    from autodev.handlers.task.config.model import ConfigKeys, file_model
    from autodev.handlers.task.settings import BotSettings

    if schema:
        return print(json.dumps(file_model(router.supplied(ConfigKeys)).model_json_schema(), indent=2))
    values = read_config_files([org_file, file], BotSettings.load(read_environment())).model_dump(mode="json")
    if as_json:
        return print(json.dumps(values, indent=2))
    return print(yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None), end="")


def check_sandbox() -> None:
    """Check that the sandbox starts on this machine, and print the cure if it does not."""
    import asyncio

    from autodev.agents.sandbox import SandboxUnavailable
    from autodev.app.core.settings import ServiceSettings, read_environment
    from autodev.handlers.pipeline.agent_runtime import start_sandbox
    from autodev.handlers.task.settings import BotSettings

    environ = read_environment()
    try:
        sandbox = asyncio.run(start_sandbox(BotSettings.load(environ), ServiceSettings.load(environ)))
    except SandboxUnavailable as error:
        raise SetupError(str(error)) from error
    print("The sandbox starts." if sandbox.executes else "The sandbox mode is `none`, so no command is run.")


def doctor(
    owner: Annotated[str | None, typer.Argument(help="With --org: only this owner's repositories.")] = None,
    org: Annotated[bool, typer.Option("--org", help="Report on each repository instead. No model is called.")] = False,
    no_run: Annotated[bool, typer.Option("--no-run", help="With --org: do not set up and try their tests.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check credentials, permissions, webhooks, the model, the sandbox and the disk, and give each fault's cure."""
    import asyncio

    from autodev.app.core.logs import Redactor
    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.doctor.repositories import check_repositories
    from autodev.handlers.cli.doctor.service import check_service

    environ = read_environment()
    findings = asyncio.run(
        check_repositories(environ, owner, run=not no_run) if org or owner else check_service(environ)
    )
    if as_json:
        report = json.dumps([vars(finding) for finding in findings], indent=2)
    else:
        report = "\n".join(finding.as_text() for finding in findings)
    print(printable(Redactor(environ)(report)))
    raise typer.Exit(1 if any(finding.cure for finding in findings) else 0)
