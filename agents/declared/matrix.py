"""A job's matrix, and the ordinary entry in it that stands for all."""

import itertools
import re
from collections.abc import Iterator, Sequence

from autodev.agents.declared.workflows import Value
from autodev.agents.languages.base.folder import table

# By dotted name in lower case.
Entry = dict[str, str]

_MOST = 256  # As on GitHub.
_UNSTABLE = re.compile(
    r"pypy|graal|jruby|truffle|\d(?:t|a\d+|b\d+|rc\d*)\b|(?<![a-z])(?:dev|devel|nightly|alpha|beta|rc|pre|preview|ea"
    r"|main|master|head|tip|next|canary|experimental)(?![a-z])"
)
_SPECIAL = re.compile(
    r"(?<![a-z])(?:min|minimum|minimal|lowest|oldest|docs?|lint|style|typing|mypy|flake8|pep8|bun|deno|browser|fuzz\w*"
    r"|\w*sanitize\w*|[atm]san|ubsan|valgrind|clang|x86(?!_)|i[36]86|arm\w*|aarch64|s390x|ppc\w*|mingw|postgis)(?![a-z])"
)


def entries(matrix: object) -> list[Entry]:
    """Every combination that GitHub would run. An axis that is worked out at run time stays an expression."""
    axes = {name: values if isinstance(values, list) else [values] for name, values in table(matrix).items()}
    include, exclude = (
        [dict(flatten(item)) for item in axes.pop(name, [])[:_MOST] if isinstance(item, dict)]
        for name in ("include", "exclude")
    )
    product = itertools.islice(itertools.product(*list(axes.values())[:20]), _MOST) if axes else ()
    found = [dict(flatten(dict(zip(axes, values, strict=False)))) for values in product]
    found = [entry for entry in found if not any(item.items() <= entry.items() for item in exclude)]
    originals, added = [dict(entry) for entry in found], []
    for item in include:
        fitting = [entry for entry, own in zip(found, originals, strict=True) if _agree(item, own)]
        for entry in fitting:
            entry.update(item)
        added += [] if fitting else [item]
    return [*found, *added] or [{}]


def flatten(value: Value, name: str = "") -> Iterator[tuple[str, str]]:
    """The first hundred scalars in nested mappings, by dotted name."""
    if isinstance(value, dict):
        inner = (flatten(item, f"{name}.{key.lower()}".lstrip(".")) for key, item in value.items())
        yield from itertools.islice(itertools.chain.from_iterable(inner), 100)
    else:
        yield name, value[:500] if isinstance(value, str) else "${{ list }}"


def _agree(item: Entry, entry: Entry) -> bool:
    return all(entry.get(name, value) == value for name, value in item.items())


def is_unstable(text: str) -> bool:
    """Whether it names a pre-release, a development branch or an unusual interpreter."""
    return bool(_UNSTABLE.search(text.lower()))


def oddness(entry: Entry) -> int:
    """How far an entry is from the plain one. A switch that is on counts by its name."""
    said = [name if value == "true" else value.lower() for name, value in entry.items()]
    return sum(3 * is_unstable(text) + bool(_SPECIAL.search(text)) for text in said)


def ordinary(candidates: Sequence[Entry]) -> Entry:
    """The plainest entry, on recent versions. The very newest are often ahead of the project's dependencies."""
    ranks = [(oddness(entry), sum(value not in ("", "false") for value in entry.values())) for entry in candidates]
    best = min(ranks)
    plain = [entry for entry, rank in zip(candidates, ranks, strict=True) if rank == best]
    versions = sorted(set(map(_numbers, plain)), reverse=True)
    return next(entry for entry in plain if _numbers(entry) == versions[len(versions) > 2])


def _numbers(entry: Entry) -> tuple[int, ...]:
    versions = [value for value in entry.values() if re.fullmatch(r"[\d.x]+", value)]
    return tuple(map(int, re.findall(r"\d{1,9}", " ".join(versions))))
