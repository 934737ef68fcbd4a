"""`autodev gc`, `backup`, `restore` and `db copy`."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autodev.app.core.errors import SetupError

if TYPE_CHECKING:
    from autodev.app.ops.housekeeping.backups import Installed

commands = typer.Typer()
db = typer.Typer(help="Move the database.", no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(db, name="db")

BY_DEFAULT = "By default, AUTODEV_BACKUP_TO, or else `backups` in the data folder."
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@commands.command()
def gc(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go and why, and delete nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete what has outlived its retention, and make room on this machine's disk. `serve` does so by itself."""
    import asyncio

    from autodev.app.core.settings import read_environment
    from autodev.app.ops.housekeeping import disk, retention
    from autodev.app.ops.housekeeping.settings import HousekeepingSettings
    from autodev.app.service import attach_node

    async def collect() -> tuple[disk.Sweep, list[retention.Expired], str]:
        async with attach_node(read_environment()) as node:
            swept = await disk.sweep(node, dry_run=dry_run)  # First, since even deleting rows takes room.
            rows = await retention.expire(node, dry_run=dry_run)
            return swept, rows, swept.shortage(node.settings_of(HousekeepingSettings))

    swept, rows, shortage = asyncio.run(collect())
    if as_json:
        print(json.dumps({"dry_run": dry_run, "rows": [asdict(row) for row in rows], **asdict(swept)}))
        return
    verb = "Would delete" if dry_run else "Deleted"
    lines = [f"{verb} {entry.path} ({_size(entry.bytes)}): {entry.why}." for entry in swept.removed]
    lines += [f"{verb} {row.what} ({row.count:,}): {row.why}." for row in rows]
    lines += [f"Keeping {entry.path} ({_size(entry.bytes)}): {entry.why}." for entry in swept.kept]
    print("\n".join(lines) or "Nothing is due to go.")
    print(f"That leaves {_size(swept.used)} in the data folder, and {_size(swept.free)} free.")
    if shortage:
        print(f"Nothing more can go now, although {shortage}.")


@commands.command()
def backup(
    to: Annotated[str | None, typer.Argument(metavar="[FOLDER | s3://BUCKET/PREFIX]", help=BY_DEFAULT)] = None,
    only_list: Annotated[bool, typer.Option("--list", help="List the backups there, and take none.")] = False,
    as_json: AsJson = False,
) -> None:
    """Back the database up, also while serving. A backup holds private code, and none of AutoDev's credentials."""
    import asyncio

    from autodev.app.core.settings import ServiceSettings, read_environment
    from autodev.app.ops.housekeeping import backups
    from autodev.app.ops.housekeeping.backup_stores import default_place, open_store
    from autodev.app.ops.housekeeping.settings import HousekeepingSettings

    environ = read_environment()
    settings, housekeeping = ServiceSettings.load(environ), HousekeepingSettings.load(environ)
    store = open_store(to or default_place(settings, housekeeping), housekeeping)
    if only_list:
        found = [store.address(name) for name in asyncio.run(backups.listed(store))]
        print(json.dumps(found) if as_json else "\n".join(found) or "There is no backup there.")
        return
    address, manifest = asyncio.run(backups.back_up(settings, store, time.time()))
    print(f"Stored and verified. Tasks in it: {manifest.tasks:,}.", file=sys.stderr)
    print(json.dumps({"address": address, **manifest.model_dump()}) if as_json else address)


@commands.command()
def restore(
    source: Annotated[
        str | None,
        typer.Argument(metavar="[BACKUP]", help=f"A backup, or a folder or S3 prefix for its newest. {BY_DEFAULT}"),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Verify the backup, and restore nothing.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Restore over the present database, and keep a copy of it for 30 days.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Bring the database back from a backup, paused until `autodev resume`. Stop the old service first."""
    import asyncio

    from autodev.app.core.settings import ServiceSettings, read_environment
    from autodev.app.ops.housekeeping import backups
    from autodev.app.ops.housekeeping.settings import HousekeepingSettings

    environ = read_environment()
    settings, housekeeping = ServiceSettings.load(environ), HousekeepingSettings.load(environ)
    restoring = backups.restore(settings, housekeeping, source, time.time(), check=check, replace=replace)
    address, manifest, installed = asyncio.run(restoring)
    if as_json:
        state = {"paused": True, "missing": _missing(installed), **asdict(installed)} if installed else {}
        print(json.dumps({"address": address, "restored": not check, **manifest.model_dump(), **state}, default=str))
        return
    print(f"{'Verified' if check else 'Restored'} {address}, of {manifest.taken_at}. Tasks in it: {manifest.tasks:,}.")
    if installed:
        print("\n".join(_restore_report(installed)))


def _restore_report(installed: "Installed") -> Iterator[str]:
    carried = installed.carried
    if installed.set_aside:
        yield f"The database that it replaced is in {installed.set_aside}, for 30 days."
    if carried.whole or carried.usd or carried.paused:
        yield "Carried over from the old database:"
        yield f"- spending since the backup: ${carried.usd:,.2f}"
        yield f"- pauses: {', '.join(carried.paused) or 'none'}"
        yield f"- cancelled tasks: {', '.join(carried.cancelled) or 'none'}"
    yield "Missing, from the time since the backup:"
    yield from (f"- {line}" for line in _missing(installed))
    yield "Everything is paused. Start `autodev serve` now: it reads the missed webhooks while GitHub still has them."
    yield "Look over the tasks, then run `autodev resume`."


def _missing(installed: "Installed") -> list[str]:
    unknown = [
        "spending: the caps allow that amount again. Your model provider's usage page has it",
        "pauses, and cancellations that were not made on GitHub: repeat them before you resume",
    ]
    return [
        *([] if installed.carried.whole else unknown),
        "transcripts, and plans, reviews and changes that were not pushed: they are paid for again",
        "jobs, approvals, answers and budgets that came from the dashboard, the API or chat",
        "what plugins stored, and the record of chat messages and e-mail, which may be sent again",
        "labels and commands from over three days ago, which GitHub's log no longer has",
    ]


def _size(count: int) -> str:
    return f"{count / 10**9:.1f} GB" if count >= 10**9 else f"{count / 10**6:.1f} MB"


@db.command()
def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A SQLite file, or a postgres:// URL.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="An empty PostgreSQL database, or a new SQLite file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print each table's number of rows as JSON.")] = False,
) -> None:
    """Copy a stopped installation, with its tasks in flight, and check every row of the copy."""
    import asyncio

    counts = asyncio.run(_copy(source, target))
    if as_json:
        print(json.dumps(counts))
    else:
        print(f"Copied and checked {sum(counts.values())} rows. Tasks: {counts['tasks']}.")
        print("Point AUTODEV_DATABASE_URL at the copy, and do not start the original again.")


async def _copy(source: str, target: str) -> dict[str, int]:
    from autodev.app.core.settings import ServiceSettings, parse_location, read_environment
    from autodev.app.store.copy import copy_database
    from autodev.app.store.opening import open_database, require_no_worker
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
            settings = ServiceSettings.load(read_environment())
            await require_no_worker(original, settings, "Stop every node before you copy.")
        return await copy_database(original, await stack.enter_async_context(open_database(destination)))
