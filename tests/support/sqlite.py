"""What a service does once in its life, done once for all the services that the tests start on SQLite."""

import asyncio
import concurrent.futures
import functools
import tempfile
from pathlib import Path

import sqlalchemy as sa

from autodev.app.store.opening import open_database


def share_compiled_statements():
    """SQLAlchemy keeps them by engine and dialect, and each service has its own of both."""
    compiled, dialects = {}, []

    @sa.event.listens_for(sa.Engine, "engine_connect")
    def share(connection):
        if connection.engine.url == sa.make_url("sqlite://"):
            dialects[:] = dialects or [connection.dialect]
            connection.dialect = dialects[0]
            connection.execution_options(compiled_cache=compiled)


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
