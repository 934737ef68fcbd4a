"""Work out a package's test command: from its workflow, its scripts or its runner, after the builds that it needs."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from autodev.agents.languages.base.folder import Folder, Table, first_match, normalise
from autodev.agents.languages.javascript.managers import Manager
from autodev.agents.languages.javascript.manifest import entry_points, local_needs, needs, scripts_of
from autodev.agents.languages.javascript.scripts import BUILD_NAME, Scripts, Step

_TEST_SCRIPTS = ("test", "test:unit", "test-unit", "unit", "tests", "test:node", "test:ci")
_BY_DEFAULT = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava"}
_PLACEHOLDER = r"echo [^&;]*(&& exit \d)?"
_BUILDS = rf"{BUILD_NAME.pattern}|\b(tsc|tshy|tsup|tsdown|babel|rollup|webpack)(?![\w/-])"
_TEST_FILE = re.compile(
    r"(?:(?:^|/)(?:tests?|spec|__tests__)(?:/[^/]++)?(?:/|(?=\.))[^/]*|[._-](?:test|spec))\.[cm]?[jt]sx?$"
)
_IMPORT = re.compile(r"""(?:from|import|require)[ (]{1,2}+['"]([^'"\n]{1,200}+)['"]""")
_BUILD_FOLDERS = ("build", "dist", "lib", "out", "cjs", "esm")
_ENDINGS = ("", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".json")


class Tests(NamedTuple):
    steps: Sequence[Step] = ()
    source: str = ""

    @property
    def runners(self) -> set[str]:
        return {step.runner for step in self.steps if step.runner}

    def command(self, *, needs_builds: bool) -> str | None:
        """A test step that fails does not end the run, or one red test would hide the rest. A needed build does."""
        tests = [at for at, step in enumerate(self.steps) if step.is_test]
        if not tests:
            return None
        texts = [f"({step.text})" if " || " in step.text else step.text for step in self.steps]
        start = tests[0] if needs_builds else 0
        builds, rest = texts[:start], texts[start : tests[-1] + 1]
        each = "".join(f"{text} || failed=1; " for text in rest)
        return " && ".join([*builds, rest[0] if len(rest) == 1 else f"(failed=0; {each}exit $failed)"])


async def read_scripts(folder: Folder, manifest: Table, root: Table, manager: Manager) -> Scripts:
    async def settings(tool: str, *files: str) -> str:
        return f"{manifest.get(tool, '')}" + "".join([await folder.text(name) for name in files])

    def configs(*tools: str) -> list[str]:
        return [f"{tool}.config.{ending}" for tool in tools for ending in ("js", "cjs", "mjs", "ts", "mts", "json")]

    tap = first_match(r"(\d{1,3})", {**needs(root), **needs(manifest)}.get("tap"))
    no_coverage = {"tap": "--no-coverage" if tap and int(tap) < 18 else "--disable-coverage --allow-empty-coverage"}
    if re.search(r"collectCoverage\W+[tT]rue", await settings("jest", *configs("jest"))):
        no_coverage["jest"] = "--coverage=false"
    if re.search(r"coverage: \{[^}]{0,500}enabled: (?!false)", await settings("vitest", *configs("vitest", "vite"))):
        no_coverage["vitest"] = "--coverage.enabled=false"
    nyc = await settings("nyc", ".nycrc", ".nycrc.json", ".nycrc.yml", ".nycrc.yaml", *configs("nyc"))
    tsconfigs = [f"tsconfig{kind}.json" for kind in ("", ".test", ".spec", ".tests", ".check", ".typecheck")]
    only_checked = [name for name in tsconfigs if re.search(r'"noEmit": *true', await folder.text(name))]
    return Scripts(scripts_of(manifest), manager, no_coverage, bool(re.search(r"require\W{0,2}:", nyc)), only_checked)


def find_tests(folder: Folder, manifest: Table, scripts: Scripts, *, is_member: bool) -> Tests:
    """The first of these that calls a known runner: the workflow, the scripts, a runner among the dependencies."""
    own = folder.path("package.json")
    declared = [command for command in folder.job.commands if command.folder == folder.name]
    by_text = {each.text: steps for each in declared if _are_tests(steps := _of_job(each.text, scripts))}
    known = {text: steps for text, steps in by_text.items() if Tests(steps).runners}
    # Beside the `test` script, others mostly repeat it with coverage, or try the published package.
    from_job = [steps for text, steps in known.items() if scripts.called(text) == "test"][:1] or (
        known or by_text
    ).values()
    found = [Tests(list(dict.fromkeys(step for steps in from_job for step in steps)), folder.job.source)]
    names = [name for name in _TEST_SCRIPTS if not re.fullmatch(_PLACEHOLDER, scripts.scripts.get(name, "echo "))]
    found += [Tests(steps, own) for name in names[:2] if _are_tests(steps := scripts.run(name))][:1]
    if tests := next((each for each in found if each.runners), None) or next(filter(lambda t: t.steps, found), None):
        return tests
    if "test" in names:  # It only lints, or needs a browser. Its exit status is still worth having.
        return Tests([Step(f"{scripts.manager.name} run test", True)], own)
    defaults = [command for name, command in _BY_DEFAULT.items() if name in needs(manifest)]
    defaults += ["bun test"] if scripts.manager.name == "bun" else []
    return Tests(scripts.expand(defaults[0])) if defaults and not is_member and _test_files(folder) else Tests()


def _are_tests(steps: Sequence[Step]) -> bool:
    return any(step.is_test for step in steps)


def _of_job(command: str, scripts: Scripts) -> list[Step]:
    """A workflow does much else, so only its scripts and its calls of runners count."""
    if "$" in command:
        return []
    steps = scripts.expand(command)
    return steps if scripts.called(command) or any(step.runner for step in steps) else []


def built_members(folder: Folder, manifest: Table, members: Mapping[str, Table]) -> list[str]:
    """The local packages that this one imports from their builds, each after those that it needs itself."""

    def closure(manifest: Table, seen: set[str]) -> Iterator[str]:
        for name in local_needs(manifest, members):
            if name not in seen:
                seen.add(name)
                yield from closure(members[name], seen)
                yield name

    return [name for name in closure(manifest, {folder.name}) if _is_built(folder.at(name), members[name])]


def _is_built(folder: Folder, manifest: Table) -> bool:
    """Whether what others import from it is a file that the repository does not hold."""
    entries = entry_points(manifest)
    return bool("build" in scripts_of(manifest) and entries) and not folder.has(*entries)


def build_of_member(folder: Folder, member: str, scripts: Scripts) -> list[Step]:
    place = shlex.quote(posixpath.relpath(f"/{member}", f"/{folder.name}"))
    steps = [step.text for step in scripts.run("build")]
    path = [] if all(map(scripts.called, steps)) else ["PATH=$PWD/node_modules/.bin:$PATH"]
    return [Step(f"({' && '.join([f'cd {place}', *path, *steps])})")]


async def own_build(folder: Folder, scripts: Scripts, tests: Tests, packages: Mapping[str, Table]) -> list[Step]:
    """The build that the tests need and do not make. `packages` are this one and those that its build may make."""
    if any(re.search(_BUILDS, step.text) for step in tests.steps if not step.is_test):
        return []
    names = [name for name in ("build", "compile") if name in scripts.scripts][:1]
    if tests.source == folder.job.source != "":
        own = [command.text for command in folder.job.commands if command.folder == folder.name]
        called = map(scripts.called, takewhile(lambda command: not _are_tests(_of_job(command, scripts)), own))
        names = [name for name in dict.fromkeys(called) if BUILD_NAME.search(name) and "doc" not in name]
    is_incomplete = not all(map(folder.has, entry_points(packages[folder.name])))
    if is_incomplete and re.search(_BUILDS, scripts.scripts.get("prepare", "")):
        names = ["prepare"]  # Every install runs it, and what it built from the base is not kept.
    elif not names or not ((folder.by_convention and is_incomplete) or await _loads_a_build(folder, packages)):
        return []
    return [step._replace(is_test=False) for name in names for step in scripts.run(name)]


async def _loads_a_build(folder: Folder, packages: Mapping[str, Table]) -> bool:
    """Whether a sample of the tests imports something that a build makes."""
    unbuilt = {name: each for name, each in packages.items() if _is_built(folder.at(name), each)}
    names = tuple(f"{manifest.get('name')}/" for manifest in unbuilt.values())
    outputs = {*_BUILD_FOLDERS, *(normalise(entry).split("/")[0] for entry in entry_points(packages[folder.name]))}
    files, most = _test_files(folder), 4 if folder.name else 20
    for file in files[:: len(files) // most + 1]:
        for wanted in _IMPORT.findall(await folder.text(file)):
            path = normalise(posixpath.join(posixpath.dirname(file), wanted))
            if not wanted.startswith("."):
                is_missing = f"{wanted}/".startswith(names)
            elif folder.path(path) in unbuilt:
                is_missing = True
            else:
                stem = re.sub(r"\.[cm]?js$", "", path)
                is_there = folder.has(*(f"{stem}{index}{ending}" for index in ("", "/index") for ending in _ENDINGS))
                is_missing = not is_there and not outputs.isdisjoint([path.split("/")[0], f"{stem}.js"])
            if is_missing:
                return True
    return False


def _test_files(folder: Folder) -> list[str]:
    start = f"{folder.name}/" if folder.name else ""
    inside = (path.removeprefix(start) for path in folder.paths if path.startswith(start))
    return sorted(path for path in inside if _TEST_FILE.search(path) and "fixtures/" not in path)
