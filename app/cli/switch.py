"""The kill switch."""

from typing import TYPE_CHECKING, Annotated

import typer

from autodev.app.core.errors import SetupError

if TYPE_CHECKING:
    from autodev.app.runtime.node import Node

commands = typer.Typer()

Named = Annotated[str | None, typer.Argument(metavar="[OWNER/NAME]", help="One repository. By default, everything.")]


@commands.command()
def pause(repository: Named = None) -> None:
    """Hold all work, or one repository's: no model call, no write to GitHub. Webhooks are still stored."""
    _flip(repository, on=False)


@commands.command()
def resume(repository: Named = None) -> None:
    """Go on with what `pause` held."""
    _flip(repository, on=True)


def _flip(repository: str | None, *, on: bool) -> None:
    import asyncio

    from autodev.app.core.settings import read_environment
    from autodev.app.service import open_guest
    from autodev.app.store import switch

    async def flip() -> None:
        async with open_guest(read_environment()) as service:
            await (_resume if on else _pause)(service, repository)
            held = await service.database.read(switch.paused)
        print("Paused: " + ", ".join(name or "everything" for name in held.values()) if held else "Nothing is paused.")

    asyncio.run(flip())


async def _pause(service: "Node", name: str | None) -> None:
    from autodev.app.store import switch

    repository = await service.tasks.repository_named(name) if name is not None else None
    if name is not None and repository is None:
        raise SetupError(f"AutoDev is not installed on {name}. Write it as OWNER/NAME.")
    await service.database.write(switch.pause, repository, service.clock.now())


async def _resume(service: "Node", name: str | None) -> None:
    from autodev.app.store import switch

    held = {known.lower(): key for key, known in (await service.database.read(switch.paused)).items()}
    if name is not None and not (name and name.lower() in held):
        raise SetupError(f"{name} is not paused by name. `autodev resume` alone lifts a pause of everything.")
    await service.database.write(switch.resume, held.get((name or "").lower(), switch.EVERYTHING), service.clock.now())
