"""Where backups are kept: a folder, or a prefix in an S3 bucket. These calls block."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.ops.housekeeping.archive import BackupFailed
from autodev.app.ops.housekeeping.settings import HousekeepingSettings

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def address(self, name: str) -> str:
        return str(self._path / name)

    def names(self) -> list[str]:
        return [path.name for path in self._path.iterdir()] if self._path.exists() else []

    def put(self, file: Path, name: str) -> None:
        """Store a file, which gets its name only once it is whole and on the disk."""
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(".part", ".", self._path)
        try:
            with os.fdopen(descriptor, "wb") as copy, file.open("rb") as original:
                shutil.copyfileobj(original, copy)
                copy.flush()
                os.fsync(descriptor)
            Path(draft).replace(self._path / name)
        finally:
            Path(draft).unlink(missing_ok=True)

    def fetch(self, name: str, _scratch: Path) -> Path:
        return self._path / name

    def delete(self, name: str) -> None:
        (self._path / name).unlink(missing_ok=True)


class Bucket:
    def __init__(self, url: str, settings: HousekeepingSettings) -> None:
        self._bucket, _, prefix = url[len("s3://") :].partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._settings = settings
        if not self._bucket:
            raise SetupError(f"{url} names no bucket. Write s3://BUCKET/PREFIX.")
        if bool(settings.s3_access_key_id) != bool(settings.s3_secret_access_key):
            raise SetupError("Set both AUTODEV_S3_ACCESS_KEY_ID and AUTODEV_S3_SECRET_ACCESS_KEY, or neither.")

    def address(self, name: str) -> str:
        return f"s3://{self._bucket}/{self._prefix}{name}"

    def names(self) -> list[str]:
        with self._client() as client:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=self._prefix)
            return [item["Key"].removeprefix(self._prefix) for page in pages for item in page.get("Contents", [])]

    def put(self, file: Path, name: str) -> None:
        with self._client() as client:
            client.upload_file(str(file), self._bucket, self._prefix + name)

    def fetch(self, name: str, scratch: Path) -> Path:
        with self._client() as client:
            client.download_file(self._bucket, self._prefix + name, str(scratch / name))
        return scratch / name

    def delete(self, name: str) -> None:
        with self._client() as client:
            client.delete_object(Bucket=self._bucket, Key=self._prefix + name)

    @contextlib.contextmanager
    def _client(self) -> Iterator["S3Client"]:
        try:
            import boto3
            from botocore.config import Config
            from botocore.exceptions import BotoCoreError, ClientError
        except ImportError:
            raise SetupError("S3 needs the extra `s3`: pip install 'autodev-bot[s3]'.") from None
        settings, secret = self._settings, self._settings.s3_secret_access_key
        # Not every S3-compatible store takes the newer checksums, and a backup carries its own.
        config = Config(request_checksum_calculation="when_required", response_checksum_validation="when_required")
        try:
            session = boto3.Session(
                settings.s3_access_key_id, secret.get_secret_value() if secret else None, None, settings.s3_region
            )
            with contextlib.closing(session.client("s3", endpoint_url=settings.s3_endpoint, config=config)) as client:
                yield client
        except (BotoCoreError, ClientError, boto3.exceptions.Boto3Error) as error:
            raise BackupFailed(f"{self.address('')}: {error}. Check the AUTODEV_S3_ settings.") from error


BackupStore = Folder | Bucket


def local_folder(settings: ServiceSettings) -> Path:
    """Where backups go by default."""
    return settings.data_dir.expanduser().resolve() / "backups"


@contextlib.contextmanager
def backup_lock(data: Path, *, alone: bool = False) -> Iterator[None]:
    """Lock the data folder, as every backup and restore does. With `alone`, raise `BlockingIOError` if one runs."""
    descriptor = os.open(data, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def default_place(settings: ServiceSettings, housekeeping: HousekeepingSettings) -> str:
    return housekeeping.backup_to or str(local_folder(settings))


def open_store(place: str, settings: HousekeepingSettings) -> BackupStore:
    if place.lower().startswith("s3://"):
        return Bucket(place, settings)
    if "://" in place:
        raise SetupError("Backups go to a folder or s3://BUCKET/PREFIX. A store's URL belongs in AUTODEV_S3_ENDPOINT.")
    return Folder(Path(place).expanduser())
