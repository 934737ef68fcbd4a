"""Read the Python that bears on tests outside test files: doctests, tests inside the product, and `conftest.py`."""

import ast
import re
import warnings
from collections.abc import Iterator

from autodev.agents.languages.base.outline import Examples

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_EXAMPLE = r"(?m)^[ \t]*>>>(.*(?:\n[ \t]*\.\.\. .*)*)((?:\n[ \t]*+(?!>>>)\S.*)*)"
_CHECKS = r"(^|[/_.-])(check|spec|test)s?[/_.-]"
_DROPS = (
    r"items(\[.*\])? = (?!sorted|.*reversed)|del items|items\.(remove|pop|clear)|\b(skip\w*|xfail)\b"
    r"|\.(outcome|exitstatus|wasxfail) = |force_result"
)


def parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # Such as for an invalid escape, which is not ours to report.
        return ast.parse(source)


def _parse(source: bytes) -> ast.Module:
    """Parse a file, taking one with a syntax error for empty."""
    try:
        return parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def is_product(path: str, source: bytes, tests: set[str]) -> bool:
    """Whether a file in which `tests` ran also offers something else."""
    module = _parse(source)
    defined = [node for node in ast.walk(module) if isinstance(node, _Definition)]
    own = [node for node in defined if node.name in tests and not _examples(ast.get_docstring(node))]
    offered = [node for node in module.body if isinstance(node, _Definition) and not node.name.startswith("_")]
    offered = [node for node in offered if not any("fixture" in ast.unparse(each) for each in node.decorator_list)]
    others = [node for node in offered if not set(own) & set(ast.walk(node))]
    return not own or (bool(others) and not re.search(_CHECKS, path))


def doctests(path: str, source: bytes) -> dict[str, tuple[int, Examples]]:
    if b">>>" in source and path.endswith(".py"):
        stem = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
        return dict(_doctests(_parse(source), stem))
    if b">>>" in source and path.endswith((".md", ".rst", ".txt")):
        return {path.rpartition("/")[2]: (1, _examples(source.decode(errors="replace")))}
    return {}


def _doctests(node: ast.Module | _Definition, name: str) -> Iterator[tuple[str, tuple[int, Examples]]]:
    if examples := _examples(ast.get_docstring(node)):
        yield name, (getattr(node, "lineno", 1), examples)
    for inner in node.body:
        if isinstance(inner, _Definition):
            yield from _doctests(inner, f"{name}.{inner.name}")


def _examples(text: str | None) -> Examples:
    return [(" ".join(code.split()), " ".join(output.split())) for code, output in re.findall(_EXAMPLE, text or "")]


def deselections(path: str, source: bytes) -> Iterator[tuple[int, str]]:
    """The lines of a `conftest.py` that leave tests out or change their results."""
    for node in ast.walk(_parse(source if path.rpartition("/")[2] == "conftest.py" else b"")):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("pytest_"):
            if node.name not in ("pytest_addoption", "pytest_configure"):
                yield from _in_hook(node)
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.Expr) and ast.unparse(node).startswith("collect_ignore"):
            values = (inner for inner in ast.walk(node) if isinstance(inner, ast.Constant))
            yield from ((value.lineno, f"collect_ignore has {value.value!r}") for value in values)


def _in_hook(hook: ast.FunctionDef) -> Iterator[tuple[int, str]]:
    decides = hook.name in ("pytest_ignore_collect", "pytest_pyfunc_call", "pytest_runtest_protocol")
    for node in ast.walk(hook):
        if isinstance(node, ast.Return) and decides and node.value and ast.unparse(node.value) not in ("None", "False"):
            yield node.lineno, ast.unparse(node)
        elif isinstance(node, ast.Assign | ast.Delete | ast.Expr):
            source = ast.unparse(node)
            only_asks = re.fullmatch(r"\w+ = [\w.]*get\w*\('\w+'\)", source)  # For a mark, by its name.
            if re.search(_DROPS, source) and not only_asks and source[0] not in "'\"":  # A docstring may say anything.
                yield node.lineno, source
