"""Finding the database from the settings, and opening it with the right back end."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.store import migrate
from autodev.app.store.database import Backend, Database
from autodev.app.store.sqlite import open_sqlite


def parse_location(url: str, name: str = "AUTODEV_DATABASE_URL") -> Path | str:
    """A SQLite file, or a URL for libpq."""
    scheme, _, rest = url.partition("://")
    family = scheme.lower().partition("+")[0]
    if family in ("postgres", "postgresql") and rest:
        return f"postgresql://{rest}"
    if family == "sqlite" and rest.startswith("/") and rest not in ("/", "/:memory:"):
        return Path(rest[1:])
    raise SetupError(
        f"{name} must name a SQLite file or a PostgreSQL database, as in sqlite:////var/lib/autodev/autodev.db "
        "or postgres://USER:PASSWORD@HOST/DATABASE."
    )


def database_location(settings: ServiceSettings) -> Path | str:
    if not settings.database_url:
        return settings.data_dir.expanduser() / "autodev.db"
    return parse_location(settings.database_url)


def database_file(settings: ServiceSettings) -> Path | None:
    """None for PostgreSQL."""
    location = database_location(settings)
    return location if isinstance(location, Path) else None


@contextlib.asynccontextmanager
async def open_database(location: Path | str, *, guest: bool = False) -> AsyncIterator[Database]:
    """Open and upgrade a database. A `guest` works beside a running service, so it neither creates nor upgrades."""
    opened: contextlib.AbstractAsyncContextManager[Backend]
    if isinstance(location, Path):
        opened = open_sqlite(location, guest=guest)
    else:
        try:
            from autodev.app.store.postgres import open_postgres
        except ImportError as error:
            raise SetupError("PostgreSQL needs an extra: pip install 'autodev-bot[postgres]'") from error

        opened = open_postgres(location)
    async with opened as backend:
        database = Database(backend)
        try:
            await migrate.prepare(database, str(location) if isinstance(location, Path) else "PostgreSQL", guest=guest)
            yield database
        finally:
            await database.flush()
