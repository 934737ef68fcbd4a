"""`autodev new` and `receive`, for writing a plugin."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from autodev.app.core.errors import SetupError

commands = typer.Typer()


@commands.command()
def new(name: Annotated[str, typer.Argument(help="The plugin's name, and its folder's, such as greeter.")]) -> None:
    """Write a working plugin, with its tests, into a new folder."""
    from autodev.app.framework.scaffold import write_plugin

    for file in write_plugin(name, Path.cwd()):
        print(file.relative_to(Path.cwd()))
    print(f"\nNext:\n  cd {name}\n  pip install -e '.[test]'\n  pytest", file=sys.stderr)


@commands.command()
def receive(
    event: Annotated[str, typer.Argument(help="Such as issues, issues.opened or SOURCE:NAME.")],
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="The payload as JSON; - for standard input.")],
    plugin: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME_FILE_OR_MODULE", help="Only this plugin. Repeatable. By default, all of yours."),
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Really write to GitHub, and pay for model calls.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Give plugins a saved payload, and show what they would write to GitHub."""
    import asyncio
    import tempfile

    from autodev.app.core.logs import Redactor, configure_logging
    from autodev.app.core.settings import ServiceSettings, read_environment
    from autodev.app.framework.loading import bundled, find, load_routers, usable
    from autodev.app.testing import rehearsal

    environ = read_environment()
    settings = ServiceSettings.load(environ)
    configure_logging("warning", Redactor(environ), plugins=settings.log_level)
    stored = rehearsal.read_event(event, file.read())
    only_theirs = {"AUTODEV_DISABLED_PLUGINS": ",".join([environ.get("AUTODEV_DISABLED_PLUGINS", ""), *bundled()])}
    routers = usable(find(plugin), environ) if plugin else load_routers((), environ | only_theirs)
    if not routers or bundled() & routers.keys():
        raise SetupError(
            "Install a plugin of your own, or name one with --plugin. For AutoDev's bot, try `autodev run`."
        )
    if live:
        place = stored.repository.name if stored.repository else "any repository that the plugins name"
        print(f"Live: this writes to {place} at {settings.github_url}, and pays for model calls.", file=sys.stderr)
    else:
        print("Rehearsal: GitHub and the model are stand-ins. --live uses the real ones.", file=sys.stderr)
    print("Storage is temporary. What a plugin sends by itself, such as e-mail, is really sent.", file=sys.stderr)
    run = rehearsal.perform if live else rehearsal.rehearse
    with tempfile.TemporaryDirectory() as folder:
        report = asyncio.run(run(stored, routers, environ, Path(folder)))
    lines = [f"{each['name']}: {_ending(each['error'], each['ignored'])}" for each in report.handlers]
    lines += [f"would {each['method']} {each['path']} {json.dumps(each['body'])}" for each in report.writes]
    print(json.dumps(asdict(report)) if as_json else "\n".join(lines or [f"No handler wants {stored.name}."]))
    raise typer.Exit(any(each["error"] for each in report.handlers))


def _ending(error: str | None, ignored: str | None) -> str:
    if error:
        return f"failed: {error}"
    return "done" if ignored is None else f"ignored: {ignored}".removesuffix(": ")
