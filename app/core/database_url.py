"""Where the settings say that the database is."""

from pathlib import Path

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings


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
    """SQLite's file, or None for PostgreSQL."""
    location = database_location(settings)
    return location if isinstance(location, Path) else None
