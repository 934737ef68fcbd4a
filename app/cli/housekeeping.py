"""`autodev gc`, `backup` and `restore`."""

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from autodev.app.ops.housekeeping.snapshots import Installed

commands = typer.Typer()

BY_DEFAULT = "By default, AUTODEV_BACKUP_TO, or else `backups` in the data folder."
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@commands.command()
def gc(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go and why, and delete nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete what has outlived its retention, and make room on this machine's disk. `serve` does so by itself."""
    import asyncio
    from dataclasses import asdict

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
    import time

    from autodev.app.core.settings import ServiceSettings, read_environment
    from autodev.app.ops.housekeeping import backups
    from autodev.app.ops.housekeeping.backup_stores import default_place, open_store
    from autodev.app.ops.housekeeping.settings import HousekeepingSettings

    environ = read_environment()
    settings, housekeeping = ServiceSettings.load(environ), HousekeepingSettings.load(environ)
    store = open_store(to or default_place(settings, housekeeping), housekeeping)
    with _failing():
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
    import time
    from dataclasses import asdict

    from autodev.app.core.settings import ServiceSettings, read_environment
    from autodev.app.ops.housekeeping import backups
    from autodev.app.ops.housekeeping.settings import HousekeepingSettings

    environ = read_environment()
    with _failing():
        restoring = backups.restore(
            ServiceSettings.load(environ),
            HousekeepingSettings.load(environ),
            source,
            time.time(),
            check=check,
            replace=replace,
        )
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


@contextlib.contextmanager
def _failing() -> Iterator[None]:
    from autodev.app.ops.housekeeping.archive import BackupFailed

    try:
        yield
    except BackupFailed as error:
        print(f"autodev: {error}", file=sys.stderr)
        raise typer.Exit(1) from None


def _size(count: int) -> str:
    return f"{count / 10**9:.1f} GB" if count >= 10**9 else f"{count / 10**6:.1f} MB"
