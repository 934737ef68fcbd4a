"""Outline test files: Python with `ast`, the others with tree-sitter."""

from autodev.agents.evidence.layout import is_named_as_test
from autodev.agents.evidence.weakening.languages import go, javascript, python, rust
from autodev.agents.evidence.weakening.outline import Unit

_READERS = {
    "py": python.outline,
    "go": go.outline,
    "rs": rust.outline,
    **dict.fromkeys(("js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts"), javascript.outline),
}


def is_supported(path: str) -> bool:
    return path.rpartition(".")[2] in _READERS


def outline(path: str, source: bytes) -> list[Unit] | None:
    """None if the file cannot be parsed, which leaves its tests to the runs."""
    try:
        units = _READERS[path.rpartition(".")[2]](path, source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if path.endswith(".go") and not is_named_as_test(path):
        for unit in units:
            unit.is_test = False
    return units
