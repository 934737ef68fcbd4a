"""Read a change from the mirror, and tell its tests from its product, and both from its settings and docs."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from autodev.agents.evidence.layout import container, leaf, scripts
from autodev.agents.evidence.product import find_sides
from autodev.agents.evidence.results import Suite
from autodev.agents.languages import LANGUAGES, language_of
from autodev.agents.languages.base.targets import parse_targets
from autodev.agents.workspace import Mirror
from autodev.agents.workspace.diff import RawChange, raw_changes
from autodev.agents.workspace.git import EXECUTABLE, FILE

_LARGEST_SOURCE = 2_000_000

_MAKE = re.compile(r"\bmake((?: +[\w:=.-]+)*)")
_LARGEST_RECIPE = 200_000
_EXPORTS = re.compile(rb"import\.meta\.vitest|^export |\bexports\b[.\w]* *=", re.MULTILINE)


@dataclass(frozen=True)
class ChangedFiles:
    """The files that differ between two commits. `before` and `after` hold the text of those that exist there."""

    entries: list[RawChange]
    before: dict[str, bytes]
    after: dict[str, bytes]
    tests: Collection[str]
    mixed: Collection[str] = ()  # Product files with tests inside.
    scripts: Collection[str] = ()  # What the test commands start by name.
    product: Collection[str] = ()

    @property
    def moves(self) -> dict[str, str]:
        """The earlier path of each file that was renamed and not edited."""
        gone = {source: path for path, source in self.before.items() if path not in self.after}
        return {path: gone[source] for path, source in self.after.items() if source in gone and path not in self.before}


async def read_change(mirror: Mirror, start: str, end: str, suites: Sequence[Suite]) -> ChangedFiles:
    git = mirror.git
    entries = await raw_changes(git, start, end)
    old = {entry.path: entry.old_blob for entry in entries if entry.old_mode in (FILE, EXECUTABLE)}
    new = {entry.path: entry.blob for entry in entries if entry.new_mode in (FILE, EXECUTABLE)}
    sizes = await git.sizes([*old.values(), *new.values()])
    large = {path for side in (old, new) for path, blob in side.items() if sizes[blob] > _LARGEST_SOURCE}
    contents = await git.contents(blob for blob, size in sizes.items() if size <= _LARGEST_SOURCE)
    before, after = ({path: contents[blob] for path, blob in side.items() if path not in large} for side in (old, new))
    paths = [entry.path for entry in entries]
    started = scripts([*await _with_recipes(mirror, start, suites), *await _with_recipes(mirror, end, suites)])
    # A module that runs its own doctests is the product.
    started = {path for path in paths if path in started and b"testmod()" not in after.get(path, b"")}
    sources = dict.fromkeys(paths, b"") | before | after
    sides = await find_sides(mirror, end, {*await mirror.files(end), *paths}, sources) | dict.fromkeys(started, "tests")
    tests, product = ({path for path in paths if sides[path] == side} for side in ("tests", "product"))
    return ChangedFiles(entries, before, after, tests, scripts=started, product=product)


async def _with_recipes(mirror: Mirror, commit: str, suites: Sequence[Suite]) -> list[Suite]:
    """The test commands, and those that they start through `make` and package scripts."""
    found = list(suites)
    for suite in found:  # It grows as recipes call each other.
        commands = await _called(mirror, commit, suite)
        found += [inner for command in commands if (inner := Suite(suite.folder, command)) not in found]
    return found


async def _called(mirror: Mirror, commit: str, suite: Suite) -> list[str]:
    async def read(name: str) -> bytes:
        return await mirror.read(commit, posixpath.join(suite.folder, name), _LARGEST_RECIPE) or b""

    commands = []
    if _MAKE.search(suite.command):
        commands += _of_make(suite.command, (await read("Makefile")).decode(errors="replace"))
    for follow in filter(None, (language.runner.called_commands for language in LANGUAGES)):
        commands += await follow(suite.command, read)
    return commands


def _of_make(command: str, makefile: str) -> list[str]:
    rules = {name: rule for name, rule in parse_targets("make", "", makefile).rules.items() if name[0] != "."}
    targets = [word for words in _MAKE.findall(command) for word in words.split() if not re.search("^-|=", word)]
    commands = []
    for rule in (rules[target] for target in targets or list(rules)[:1] if target in rules):
        commands += [f"make {need}" for need in rule.needs if re.search("test|check", need)]
        for line in rule.lines:
            # A variable in front stands for an interpreter.
            commands.append(re.sub(r"^\$[({]\w+[)}]\S* ", "sh ", line.replace("$(MAKE)", "make").lstrip("\t @+-")))
    return commands


def with_tests_named(change: ChangedFiles, tests: Iterable[str]) -> ChangedFiles:
    """Add the files that only the ids of a run show to hold tests: to `tests`, or to `mixed` if product too."""
    names = defaultdict(set)
    for test in tests:
        if "::" in test and (path := container(test)) not in change.tests:
            names[path].add(leaf(test))
    sources = change.before | change.after
    named = names.keys() & sources.keys()
    mixed = {path for path in named if _is_product(path, sources[path], names[path])}
    tests = {*change.tests, *(named - mixed)}
    return replace(change, tests=tests, mixed=mixed, product=set(change.product) - tests)


def _is_product(path: str, source: bytes, tests: set[str]) -> bool:
    """Whether a file in which tests ran is the product too. Unless its language knows better: if it exports."""
    judge = language_of(path).tests.is_product
    return judge(path, source, tests) if judge else bool(_EXPORTS.search(source))
