"""Records which watched lines run, and whether a test reads them as text. It runs in the repository's own Python.

A probe is put before each watched statement as its file is compiled. That leaves the tracer to coverage tools, and
costs nothing elsewhere. Each line is reported as it first runs, because a process may end without warning.
"""

# ruff: noqa: PTH102, PTH118, PTH121, PTH123
from __future__ import annotations

import ast
import builtins
import json
import os
import posix  # Tests replace the functions of `os`.
import re
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_NAME = "__autodev__"
_PROBE = "try: {name}[{key!r}]\nexcept (NameError, RecursionError): pass"  # The name is gone while Python shuts down.
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_TEST_CODE = r"(^|/)((tests?|specs?)/|(test[^/]*|[^/]*_tests?|conftest)\.py$)"
_READERS = r"(pathlib|codecs|linecache|tokenize|fileinput|pkgutil|importlib.resources|importlib._common|subprocess)\b"
_READS_FILES = r"(^|[/ ])([ef]?grep|rg|cat|sed|awk|head|tail) "
_HOOKS = os.environ.get("AUTODEV_HOOKS", "")
_ROOT = os.environ.get("AUTODEV_ROOT", "")

_watched: dict[str, list[int]] = {}
_by_name: dict[str, list[str]] = {}  # By the last part of their paths.
_probed: set[str] = set()  # The paths that were compiled with probes, and are about to run.


class _Reports(dict):  # type: ignore[type-arg]
    """Writes a record when it is first looked up. After that, a probe is one look-up in a dictionary."""

    def __missing__(self, record: str) -> None:
        self[record] = None
        try:
            file = posix.open(f"{_HOOKS}/results/lines-{posix.getpid()}", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            posix.write(file, record.encode())
            posix.close(file)
        except OSError:  # A test may have used up the descriptors.
            del self[record]


_reports = _Reports()


def _record(file: str, **facts: Any) -> str:
    return json.dumps({"file": file, **facts}) + "\n"


def _report(file: str, **facts: Any) -> None:
    _reports[_record(file, **facts)]


def _content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _watched_as(path: Any, *, or_copy: bool = True) -> str | None:
    """The watched file at this path, or the one that it is an installed copy of."""
    path = os.fsdecode(path) if isinstance(path, (str, bytes, os.PathLike)) else ""
    files = _by_name.get(path.rpartition("/")[2], ())
    try:
        same = [file for file in files if os.path.samefile(path, f"{_ROOT}/{file}")]
        copied = (file for file in files if or_copy and _content(path) == _content(f"{_ROOT}/{file}"))
        return same[0] if same else next(copied, None)
    except (OSError, ValueError):
        return None


def _blocks(node: Any) -> Iterator[list[Any]]:
    for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield from filter(None, (getattr(part, name, None) for name in ("body", "orelse", "finalbody")))


def _span(node: Any) -> set[int]:
    return set(range(min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))), node.end_lineno + 1))


def _is_inert(node: Any) -> bool:
    """Whether a statement is only a docstring, or only for the compiler or a type checker."""
    names = [getattr(each, "attr", getattr(each, "id", "")) for each in getattr(node, "decorator_list", ())]
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or "overload" in names or getattr(node, "module", "") == "__future__"


def _owners(node: Any, lines: set[int]) -> Iterator[tuple[list[Any], Any, set[int]]]:
    """Each statement that has some of these lines as its own, with its block and those lines."""
    test = getattr(node, "test", None)
    for block in _blocks(node):
        if block is getattr(node, "body", None) and getattr(test, "attr", getattr(test, "id", "")) == "TYPE_CHECKING":
            continue
        for statement in block:
            inside = lines & _span(statement)
            if not inside or _is_inert(statement):
                continue
            own = inside.difference(*(_span(inner) for each in _blocks(statement) for inner in each))
            if not isinstance(statement, _FUNCTIONS):
                own |= inside & {statement.lineno}
            elif (first := next((each for each in statement.body if not _is_inert(each)), None)) and (
                statement.lineno in own and _span(first) <= inside
            ):
                # A function that is written anew has not run just because it was defined.
                signature = {line for line in own if line >= statement.lineno}
                own -= signature
                yield statement.body, first, signature
            yield block, statement, own
            yield from _owners(statement, inside)


def _statements(file: str, tree: Any) -> list[tuple[list[Any], Any, list[int]]]:
    """The owners of the file's watched lines, less those lines that are blank or comments."""
    text = _content(f"{_ROOT}/{file}").splitlines()
    empty = {number for number, line in enumerate(text, 1) if line.strip()[:1] in (b"", b"#")}
    found = []
    for block, statement, lines in _owners(tree, set(_watched[file])):
        if lines & empty:
            strings = (each for each in ast.walk(statement) if isinstance(each, (ast.Constant, ast.JoinedStr)))
            lines -= empty.difference(*map(_span, strings))
        found += [(block, statement, sorted(lines))] if lines else []
    return found


def _add_probes(path: str, file: str, tree: Any) -> None:
    if re.search(rb"(import|from) numba", _content(path)):  # It compiles bytecode, and would refuse a probe.
        return
    for block, statement, lines in _statements(file, tree):
        probe = ast.parse(_PROBE.format(name=_NAME, key=_record(file, executed=lines))).body[0]
        for node in ast.walk(probe):
            ast.copy_location(node, (getattr(statement, "decorator_list", None) or [statement])[0])
        block.insert(block.index(statement), probe)
    _probed.add(path)


def _patch_loader() -> None:
    get_code = SourceFileLoader.get_code

    def get_probed_code(self: Any, name: str) -> Any:
        """Pass the cached bytecode by, in both directions."""
        file = _watched_as(self.path)
        if not file or type(self).source_to_code is not SourceFileLoader.source_to_code:
            return get_code(self, name)
        tree: Any = compile(_content(self.path), self.path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        _add_probes(self.path, file, tree)
        return compile(tree, self.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_probed_code  # type: ignore[method-assign,assignment]


def patch_pytest(rewrite: Any) -> None:
    """pytest compiles plugins, and whatever is named like a test, by itself."""
    rewrite_asserts, read, write = rewrite.rewrite_asserts, rewrite._read_pyc, rewrite._write_pyc

    def rewrite_and_probe(tree: Any, source: Any, path: Any = None, *more: Any, **named: Any) -> None:
        if file := _watched_as(path):
            _add_probes(path, file, tree)
        rewrite_asserts(tree, source, path, *more, **named)

    rewrite.rewrite_asserts = rewrite_and_probe
    rewrite._read_pyc = lambda path, *more: None if _watched_as(path) else read(path, *more)
    rewrite._write_pyc = lambda state, code, *more: code.co_filename in _probed or write(state, code, *more)


def patch_inspect(inspect: Any) -> None:
    """`getsource` opens no file if a traceback or a warning has shown it before."""
    get_lines = inspect.getsourcelines

    def getsourcelines(object: Any) -> Any:
        found, caller = get_lines(object), sys._getframe(1)
        caller = caller.f_back or caller if caller.f_globals is vars(inspect) else caller
        _on_read(inspect.getsourcefile(inspect.unwrap(object)), caller)
        return found

    inspect.getsourcelines = getsourcelines


def _on_read(path: Any, frame: Any) -> None:
    while frame and re.match(_READERS, str(frame.f_globals.get("__name__"))):
        frame = frame.f_back
    if frame and frame.f_globals is not globals() and "site-packages" not in frame.f_code.co_filename:
        reader = os.path.relpath(frame.f_code.co_filename, _ROOT)
        is_test = re.search(_TEST_CODE, reader) and reader not in _watched and not reader.startswith("../")
        if is_test and (file := _watched_as(path, or_copy=False)):
            _report(file, read=True)


def _on_open(path: Any, *_: Any) -> None:
    if str(path).rpartition("/")[2] in _by_name:
        _on_read(path, sys._getframe(1).f_back)


def _on_exec(code: Any) -> None:
    """A watched file starts without probes: as a script, or through a loader of its own."""
    path = getattr(code, "co_filename", "")
    file = path not in _probed and _watched_as(path)
    _probed.discard(path)
    if file and not sys._getframe(1).f_back and not sys.gettrace():
        _trace_script(path, file)
    elif file:
        _report(file, unknown=True)


def _trace_script(path: str, file: str) -> None:
    """Nothing can change how Python compiles its script, so that one is traced."""
    import threading

    tree = ast.parse(_content(path))
    functions = (each for each in ast.walk(tree) if isinstance(each, _FUNCTIONS))
    one_liners = {each.lineno: each.name for each in functions if each.body[0].lineno == each.lineno}
    records: dict[int, list[str]] = {}
    for _, statement, lines in _statements(file, tree):
        for line in _span(statement).difference(*(_span(each) for block in _blocks(statement) for each in block)):
            records.setdefault(line, []).append(_record(file, executed=lines))
        records.setdefault(statement.lineno, []).append(_record(file, executed=lines))

    def trace(frame: Any, event: str, _: Any, reports: Any = _reports) -> Any:
        if frame.f_code.co_filename != path:
            return None
        if event == "line" and one_liners.get(frame.f_lineno) in (None, frame.f_code.co_name):
            for record in records.get(frame.f_lineno, ()):
                reports[record]
        return trace

    def on_other_tracer() -> None:
        if sys._getframe(2).f_globals is not vars(threading):
            _report(file, unknown=True)

    threading.settrace(trace)
    sys.settrace(trace)
    _LISTENERS["sys.settrace"] = on_other_tracer


def _on_spawn(_program: Any, arguments: Any, folder: Any, environment: Any) -> None:
    """A test may read through another program. Another Python that starts without these hooks may run any line."""
    command = " ".join(map(str, arguments)) if isinstance(arguments, (list, tuple)) else str(arguments)
    if re.search(_READS_FILES, command):
        for word in re.findall(r"[^\s'\"<|;]+", command):
            _on_read(os.path.join(folder or "", word), sys._getframe(2))
    environment = os.environ if environment is None else environment
    is_hooked = "AUTODEV_HOOKS" in environment and _HOOKS in str(environment.get("PYTHONPATH"))
    is_python = re.search(r"python|^\S+\.py\b", command) or command.startswith(f"{sys.prefix}/bin/")
    if is_python and (not is_hooked or re.search(r"python[\d.]*( -\w+)* -[a-zA-Z]*[IES]", command)):
        for file in (file for file in _watched if file.endswith(".py")):
            _report(file, unknown=True)


_LISTENERS: dict[str, Any] = {"open": _on_open, "exec": _on_exec, "subprocess.Popen": _on_spawn}


def _audit(event: str, details: tuple[Any, ...], listeners: dict[str, Any] = _LISTENERS) -> None:
    if event in listeners:
        try:  # noqa: SIM105
            listeners[event](*details)
        except Exception:  # Whatever a test has patched, its own call must go on.
            pass


def _report_code() -> None:
    """Say which lines hold code, also for files that nothing loads. The first process does that for all."""
    try:
        os.mkdir(f"{_HOOKS}/results/watching")
    except OSError:
        return
    for file in (file for file in _watched if file.endswith(".py")):
        try:
            found = _statements(file, ast.parse(_content(f"{_ROOT}/{file}")))
        except (OSError, SyntaxError, ValueError, RecursionError):
            continue
        _report(file, code=sorted({line for _, _, lines in found for line in lines}))


def install() -> None:
    _watched.update(json.loads(_content(f"{_HOOKS}/watched.json")))
    for file in _watched:
        _by_name.setdefault(file.rpartition("/")[2], []).append(file)
    setattr(builtins, _NAME, _reports)
    _report_code()
    _patch_loader()
    sys.addaudithook(_audit)
