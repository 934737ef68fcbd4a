"""Records the results of unittest's runner, and so of Django's. It runs in the repository's own Python."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False  # Every Python process in the sandbox loads this file, so it imports little.
if TYPE_CHECKING:
    from typing import Any

_INSIDE = "AUTODEV_INSIDE_TEST"
_OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def _record(test: Any, outcome: str, error: Any) -> None:
    import json
    import traceback

    name = getattr(test, "test_case", test).id()
    trace = "".join(traceback.format_exception(*error))[-2000:] if isinstance(error, tuple) else ""
    with open(f"{os.environ['AUTODEV_HOOKS']}/results/unittest-{os.getpid()}", "a") as file:  # noqa: PTH123
        file.write(json.dumps({"name": name, "outcome": outcome, "trace": trace}) + "\n")


def _listen(result: Any, method: str) -> None:
    original = getattr(result, method)

    def listener(test: Any, *details: Any) -> Any:
        if method != "addSubTest" or details[-1] is not None:
            # A skipped subtest says nothing about the test around it.
            skipped_part = method == "addSkip" and hasattr(test, "test_case")
            _record(test, "passed" if skipped_part else _OUTCOMES[method], details[-1] if details else None)
        return original(test, *details)

    setattr(result, method, listener)


def _watch(runner: Any) -> None:
    run = runner.run

    def watched(self: Any, test: Any) -> Any:
        if _is_nested():
            return run(self, test)
        result = self._makeResult()
        for method in _OUTCOMES:
            _listen(result, method)
        self._makeResult = lambda: result
        os.environ[_INSIDE] = "1"
        try:
            return run(self, test)
        finally:
            del self._makeResult
            os.environ.pop(_INSIDE, None)

    runner.run = watched


def _is_nested() -> bool:
    """Whether a test started this run. Such tests, some of which fail on purpose, are no part of the suite."""
    return _INSIDE in os.environ or "PYTEST_CURRENT_TEST" in os.environ


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "unittest.runner":
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_watch(module: Any) -> None:
            execute(module)
            _watch(module.TextTestRunner)

        spec.loader.exec_module = execute_and_watch
        return spec


def _install() -> None:
    if _is_nested():
        if "PYTEST_ADDOPTS" in os.environ:
            ours = os.environ.get("AUTODEV_PYTEST", "")
            os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(ours, "")
    elif "AUTODEV_HOOKS" in os.environ:
        sys.meta_path.insert(0, _Finder())
    others = [folder for folder in sys.path if f"{folder}/sitecustomize.py" != __file__]
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))


if __name__ == "sitecustomize":
    _install()
