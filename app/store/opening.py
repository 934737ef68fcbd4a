"""Opening the database with the right back end."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from autodev.app.core.errors import SetupError
from autodev.app.store import migrate
from autodev.app.store.database import Backend, Database
from autodev.app.store.sqlite import open_sqlite


@contextlib.asynccontextmanager
async def open_database(location: Path | str, *, attach: bool = False) -> AsyncIterator[Database]:
    """Open a database, creating or upgrading it. With `attach`, leave it as it is: a service may be using it."""
    opened: contextlib.AbstractAsyncContextManager[Backend]
    if isinstance(location, Path):
        opened = open_sqlite(location, attach=attach)
    else:
        try:
            from autodev.app.store.postgres import open_postgres
        except ImportError as error:
            raise SetupError("PostgreSQL needs an extra: pip install 'autodev-bot[postgres]'") from error

        opened = open_postgres(location)
    async with opened as backend:
        database = Database(backend)
        try:
            await migrate.prepare(
                database, str(location) if isinstance(location, Path) else "PostgreSQL", attach=attach
            )
            yield database
        finally:
            await database.flush()
