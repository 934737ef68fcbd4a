"""A backup is one ZIP file: the database as a SQLite file, and a manifest with its checksum.

Its name says when it was taken, and whether the schedule may delete it.
"""

import contextlib
import hashlib
import re
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ValidationError

from autodev.app.core.errors import Failure, SetupError

FORMAT = 1
DATABASE, MANIFEST = "autodev.db", "manifest.json"

_STAMP = "%Y%m%dT%H%M%SZ"
BACKUP = re.compile(r"autodev-\d{8}T\d{6}Z(-scheduled)?\.zip")
SCHEDULED = re.compile(r"autodev-\d{8}T\d{6}Z-scheduled\.zip")
# The folder of a database that a restore has replaced.
REPLACED = re.compile(r"replaced-\d{8}T\d{6}Z-\w+")
# How the name of a backup's temporary folder begins.
SCRATCH = "scratch-"


def stamp(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).strftime(_STAMP)


def taken_at(name: str) -> float:
    return datetime.strptime(name.removesuffix(".zip").split("-")[1], _STAMP).replace(tzinfo=UTC).timestamp()


class BackupFailed(Failure):
    """The call was right, but the store, the disk or the backup itself let it down."""


class Manifest(BaseModel):
    format: int
    release: str
    taken_at: str
    sha256: str
    tasks: int


def pack(database: Path, archive: Path, taken_at: str) -> Manifest:
    tasks = _examine(database)
    with database.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    manifest = Manifest(format=FORMAT, release=version("autodev-bot"), taken_at=taken_at, sha256=checksum, tasks=tasks)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as zipped:
        zipped.writestr(MANIFEST, manifest.model_dump_json(indent=2))
        zipped.write(database, DATABASE)
    return manifest


def verify(archive: Path) -> Manifest:
    ours = version("autodev-bot")
    with _opened(archive) as zipped:
        manifest = Manifest.model_validate_json(zipped.read(MANIFEST))
        if manifest.format > FORMAT or _numbers(manifest.release) > _numbers(ours):
            raise SetupError(f"The backup is from AutoDev {manifest.release}, newer than this {ours}. Upgrade first.")
        with zipped.open(DATABASE) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != manifest.sha256:  # type: ignore[call-overload]
                raise BackupFailed(f"{archive.name} is damaged: its checksum differs from its manifest's.")
    return manifest


def unpack(archive: Path, folder: Path) -> tuple[Manifest, Path]:
    manifest = verify(archive)
    with _opened(archive) as zipped:
        _examine(database := Path(zipped.extract(DATABASE, folder)))
    return manifest, database


@contextlib.contextmanager
def _opened(archive: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as zipped:
            yield zipped
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, ValidationError) as error:
        cause = str(error).partition("\n")[0]
        raise BackupFailed(f"{archive.name} is damaged, or is no backup of AutoDev's: {cause}") from error


def _examine(database: Path) -> int:
    """How many tasks a sound database holds."""
    with contextlib.closing(sqlite3.connect(database)) as db:
        if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise BackupFailed(f"The database fails SQLite's integrity check: {verdict}")
        return int(db.execute("SELECT count(*) FROM tasks").fetchone()[0])


def _numbers(release: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", release)[:3]]
