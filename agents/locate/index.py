"""An inverted index of blobs. It only grows, so one index serves many commits and a new blob costs only itself."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from autodev.agents.locate import paths, symbols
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
                self.slots[blob] = len(self.lengths)
                entries = _Entries(self.slots[blob])
                for term, count in self._describe(blob, b"" if b"\0" in content else content, vocabulary):
                    added[term] += entries[count]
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
        names = list(dict.fromkeys(name for _, name in symbols.definitions(suffix, text)))[:_MOST_NAMES]
        self.lengths.append(terms.total())
        self.name_counts.append(len(names))
        self.imports.append(" ".join(list(dict.fromkeys(symbols.imports(suffix, text[:end])))[:_MOST_IMPORTS]))
        return chain(
            islice(terms.items(), _MOST_TERMS),
            [(DEFINES + name, 1) for name in names],
            Counter(map(NAMED.__add__, vocabulary.terms(" ".join(names).encode()))).items(),
        )


class _Entries(dict[int, bytes]):
    """One slot's entry for each count. Most counts repeat, and formatting is the slow part of adding."""

    def __init__(self, slot: int) -> None:
        self._slot = slot

    def __missing__(self, count: int) -> bytes:
        return self.setdefault(count, b" %d %d" % (self._slot, count))


def _bucket(term: str) -> int:
    return zlib.crc32(term.encode()) % _BUCKETS
