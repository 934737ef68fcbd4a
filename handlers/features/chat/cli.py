"""`autodev briefing`. It imports what it needs when it runs, so that `--help` is quick."""

import typer

commands = typer.Typer()


@commands.command()
def briefing() -> None:
    """Print the daily briefing for the last day, on every repository. Nothing is sent."""
    import asyncio
    from datetime import datetime

    from autodev.app.cli.terminal import printable
    from autodev.app.core.scope import Scope
    from autodev.app.core.settings import read_environment
    from autodev.app.framework.service import Service
    from autodev.app.framework.settings import PluginSettings
    from autodev.app.service import attach_node
    from autodev.handlers.features.chat.briefing import compose

    async def written() -> str:
        async with attach_node(read_environment()) as service:
            now = datetime.now(service.settings_of(PluginSettings).time_zone)
            return service.redact((await compose(Service(service), Scope(), now)).text)

    print(printable(asyncio.run(written())))
