"""Runs a suite, or some of its tests, on the versions of a change."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from autodev.agents.evidence.layout import container, files_with_tests
from autodev.agents.evidence.results import Suite, SuiteRun, run_key
from autodev.agents.evidence.running import run_suite
from autodev.agents.evidence.versions import Version
from autodev.agents.languages import every
from autodev.agents.sandbox import Sandbox
from autodev.agents.sandbox_paths import BUILD_CACHE
from autodev.agents.workspace import Checkout, Mirror, Workspaces

_SAFE_CACHES = every(lambda language: language.setup.content_caches)
_MOST_ID_CHARS = 20_000  # They go to the sandbox as a part of one argument.


@dataclass
class Runner:
    """Runs suites in one checkout. `known` has the runs that need no repeating, by tree and suite."""

    workspaces: Workspaces
    name: str
    mirror: Mirror
    sandbox: Sandbox
    timeout: float
    progress: Callable[[str], None]
    known: dict[str, SuiteRun]
    files: Collection[str]  # Of the base and the head.
    watched: Mapping[str, Sequence[int]]
    used: set[str] = field(default_factory=set)  # The keys in `known` that were asked for.
    _last: tuple[str, Checkout, list[str]] | None = None  # The checkout's tree, and that tree's files.

    @functools.cached_property
    def test_files(self) -> set[str]:
        return set(files_with_tests(self.files))

    async def run(
        self,
        suite: Suite,
        version: Version,
        *,
        limit: float | None = None,
        watch: bool = False,
        warm: bool = False,
        search: bool = True,
    ) -> SuiteRun:
        """With `warm`, a run that follows another on the same tree keeps all that one compiled or wrote."""
        self.progress(f"Running `{suite.id}` on {version.name}")
        if not (warm and self._last and self._last[0] == version.tree):
            self._last = await self._check_out(version)
        _, checkout, paths = self._last
        seconds, watched = min(self.timeout, limit or self.timeout), self.watched if watch else {}
        return await run_suite(self.sandbox, checkout, suite, seconds, watched, paths=paths, search=search)

    async def _check_out(self, version: Version) -> tuple[str, Checkout, list[str]]:
        """A clean tree, but for the compilers' caches that cannot go stale."""
        with contextlib.ExitStack() as stack:
            kept = {}
            for name in _SAFE_CACHES:
                if self._last and (cache := _place(self._last[1], name)) and cache.is_dir():
                    aside = stack.enter_context(tempfile.TemporaryDirectory(dir=self.workspaces.root))
                    kept[name] = cache.rename(Path(aside, "cache"))
            checkout = await self.workspaces.checkout(self.name, self.mirror, version.commit)
            paths = await self.mirror.files(version.commit)
            for name, cache in kept.items():
                with contextlib.suppress(OSError):  # The commit has something in its place.
                    if place := _place(checkout, name):
                        place.parent.mkdir(exist_ok=True)
                        cache.rename(place)
        return version.tree, checkout, paths

    async def run_once(self, suite: Suite, version: Version, *, limit: float | None = None) -> SuiteRun:
        key = run_key(version.tree, suite.id)
        if key not in self.known:
            self.known[key] = await self.run(suite, version, limit=limit)
        self.used.add(key)
        return self.known[key]

    def alone(self, suite: Suite, tests: Collection[str]) -> Suite:
        """A suite cut down to these tests, as far as its runner can do that."""
        homes = sorted(set(map(container, tests)))
        part = suite.cut_to(homes) if all(home in self.files for home in homes) else suite
        part = part if part.only else suite
        return replace(part, tests=tuple(tests)) if part.only and sum(map(len, tests)) < _MOST_ID_CHARS else part


def _place(checkout: Checkout, cache: str) -> Path | None:
    """Where a cache lies, unless a symlink is on the way."""
    path = checkout.path / BUILD_CACHE / cache
    return path if os.path.realpath(path) == str(path) else None


def patience(run: SuiteRun, slack: float) -> float:
    """How long to wait, before calling it a hang, for tests that took as long as `run` on another version."""
    return 4 * run.seconds + slack
