"""Which files are tests, with their data and helpers, and which are the product; and what a test's id tells."""

import functools
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence

from autodev.agents.evidence.results import Suite
from autodev.agents.languages import any_pattern, language_of
from autodev.agents.languages.base.language import Language
from autodev.agents.languages.base.outline import Unit


def _path_ending(field: Callable[[Language], str], *more: str) -> re.Pattern[str]:
    return re.compile(rf"(^|/)({any_pattern(field, *more).pattern})$")


_TEST_FILE = _path_ending(
    lambda each: each.tests.files, r"[^/]*_(test|spec)\.\w+|(tests?|test[_-][^/]*)\.sh|[^/]*\.bats"
)
_LOOKALIKE = _path_ending(lambda each: each.tests.lookalikes)
_SUPPORT_FILE = _path_ending(lambda each: each.tests.support_files)
_TEST_DATA = re.compile(r"(^|/)(__(tests|mocks|snapshots|fixtures)__|test_?data|test-data)/|\.snap(shot)?$")
_TEST_FOLDER = re.compile(r"(?:^|/)(?:tests?|e2e|(?:unit|integration)[_-]?tests?|(specs?|testing))(?=/)", re.IGNORECASE)
_SCRIPT = re.compile(r"(?:^|[;&|])\s*(?:\w+=\S*\s+)*(?:(?:sh|bash|python3?|node|ruby|perl)\s+(?:-\S+\s+)*)?([\w./-]+)")


@functools.lru_cache(maxsize=16_384)  # Each verdict asks about every file of the repository.
def is_named_as_test(path: str) -> bool:
    return bool(_TEST_FILE.search(path)) and not _LOOKALIKE.search(path)


def is_support_file(path: str) -> bool:
    """Whether a runner loads this file by itself, for any test."""
    return bool(_SUPPORT_FILE.search(path))


def has_outline(path: str) -> bool:
    return bool(language_of(path).tests.outline)


@functools.lru_cache(maxsize=8)  # A verdict asks for each file several times, and a long one takes a second.
def outline(path: str, source: bytes) -> list[Unit] | None:
    """A file's tests and their checks. None if it cannot be read, which leaves its tests to the runs."""
    read = language_of(path).tests.outline
    try:
        return read(path, source) if read else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def on_test_side(paths: Iterable[str], files: Collection[str]) -> set[str]:
    """Those of `paths` that belong to the tests. `files` is the whole repository, on both sides of the change."""

    @functools.cache
    def holds_tests(folder: str) -> bool:
        return any(is_named_as_test(path) for path in files if path.startswith(folder))

    def in_test_folder(path: str) -> bool:
        # With no tests in it, `django/test` is a part of the product, and `spec` holds a specification.
        return any(
            not (found[1] or f"{path[: found.start()]}/__init__.py" in files) or holds_tests(path[: found.end() + 1])
            for found in _TEST_FOLDER.finditer(path)
        )

    files, signs = set(files), (in_test_folder, is_named_as_test, _SUPPORT_FILE.search, _TEST_DATA.search)
    return {path for path in paths if any(sign(path) for sign in signs)}


def files_with_tests(paths: Collection[str]) -> list[str]:
    """The files that are named as tests. Where hardly any are, as with mocha, all code on the tests' side."""
    named = sorted(filter(is_named_as_test, paths))
    code = {path for path in paths if language_of(path).name}
    if 10 * len(named) < len(code):  # Otherwise there is no need to look at the rest.
        code = {path for path in on_test_side(code, paths) if not _TEST_DATA.search(path)}
    return named if 10 * len(named) >= len(code) else sorted({*named, *code})


def scripts(suites: Sequence[Suite]) -> set[str]:
    """What the commands execute by name. Were that left as the base has it, editing it would pass for a fix."""
    return {
        posixpath.normpath(posixpath.join(suite.folder, word))
        for suite in suites
        for word in _SCRIPT.findall(suite.command)
    }


def container(test: str) -> str:
    """The file, package or class that a test belongs to."""
    return test.partition("::")[0]


def leaf(test: str) -> str:
    """The name or title that a test has in its source."""
    file, _, name = test.partition("::")
    if language_of(file).runner.has_titles:
        return name.rpartition(" > ")[2]
    name = name.partition("[")[0].rpartition("::")[2] if name else file
    return name.partition("/")[0] if name.startswith(("Test", "Fuzz")) else name


def identity(test: str) -> tuple[str, str]:
    """What is the same in a test's id from a run and from its source: its file, if ids name that, and its name."""
    file = container(test)
    return file if has_outline(file) and language_of(file).runner.ids_start_with_file else "", leaf(test)
