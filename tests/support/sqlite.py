"""Sparing the hundreds of services that the tests start on SQLite the costs that no test is about."""

import asyncio
import concurrent.futures
import functools
import tempfile
from pathlib import Path

from autodev.app.store import sqlite
from autodev.app.store.opening import open_database


def make_connections_cheap():
    """For this process. A service in a process of its own, such as one that a test kills, stays as it is."""
    compiled, dialects, adopt = {}, [], sqlite._ConnectionThread.__init__

    # A listener for SQLAlchemy's events would slow every statement down.
    def cheapen(thread, connection):
        # Statements are compiled once for each dialect object and cache.
        dialects[:] = dialects or [connection.dialect]
        connection.dialect = dialects[0]
        connection.execution_options(compiled_cache=compiled)
        # The tests never stop the machine, so the kernel's cache is as good as the disk.
        connection.connection.driver_connection.execute("PRAGMA synchronous = OFF").fetchall()
        adopt(thread, connection)

    sqlite._ConnectionThread.__init__ = cheapen


def query_without_threads(monkeypatch):
    """Each query still lets other tasks run first, and keeps its own connection and transaction."""

    async def run(connection, query):
        await asyncio.sleep(0)
        return connection._run(query)

    monkeypatch.setattr(sqlite._ConnectionThread, "run", run)
    monkeypatch.setattr(sqlite, "READERS", 1)  # No second one would be asked.


def place_empty_database(folder):
    """One that the real migrations have made."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if not (file := folder / "autodev.db").exists():
        file.write_bytes(_migrated())


@functools.cache
def _migrated():
    async def migrate(file):
        async with open_database(file):
            pass

    with tempfile.TemporaryDirectory() as folder, concurrent.futures.ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, migrate(file := Path(folder, "autodev.db"))).result()
        return file.read_bytes()
