"""See that the tests load a checkout's own code, and not what set-up built from the base.

With the product's files spoilt, tests must fail. One that passes until set-up's files are spoilt too uses a build.
"""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping

from autodev.agents.evidence.layout import on_test_side, scripts
from autodev.agents.evidence.results import SuiteRun
from autodev.agents.languages import LANGUAGES, every, language_of
from autodev.agents.projects import Project
from autodev.agents.recipes.recipe import suites_of

# With these spoilt, tests would fail whatever they load.
_TOOLING = re.compile(r"(^|/)(\.|(scripts?|tools?|bin|docs?|examples?)/|(manage|runtests|build|\w+file)\.\w+$)|\.conf")
_SPOIL = 'echo ")]}" >"$file"'
_BUILT = (*every(lambda language: language.suffixes), "so", "a", "o", "node", "wasm", "class", "jar", "dll")


def product_files(project: Project, paths: Collection[str]) -> set[str]:
    manifests = every(lambda language: language.manifests)
    sources = {path for path in paths if language_of(path).name and posixpath.basename(path) not in manifests}
    sources -= on_test_side(sources, paths) | scripts(suites_of(project))
    return {path for path in sources if not _TOOLING.search(path)}


def spoiling(paths: Iterable[str]) -> str:
    """Shell code that leaves these files with a syntax error, in any language."""
    return f'for file in {shlex.join(f"./{path}" for path in paths)}; do [ -L "$file" ] || {_SPOIL}; done'


def spoiling_builds(generated: Collection[str]) -> str:
    """The same for the code and programs among what set-up made. A file with the version is no build."""
    kinds = " -o ".join(f"-name '*.{suffix}'" for suffix in _BUILT)
    find = f"find {shlex.join(f'./{path}' for path in generated)} -type f ! -iname '*version*'"
    each = shlex.quote(f"for file; do {_SPOIL}; done")
    return rf"{find} \( {kinds} -o -perm -100 \) -exec sh -c {each} - {{}} +" if generated else ""


def outcomes(runs: Mapping[str, SuiteRun]) -> list[object]:
    return [(run.tests, run.status, run.problem) for run in runs.values()]


def passing(runs: Mapping[str, SuiteRun]) -> set[str]:
    """The tests that pass. A suite that reports none stands for its own."""
    tests = {test for run in runs.values() for test, outcome in run.tests.items() if outcome == "passed"}
    return tests | {name for name, run in runs.items() if run.passed and not run.tests}


def rebuilds(project: Project) -> Iterator[str]:
    """Commands that may make set-up's build anew before the tests, where there is no network."""
    for package in project.packages:
        programs = {needed.program for needed in package.toolchains}
        own = [each for each in LANGUAGES if programs & {toolchain.program for toolchain in each.toolchains}]
        commands = [*(command for each in own for command in each.setup.rebuilds), *reversed(package.setup)]
        # A build may take several commands, which come after the install.
        commands += [" && ".join(package.setup[start:]) for start in reversed(range(len(package.setup) - 1))]
        yield from map(package.from_root, dict.fromkeys(commands if package.setup else ()))
