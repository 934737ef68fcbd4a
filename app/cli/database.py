"""`autodev db`: moving the database."""

from typing import Annotated

import typer

from autodev.app.core.errors import SetupError

commands = typer.Typer()
db = typer.Typer(help="Move the database.", no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(db, name="db")


@db.command()
def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A SQLite file, or a postgres:// URL.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="An empty PostgreSQL database, or a new SQLite file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print each table's number of rows as JSON.")] = False,
) -> None:
    """Copy a stopped installation, with its tasks in flight, and check every row of the copy."""
    import asyncio
    import json

    counts = asyncio.run(_copy(source, target))
    if as_json:
        print(json.dumps(counts))
    else:
        print(f"Copied and checked {sum(counts.values())} rows. Tasks: {counts['tasks']}.")
        print("Point AUTODEV_DATABASE_URL at the copy, and do not start the original again.")


async def _copy(source: str, target: str) -> dict[str, int]:
    import contextlib
    from pathlib import Path

    from autodev.app.core.settings import parse_location, read_environment
    from autodev.app.runtime.node import NodeSettings
    from autodev.app.store.copy import copy_database
    from autodev.app.store.opening import open_database
    from autodev.app.store.sqlite import sole_user

    origin, destination = (
        parse_location(given, name) if "://" in given else Path(given).expanduser().resolve()
        for given, name in ((source, "FROM"), (target, "TO"))
    )
    if origin == destination:
        raise SetupError("FROM and TO are the same database.")
    if isinstance(origin, Path) and not origin.is_file():
        raise SetupError("FROM is neither a file nor a URL. A SQLite installation has autodev.db in its data folder.")
    if "=" in target and "://" not in target:
        raise SetupError("Write TO as a URL: postgres://USER:PASSWORD@HOST/DATABASE.")
    async with contextlib.AsyncExitStack() as stack:
        original = await stack.enter_async_context(open_database(origin, attach=True))
        # Whatever a running service stored after the snapshot would be lost.
        if isinstance(origin, Path):
            stack.enter_context(sole_user(origin, "Stop it before you copy."))
        else:
            from autodev.app.store import cluster_queue

            if await original.read(cluster_queue.any_worker, NodeSettings.load(read_environment()).lease_seconds):
                raise SetupError("Workers are using FROM. Stop every node before you copy.")
        return await copy_database(original, await stack.enter_async_context(open_database(destination)))
