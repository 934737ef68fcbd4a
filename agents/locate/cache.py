"""Keep each repository's index in one file of checksummed JSON.

A file is replaced whole, so tasks need no lock: of two writers one wins, and the other's blobs are read again later.
"""

import contextlib
import hashlib
import json
import os
import zlib
from pathlib import Path

from autodev.agents.locate.index import Index
from autodev.agents.locate.symbols import FINGERPRINT

MOST_BYTES = 500_000_000
SPARE_BLOBS = 1_000
_FORMAT = 1  # Raise it when terms or the index's fields change.


def index_file(cache: Path, repository: Path) -> Path:
    return cache / f"{hashlib.sha256(os.fsencode(repository.resolve())).hexdigest()[:32]}.index"


def load(file: Path, file_count: int) -> Index:
    """The stored index, or an empty one if that is missing, damaged, or mostly of blobs that are gone."""
    try:
        checksum, _, body = file.read_bytes().partition(b"\n")
    except OSError:
        return Index()
    if checksum != _checksum(body):
        return Index()
    index = Index(**json.loads(body))
    return index if len(index.slots) <= 2 * file_count + SPARE_BLOBS else Index()


def save(file: Path, index: Index) -> None:
    body = json.dumps(vars(index), separators=(",", ":")).encode()
    draft = file.with_suffix(f".{os.urandom(8).hex()}.index")
    with contextlib.suppress(OSError):  # A full or read-only disk costs time, not the answer.
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(_checksum(body) + b"\n" + body)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
        _drop_oldest(file.parent)


def _checksum(body: bytes) -> bytes:
    return b"%d %d" % (_FORMAT, zlib.crc32(body, zlib.crc32(FINGERPRINT)))


def _drop_oldest(cache: Path) -> None:
    files = {file: file.stat() for file in cache.glob("*.index")}
    total = 0
    for file in sorted(files, key=lambda file: -files[file].st_mtime_ns):
        total += files[file].st_size
        if total > MOST_BYTES:
            file.unlink(missing_ok=True)
