"""Starts the hooks in the repository's own Python, and records the results of unittest's runner, and so of Django's."""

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


def _selected() -> list[str]:
    """The ids of the tests to run. With none, all are run."""
    import json

    try:
        with open(f"{os.environ['AUTODEV_HOOKS']}/selected.json") as file:  # noqa: PTH123
            return list(json.load(file))
    except FileNotFoundError:
        return []


def _dotted(test: str) -> str:
    """What unittest's id must contain to be this test, or to stand behind this fixture."""
    names = [name for name in test.split("::")[1:] if not name.startswith(("setUp", "tearDown"))]
    return "." if "…" in test else ".".join(["", *names, ""])


def _keep(suite: Any, wanted: set[str]) -> bool:
    """Cut a suite down to the wanted tests, and say whether to keep it. A module that failed to load is kept."""
    for name in ("subsuites", "_tests"):  # The first is of Django's parallel suite.
        if hasattr(suite, name):
            setattr(suite, name, [test for test in getattr(suite, name) if _keep(test, wanted)])
            return bool(getattr(suite, name))
    name = f".{suite.id()}." if hasattr(suite, "id") else ""
    return not name or name.startswith(".unittest.loader.") or any(part in name for part in wanted)


def _patch_unittest(module: Any) -> None:
    runner = module.TextTestRunner
    run = runner.run

    def watched(self: Any, test: Any) -> Any:
        if _is_nested():
            return run(self, test)
        self.failfast = False
        if hasattr(test, "subsuites"):
            test.failfast = False
        selected = _selected()
        if selected:
            _keep(test, set(map(_dotted, selected)))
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


def _leaf(name: str) -> str:
    return name.partition("[")[0].rpartition("::")[2]


def _chosen(items: list[Any], selected: list[str]) -> list[Any]:
    """pytest's items for these ids. An id that was shortened or cleaned stands for all cases of its function."""
    names = [item.nodeid.partition("::")[2] for item in items]
    wanted = {test.partition("::")[2] for test in selected}
    functions = set(map(_leaf, wanted.difference(names)))
    files = tuple(f"/{test}" for test in selected if "::" not in test)
    return [
        item
        for item, name in zip(items, names)  # noqa: B905
        if name in wanted or _leaf(name) in functions or f"/{item.nodeid.partition('::')[0]}".endswith(files)
    ]


def _patch_pytest(module: Any) -> None:
    """Add a plugin. With `-p`, pytest would fail wherever a command has dropped this folder from the path."""

    class Plugin:
        @module.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_configure(self, config: Any) -> None:
            config.option.maxfail = 0

        @module.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            selected = _selected()
            if selected:
                items[:] = _chosen(items, selected)

    get_config = module.get_config

    def with_plugin(*arguments: Any, **named: Any) -> Any:
        config = get_config(*arguments, **named)
        if not _is_nested():
            config.pluginmanager.register(Plugin(), "autodev-hooks")
        return config

    module.get_config = with_plugin


class _Finder:
    """Patches modules as they are imported."""

    def __init__(self, patches: dict[str, Any]) -> None:
        self.patches = patches

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in self.patches else None
        if not spec:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: Any) -> None:
            execute(module)
            try:  # noqa: SIM105
                self.patches[name](module)
            except AttributeError:  # Another release, or a module of the project's with the same name.
                pass

        spec.loader.exec_module = execute_and_patch
        return spec


def _install() -> None:
    hooks, patches = os.environ.get("AUTODEV_HOOKS"), {}
    if _is_nested():
        if "PYTEST_ADDOPTS" in os.environ:
            ours = os.environ.get("AUTODEV_PYTEST", "")
            os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(ours, "")
    elif hooks:
        patches.update({"unittest.runner": _patch_unittest, "_pytest.config": _patch_pytest})
    if hooks and hasattr(sys, "addaudithook") and os.access(f"{hooks}/watched.json", os.R_OK):
        lines = importlib.import_module("autodev_lines")
        lines.install()
        patches.update({"_pytest.assertion.rewrite": lines.patch_pytest, "inspect": lines.patch_inspect})
    for name in patches.keys() & sys.modules.keys():  # A `.pth` file has imported it.
        patches.pop(name)(sys.modules[name])
    if patches:
        sys.meta_path.insert(0, _Finder(patches))
    others = [folder for folder in sys.path if f"{folder}/sitecustomize.py" != __file__]
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))


if __name__ == "sitecustomize":
    _install()
