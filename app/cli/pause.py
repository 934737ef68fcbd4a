"""`autodev pause` and `autodev resume`: the kill switch."""

from typing import Annotated

import typer

from autodev.app.core.errors import SetupError

commands = typer.Typer()

Named = Annotated[str | None, typer.Argument(metavar="[OWNER/NAME]", help="One repository. By default, everything.")]


@commands.command()
def pause(repository: Named = None) -> None:
    """Hold all work, or one repository's: no model call, no write to GitHub. Webhooks are still stored."""
    _set(repository, paused=True)


@commands.command()
def resume(repository: Named = None) -> None:
    """Go on with what `pause` held."""
    _set(repository, paused=False)


def _set(name: str | None, *, paused: bool) -> None:
    import asyncio

    from autodev.app.core.settings import read_environment
    from autodev.app.service import attach_node
    from autodev.app.store import kill_switch

    async def change() -> dict[int, str]:
        async with attach_node(read_environment()) as node:
            database, now = node.database, node.clock.now()
            if paused:
                repository = None if name is None else await node.tasks.repository_named(name)
                if name is not None and repository is None:
                    raise SetupError(f"AutoDev is not installed on {name}. Write it as OWNER/NAME.")
                await database.write(kill_switch.pause, repository, now)
            else:
                ids = {known.lower(): key for key, known in (await database.read(kill_switch.paused)).items() if known}
                if name is not None and name.lower() not in ids:
                    raise SetupError(
                        f"{name} is not paused by name. `autodev resume` alone lifts a pause of everything."
                    )
                await database.write(
                    kill_switch.resume, kill_switch.EVERYTHING if name is None else ids[name.lower()], now
                )
            return await database.read(kill_switch.paused)

    held = asyncio.run(change())
    print("Paused: " + ", ".join(each or "everything" for each in held.values()) if held else "Nothing is paused.")
