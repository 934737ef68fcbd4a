"""Which files are tests, with their data and helpers, and which are the product."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence

from autodev.agents.evidence.results import Suite

_TEST_FILE = re.compile(
    r"(^|/)(test[^/]*\.py|[^/]*_tests?\.py|[^/]*_test\.go|tests?\.(rs|[cm]?[jt]s|sh)"
    r"|[^/]*[._-](test|spec)\.[cm]?[jt]sx?|test[_-][^/]*\.([cm]?js|sh|c|cc|cpp|rb)|[^/]*_(test|spec)\.\w+|[^/]*\.bats)$"
    r"|(^|/)__tests__/.*\.[cm]?[jt]sx?$"
)
# These start like a test module, but are helpers or the product: testing.py, testimonials.py.
_LOOKALIKE = re.compile(r"(^|/)test(?!s?[_.A-Z0-9])[^/]*\.py$")
_SUPPORT = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|(jest|vitest)\.(config|setup|workspace)\.\w+|setupTests\.\w+)$"
    r"|(^|/)(__(tests|mocks|snapshots|fixtures)__|test_?data|test-data)/|\.snap$"
)
_TEST_FOLDER = re.compile(r"(?:^|/)(?:tests?|e2e|(?:unit|integration)[_-]?tests?|(specs?|testing))(?=/)", re.IGNORECASE)
_SCRIPT = re.compile(r"(?:^|[;&|])\s*(?:\w+=\S*\s+)*(?:(?:sh|bash|python3?|node|ruby|perl)\s+(?:-\S+\s+)*)?([\w./-]+)")


def is_named_as_test(path: str) -> bool:
    return bool(_TEST_FILE.search(path)) and not _LOOKALIKE.search(path)


def on_test_side(paths: Iterable[str], files: Collection[str]) -> set[str]:
    """Those of `paths` that belong to the tests. `files` is the whole repository, on both sides of the change."""
    holding_tests = {
        path[: found.end()] for path in files for found in _TEST_FOLDER.finditer(path) if is_named_as_test(path)
    }

    def in_test_folder(path: str) -> bool:
        # With no tests in it, `django/test` is a part of the product, and `spec` holds a specification.
        return any(
            path[: found.end()] in holding_tests or not (found[1] or f"{path[: found.start()]}/__init__.py" in files)
            for found in _TEST_FOLDER.finditer(path)
        )

    return {path for path in paths if is_named_as_test(path) or _SUPPORT.search(path) or in_test_folder(path)}


def scripts(suites: Sequence[Suite]) -> set[str]:
    """What the commands execute by name. Were that left as the base has it, editing it would pass for a fix."""
    return {
        posixpath.normpath(posixpath.join(suite.folder, word))
        for suite in suites
        for word in _SCRIPT.findall(suite.command)
    }
