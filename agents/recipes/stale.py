"""See that the tests load a checkout's own code, and not what set-up built from the base.

With the product's files emptied, tests must fail. One that passes until set-up's files are emptied too uses a build.
"""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from autodev.agents.evidence.layout import on_test_side, scripts
from autodev.agents.evidence.results import SuiteRun
from autodev.agents.languages import LANGUAGES, every, language_of
from autodev.agents.projects import Project
from autodev.agents.recipes.recipe import suites_of

# With these empty, tests would fail whatever they load.
_TOOLING = re.compile(r"(^|/)(\.|(scripts?|tools?|bin|docs?|examples?)/|(manage|runtests|build|\w+file)\.\w+$)|\.conf")
_BUILT = (*every(lambda language: language.suffixes), "so", "a", "o", "node", "wasm", "class", "jar", "dll")


def product_files(project: Project, paths: Collection[str]) -> set[str]:
    manifests = every(lambda language: language.manifests)
    sources = {path for path in paths if language_of(path).name and posixpath.basename(path) not in manifests}
    sources -= on_test_side(sources, paths) | scripts(suites_of(project))
    return {path for path in sources if not _TOOLING.search(path)}


def emptying(paths: Iterable[str]) -> str:
    """Shell code that empties these files."""
    return f'for file in {shlex.join(f"./{path}" for path in paths)}; do [ -L "$file" ] || : >"$file"; done'


def emptying_builds(generated: Iterable[str]) -> str:
    """Shell code that empties the code and programs among what set-up made. A file with the version is no build."""
    kinds = " -o ".join(f"-name '*.{suffix}'" for suffix in _BUILT)
    find = f"find {shlex.join(f'./{path}' for path in generated)} -type f ! -iname '*version*'"
    return f"""{find} \\( {kinds} -o -perm -100 \\) -exec sh -c 'for file; do : >"$file"; done' - {{}} +"""


def passing(runs: Mapping[str, SuiteRun]) -> set[str]:
    """The tests that pass. A suite that reports none stands for its own."""
    tests = {test for run in runs.values() for test, outcome in run.tests.items() if outcome == "passed"}
    return tests | {name for name, run in runs.items() if run.passed and not run.tests}


def rebuilds(project: Project) -> Iterator[Project]:
    """The project with a command before its tests that may build them anew. It has no network there."""
    for package in project.packages:
        programs = {needed.program for needed in package.toolchains}
        own = [each for each in LANGUAGES if programs & {toolchain.program for toolchain in each.toolchains}]
        commands = [*(command for each in own for command in each.setup.rebuilds), *reversed(package.setup)]
        # A build may take several commands, which come after the install.
        commands += [" && ".join(package.setup[start:]) for start in reversed(range(len(package.setup) - 1))]
        for command in dict.fromkeys(commands if package.setup else ()):
            yield replace(project, before_tests=package.from_root(command))
