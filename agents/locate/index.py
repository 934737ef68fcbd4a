"""An inverted index of blobs. It only grows, so one index serves many commits and a new blob costs only itself.

Each repository's is kept in one file of checksummed JSON. That is replaced whole, so tasks need no lock: of two writers
one wins, and the other's blobs are read again later.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from autodev.agents.languages.base.language import SearchRules
from autodev.agents.locate import paths
from autodev.agents.locate.words import Vocabulary

# Prefixes that keep a blob's defined names apart from its content: as written, and as terms.
DEFINES, NAMED = "=", "+"
# Tests, documents and data are most of a repository's bytes and hold few of its fixes.
OPENING_BYTES = 6_000
_OPENING_ONLY = "-opening"
_BUCKETS = 4096
_MOST_TERMS = 20_000
_MOST_NAMES = 2_000
_MOST_IMPORTS = 300

MOST_CACHE_BYTES = 500_000_000
SPARE_BLOBS = 1_000
_FORMAT = 1  # Raise it when terms or the index's fields change.


def key(blob_id: str, path: str) -> str:
    """A blob, and how it is read: in which language, and whether whole."""
    return f"{blob_id}{'' if paths.prior(path) == 1 else _OPENING_ONLY}.{paths.suffix(path)}"


@dataclass
class Index:
    """Which blobs hold each term. Terms are lines of text in buckets, so that a search parses only its own."""

    slots: dict[str, int] = field(default_factory=dict)  # By key. The next three are by slot.
    lengths: list[int] = field(default_factory=list)
    name_counts: list[int] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    buckets: list[str] = field(default_factory=lambda: [""] * _BUCKETS)  # Lines of "term slot count slot count"
    stamps: dict[str, str] = field(default_factory=dict)  # For files on disk. Path: "size:times:inode key"

    def add(self, blobs: Iterable[tuple[str, bytes]]) -> None:
        vocabulary = Vocabulary()
        added: defaultdict[str, bytearray] = defaultdict(bytearray)
        for blob, content in blobs:
            if blob not in self.slots:
                slot = self.slots[blob] = len(self.lengths)
                # Most counts repeat, and formatting is the slow part of adding.
                entry = functools.cache(f" {slot} %d".encode().__mod__)
                for term, count in self._describe(blob, b"" if b"\0" in content else content, vocabulary):
                    added[term] += entry(count)
        lines = defaultdict(list)
        for term, numbers in added.items():
            lines[_bucket(term)].append(f"\n{term}{numbers.decode()}")
        for bucket, new in lines.items():
            self.buckets[bucket] += "".join(new)

    def counts(self, term: str) -> Iterator[tuple[int, int]]:
        """Each slot that holds the term, and how often."""
        lines = self.buckets[_bucket(term)].split(f"\n{term} ")[1:]
        numbers = map(int, " ".join(line.partition("\n")[0] for line in lines).split())
        return zip(numbers, numbers, strict=True)

    def _describe(self, blob: str, content: bytes, vocabulary: Vocabulary) -> Iterator[tuple[str, int]]:
        suffix, text = paths.suffix(blob), content.decode(errors="replace")
        end = OPENING_BYTES if _OPENING_ONLY in blob else None
        terms = Counter(vocabulary.terms(content[:end]))
        names = list(dict.fromkeys(name for _, name in definitions(suffix, text)))[:_MOST_NAMES]
        self.lengths.append(terms.total())
        self.name_counts.append(len(names))
        self.imports.append(" ".join(list(dict.fromkeys(_imports(suffix, text[:end])))[:_MOST_IMPORTS]))
        return chain(
            islice(terms.items(), _MOST_TERMS),
            [(DEFINES + name, 1) for name in names],
            Counter(map(NAMED.__add__, vocabulary.terms(" ".join(names).encode()))).items(),
        )


def _bucket(term: str) -> int:
    return zlib.crc32(term.encode()) % _BUCKETS


def definitions(suffix: str, text: str) -> Iterator[tuple[int, str]]:
    """Each defined name, with the offset at which its line starts."""
    for pattern in paths.SOURCES.get(suffix, SearchRules()).definitions:
        yield from ((match.start(), match[1]) for match in re.finditer(pattern, "\n" + text, re.ASCII))


def _imports(suffix: str, text: str) -> Iterator[str]:
    """What is imported, as written. `from a import b` gives `a.b`, since `b` may be a module."""
    for pattern in paths.SOURCES.get(suffix, SearchRules()).imports:
        for match in re.finditer(pattern, "\n" + text, re.ASCII):
            if match.lastindex == 1:
                yield match[1]
            else:
                yield from (f"{match[1]}.{name}" for name in re.findall(r"\w+", match[2]))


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
    patterns = repr(paths.SOURCES).encode()  # An index that was made by other patterns is out of date.
    return b"%d %d" % (_FORMAT, zlib.crc32(body, zlib.crc32(patterns)))


def _drop_oldest(cache: Path) -> None:
    files = {file: file.stat() for file in cache.glob("*.index")}
    total = 0
    for file in sorted(files, key=lambda file: -files[file].st_mtime_ns):
        total += files[file].st_size
        if total > MOST_CACHE_BYTES:
            file.unlink(missing_ok=True)
