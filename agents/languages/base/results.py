"""What a reader of test results returns, and ids for tests that start with a path in the repository."""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from autodev.agents.sandbox_paths import WORKDIR

# `unloadable`: the test, or the file or package that the id names, could not be imported or compiled.
Outcome = Literal["skipped", "passed", "unloadable", "failed"]  # Of two for one test, the later one holds.

_LONGEST_ID = 300

T = TypeVar("T")


class TestResult(NamedTuple):
    id: str
    outcome: Outcome
    trace: str = ""  # Of a failure. It may show that the test is `unloadable`.


Results = Iterable[TestResult]


@dataclass(kw_only=True)
class ReportLine:
    file: str = ""
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    trace: str = ""


def report_lines(report: bytes) -> Iterator[ReportLine]:
    """Read a report of AutoDev's own hooks: one line of JSON for each test."""
    return json_lines(report, ReportLine)


def json_lines(report: bytes, shape: type[T]) -> Iterator[T]:
    """Read one record from each line, passing over what is malformed."""
    from pydantic import TypeAdapter, ValidationError

    reader = TypeAdapter(shape)
    for line in report.splitlines():
        with contextlib.suppress(ValidationError):
            yield reader.validate_json(line)


class DottedNames:
    """The repository's files by the dotted name of a Python module, wherever the import root may be, or of a class."""

    def __init__(self, paths: Iterable[str], folder: str) -> None:
        self.folder = f"{folder.strip('/')}/" if folder.strip("./") else ""
        self._files = paths

    @functools.cached_property
    def _paths(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self._files:
            if path.endswith(".py"):
                parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
                for start in range(len(parts)):
                    paths[".".join(parts[start:])].append(path)
        return paths

    def id(self, dotted: str, *names: str) -> str:
        """The id for a dotted name: `tests.test_a.Case` and `test_b` give `tests/test_a.py::Case::test_b`."""
        parts = dotted.split(".")
        for end in range(min(len(parts), 30), 0, -1):
            paths = self._paths.get(".".join(parts[:end]), [])
            if near := [path for path in paths if path.startswith(self.folder)] or paths:
                nearest = sorted(near, key=lambda path: path.count("/"))
                if len(near) == 1 or nearest[0].count("/") < nearest[1].count("/"):
                    return join(nearest[0], *parts[end:], *names)
        return join(self.folder + dotted, *names)

    @functools.cached_property
    def _test_files(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for path in sorted(self._files):
            if "test" in path.lower() or "spec" in path.lower():
                files[path.rpartition("/")[2]].append(path)
        return files

    def in_class(self, dotted: str, method: str, suffixes: Iterable[str]) -> str:
        """The id for a test where a file is named after its class: `a.B$C` and `d` give `test/a/B.java::B::C::d`."""
        package, _, name = dotted.rpartition(".")
        classes, folders = re.split("[$+]", name), set(package.split("."))
        paths = [path for suffix in suffixes for path in self._test_files.get(f"{classes[0]}.{suffix}", [])]
        if not paths:
            return join(self.folder + dotted, method)

        def nearness(path: str) -> tuple[bool, int, int]:
            return path.startswith(self.folder), len(folders.intersection(re.split("[/.]", path))), -path.count("/")

        return join(max(paths, key=nearness), *classes, method)


def join(*parts: str) -> str:
    """An id on one line, and without the addresses that differ from run to run."""
    text = "::".join(filter(None, parts)).removeprefix(f"{WORKDIR}/")
    text = re.sub(r"(?<= at 0x)[0-9a-f]+", "", re.sub(r"[\x00-\x1f]", " ", text))
    if len(text) > _LONGEST_ID:
        text = f"{text[: _LONGEST_ID - 60]}…{text[-59:]}"
    return text.encode(errors="replace").decode()
