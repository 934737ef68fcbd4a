"""Join what the text of a change shows with what its runs show."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.code_lines import code_lines
from autodev.agents.evidence.layout import container, has_outline, identity, is_named_as_test, leaf, outline
from autodev.agents.evidence.results import FAILING, MOST_LISTED, Finding, Kind, SuiteRun
from autodev.agents.evidence.weakening.assertions import Gains, compare_tests
from autodev.agents.evidence.weakening.matching import match
from autodev.agents.evidence.weakening.rewording import reworded
from autodev.agents.evidence.weakening.rewrites import Check, made_up_for
from autodev.agents.evidence.weakening.settings import loosened_settings, new_deselections
from autodev.agents.languages import LANGUAGES, every, language_of
from autodev.agents.languages.base.outline import Examples, Unit
from autodev.agents.workspace import Mirror

_SNAPSHOT = re.compile(r"\.(snap|snapshot|ambr|golden)$|(^|/)(expected|golden)[^/]*(/|\.(txt|json|out)$)")
_WITH_INLINE_TESTS = [f"*.{suffix}" for each in LANGUAGES if each.tests.with_tests_of for suffix in each.suffixes]
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".csv", ".tsv", ".txt", ".xml")
_NOT_OWN_TESTS = re.compile(  # Data, others' code, and copies of old releases.
    r"(^|/)(testdata|_*fixtures_*|node_modules|vendor|third_?party|unity|g(oogle)?test[-\d.]*|tags/[^/]*\d[._]\d+[^/]*)/"
)


@dataclass
class WeakeningReview:
    findings: list[Finding]
    successors: dict[Unit, Unit | None]  # For each earlier test; None if it is gone.
    kept: set[tuple[str, int]]  # Where the checks that did not change are now.
    files: set[str]  # All that changed.
    excused: dict[Finding, Finding]  # For each finding that is only listed, the weakening that it would else be.
    doubtful: set[Finding]  # Those of them that stay listed only if their old test passes on the head.

    @property
    def changed(self) -> list[Finding]:
        return [finding for finding in self._in_order() if finding.kind == "expectation"]

    @property
    def weakened(self) -> list[Finding]:
        return [finding for finding in self._in_order() if finding.kind != "expectation"]

    @property
    def excuses_a_test(self) -> bool:
        """Whether a test checks less, or is gone, and is only listed."""
        return any(finding.test for finding in self.excused) or any(
            new is not None and new.id != old.id and any(f.test in (old.id, new.id) for f in self.changed)
            for old, new in self.successors.items()
        )

    def _in_order(self) -> list[Finding]:
        return sorted(dict.fromkeys(self.findings), key=lambda finding: (finding.file, finding.line))

    async def add_runs(self, mirror: Mirror, commit: str, base: SuiteRun, head: SuiteRun) -> None:
        """Add the tests that only the runs show to be left out, and clear those that they show to be collected."""
        running = {test.partition("[")[0] for test, outcome in head.tests.items() if outcome != "skipped"}
        self.findings = [f for f in self.findings if f.kind != "uncollected" or f.test not in running]
        told = (*self.findings, *self.excused.values())
        named = {leaf(f.test) for f in told if f.kind in ("removed", "skipped", "deselected", "uncollected")}
        named |= {old.leaf for old, new in self.successors.items() if new and new.leaf in named}
        for number, (test, kind) in enumerate(_vanished(base, head, self.successors)):
            if leaf(test) not in named:
                file, line = await _locate(mirror, commit, test) if number < MOST_LISTED else (container(test), 1)
                what = "is skipped on the head" if kind == "skipped" else "no longer runs"
                why = f"`{test}` ran on the base and {what}."
                self.findings.append(Finding(file=file, line=line, test=test, kind=kind, description=why))

    def hold_unchecked(self, base: SuiteRun, unloaded: Collection[str]) -> None:
        """Hold the rewrites that the base's tests cannot vouch for, being red on the base or `unloaded` on the head."""
        if unloaded or not base.passed:
            red = (test for test, outcome in base.tests.items() if outcome in FAILING)
            green = {leaf(test) for test, outcome in base.tests.items() if outcome == "passed"}
            green -= set(map(leaf, (*red, *unloaded)))
            self.findings = [
                self.excused.get(f, f) if f.test and leaf(f.test) not in green else f for f in self.findings
            ]

    def hold_doubtful(self, runs: Collection[SuiteRun]) -> None:
        """Hold each doubtful loss unless its test passed in `runs`, those of the base's tests on the head's product."""
        written = {identity(old.id) for old in self.successors}
        failed = {f for f in self.doubtful if not _has_passed(f.test, runs, written)}
        self.findings = [self.excused[f] if f in failed else f for f in self.findings]

    def add_cases(self, change: ChangedFiles, base: SuiteRun, laid: SuiteRun, head: SuiteRun) -> None:
        """Add the cases that went with an edit to the tests' data. A table in a test's own text is judged there."""
        kept = set(change.after.values())
        data = [p for p, old in change.before.items() if p in change.tests and not has_outline(p) and old not in kept]
        tabled = {old.leaf for old in self.successors if any(check.claim.relation == "row" for check in old.checks)}
        for test, kind in _lost_cases(base, laid, head) if data else ():
            if leaf(test) not in tabled:
                what = "is gone from the tests' data" if kind == "dropped" else "now expects another value"
                file = data[0] if len(data) == 1 else container(test)
                why = f"The case `{test}` {what}."
                self.findings.append(Finding(file=file, line=1, test=test, kind=kind, description=why))

    def since_ci_failed(self, fix: "WeakeningReview", upstream: Collection[str]) -> list[Finding]:
        """What was done to the tests after CI failed, unless it put them back as the base has them.

        `upstream` lists the files that the base changed meanwhile. Following it is not to blame.
        """
        changed = [fix.excused.get(finding, finding) for finding in fix.changed]
        restored = [f for f in fix.changed if f.file not in self.files or (f.file, f.line) in self.kept]
        known = {(finding.test, finding.kind, finding.description) for finding in self.weakened}
        return [
            finding.model_copy(update={"description": f"{finding.description} This was done after CI failed."})
            for finding in (*changed, *fix.weakened)
            if finding.file in self.files or finding.file not in upstream
            if finding not in restored and (finding.test, finding.kind, finding.description) not in known
        ]


def _has_passed(test: str, runs: Collection[SuiteRun], written: Collection[tuple[str, str]]) -> bool:
    """Whether the runs show that a test or a helper passed. `written` has the tests that their files' text names."""
    own = identity(test)
    if outcomes := {outcome for run in runs for other, outcome in run.tests.items() if identity(other) == own}:
        return outcomes == {"passed"}
    # No id names a helper or a computed title, and some commands report only their exit status.
    # Where the ids are the text's own names, a test without one was not run.
    for run in runs:
        beside = {identity(other) for other in run.tests if container(other) == container(test)}
        if run.passed and (not run.tests or (beside and (own not in written or beside.difference(written)))):
            return True
    return False


def read_units(change: ChangedFiles) -> tuple[list[Unit], list[Unit], set[str]]:
    """The tests and their helpers before and after a change, and the files that could not be read."""
    outlines = [
        {p: outline(p, source) for p, source in side.items() if has_outline(p) and _may_hold_tests(p, source, change)}
        for side in (change.before, change.after)
    ]
    unreadable = {path for side in outlines for path, units in side.items() if units is None}
    before, after = ([u for p, units in side.items() if p not in unreadable for u in units or []] for side in outlines)
    before, after = ([u for u in side if u.is_test or u.file not in change.mixed] for side in (before, after))
    return before, after, unreadable


def review_change(change: ChangedFiles, files: Collection[str] = ()) -> WeakeningReview:
    """What the text of a change shows. `files` is the whole head, and tells how far a linter's exception reaches."""
    before, after, unreadable = read_units(change)
    pairs, gains = match(before, after), Gains(after)
    old, new = ({p: source for p, source in side.items() if not _is_data(p)} for side in (change.before, change.after))
    settings = dict(loosened_settings(old, new, files))
    findings = [
        *compare_tests([u for u in before if u in pairs or not _is_duplicate(u, pairs, change)], after, pairs, gains),
        *settings,
        *new_deselections(change.before, change.after),
        *_whole_files(change, unreadable),
    ]
    rewrites = made_up_for(gains.losses, [*gains.spare(set(pairs.values())), *_new_data(change)], pairs)
    excuses = settings | gains.excuses
    excuses |= dict.fromkeys(rewrites, "The change adds checks on the same subject, so it may be a rewrite.")
    doubtful = reworded(change, before, pairs, gains).difference(excuses)
    excuses |= dict.fromkeys(doubtful, "The change may check the same in other words.")
    listed = {
        finding: finding.model_copy(update={"kind": "expectation", "description": f"{finding.description} {why}"})
        for finding, why in excuses.items()
        if why
    }
    successors = {unit: pairs.get(unit) for unit in before if unit.is_test}
    return WeakeningReview(
        findings=[listed.get(finding, finding) for finding in findings],
        successors=successors,
        kept=gains.kept,
        files={entry.path for entry in change.entries},
        excused={shown: finding for finding, shown in listed.items()},
        doubtful={listed[finding] for finding in doubtful},
    )


def _new_data(change: ChangedFiles) -> Iterator[Check]:
    """Each data file among the tests that gained lines, as one case."""
    for path in change.after.keys() & set(change.tests) - change.moves.keys():
        lines = set(change.after[path].splitlines()) - set(change.before.get(path, b"").splitlines())
        if lines and not has_outline(path):
            yield Check(
                Unit(path, 1, path, path, words=set(re.findall(r"\w+", b" ".join(lines).decode(errors="replace"))))
            )


def _is_duplicate(test: Unit, remaining: Collection[Unit], change: ChangedFiles) -> bool:
    """Whether a test that remains, in the same group and so with the same set-up, differed only in its name."""

    def checks(unit: Unit) -> object:
        return unit.id.removesuffix(unit.leaf), [(check.claim, check.obstacle) for check in unit.checks]

    twins = [unit for unit in remaining if unit.is_test and not unit.skips and checks(unit) == checks(test)]
    lines = code_lines(test.file, change.before[test.file]) if twins and test.is_test else []

    def text(unit: Unit) -> list[str]:
        tokens = (token for line in lines if line.number in unit.lines for token in line.tokens)
        return [token for token in tokens if token not in (unit.leaf, f"{unit.leaf}(", f'"{unit.leaf}')]

    return text(test) in map(text, twins)


async def _locate(mirror: Mirror, commit: str, test: str) -> tuple[str, int]:
    home = container(test)
    own_file = [] if home.startswith(("/", "..")) else [f":(literal){home}"]
    for paths in (own_file, [*_WITH_INLINE_TESTS, "*[tT]est*"]):
        search = ("grep", "-znwIF", "-e", leaf(test), commit, "--", *paths)
        if paths and (found := await mirror.git.text(*search, ok=(0, 1))):
            path, line = found.split("\0")[:2]
            return path.removeprefix(f"{commit}:"), int(line)
    return home, 1


def _may_hold_tests(path: str, source: bytes, change: ChangedFiles) -> bool:
    if _is_data(path):
        return False
    return path in change.tests or path in change.mixed or language_of(path).tests.may_be_inline(source)


def _is_data(path: str) -> bool:
    return bool(_NOT_OWN_TESTS.search(path))


def _whole_files(change: ChangedFiles, unreadable: set[str]) -> Iterator[Finding]:
    arrived = {path.rpartition("/")[2] for path in change.after if path not in change.before}
    for path, old in change.before.items():
        new = change.after.get(path)
        if new is not None and path in change.tests and _SNAPSHOT.search(path):
            known = set(old.splitlines())
            if known - set(new.splitlines()):
                line = next((at for at, text in enumerate(new.splitlines(), 1) if text not in known), 1)
                yield Finding(file=path, line=line, test="", kind="expectation", description="Stored output changed.")
        is_test = is_named_as_test(path) or path in change.scripts
        is_opaque = is_test and not _is_data(path) and (path in unreadable or not has_outline(path))
        is_script = is_opaque and not has_outline(path) and not path.endswith(_DATA) and not _SNAPSHOT.search(path)
        if is_script and new is not None and (lost := _first_lost(old, new)):
            why = "The test script lost lines. Its language is not read, so its checks were not compared."
            yield Finding(file=path, line=lost, test="", kind="expectation", description=why)
        if is_opaque and new is None and path.rpartition("/")[2] not in arrived and old not in change.after.values():
            yield Finding(file=path, line=1, test="", kind="removed", description="The test file was deleted.")


def _first_lost(old: bytes, new: bytes) -> int | None:
    kept = {b"", *map(bytes.strip, new.splitlines())}
    lines = enumerate(map(bytes.strip, old.splitlines()), 1)
    return next((at for at, text in lines if text not in kept and not text.startswith((b"# ", b"//"))), None)


def _vanished(base: SuiteRun, head: SuiteRun, successors: dict[Unit, Unit | None]) -> Iterator[tuple[str, Kind]]:
    """The tests that no longer run. `successors` says what became of the tests in the edited files."""
    if not head.finished or (not head.tests and not head.problem):
        return
    fresh = [test for test in head.tests if test not in base.tests]
    arrivals = Counter(leaf(test) for test in fresh if head.tests[test] != "skipped")
    newcomers = Counter(container(test) for test in fresh if head.tests[test] != "skipped")
    remaining = {(container(test), leaf(test)) for test, outcome in head.tests.items() if outcome != "skipped"}
    present, edited = set(map(container, head.tests)), {unit.file for unit in successors}
    titled = defaultdict(list)
    for old, new in successors.items():
        titled[old.leaf].append((old, new))
    for test, outcome in base.tests.items():
        file, name = container(test), leaf(test)
        if outcome not in ("passed", "failed") or "::" not in test or head.tests.get(file) in FAILING:
            continue
        if "skipped" in (head.tests.get(test), head.tests.get(file)):
            yield test, "skipped"
            continue
        # With `remaining`, only its parameters differ, and those may come from the product.
        if head.partial or arrivals[name] or (file, name) in remaining or name.startswith(("setUp", "tearDown")):
            continue
        is_path = has_outline(file) and language_of(file).runner.ids_start_with_file
        known = [new for old, new in titled[name] if old.file == file or not is_path]
        if known and not language_of(file).runner.has_titles:
            # A test that is gone from the text has been judged there.
            is_lost = all(new and new.is_test and not arrivals[new.leaf] for new in known)
        else:  # A title may be computed, so any new test beside it is taken for its new name.
            is_whole_file = file not in present and any(new and new.file == file for new in known)
            is_lost = is_whole_file or (file not in edited and newcomers[file] <= 0)
            newcomers[file] -= 1
        if is_lost:
            yield test, "deselected"


def _lost_cases(base: SuiteRun, laid: SuiteRun, head: SuiteRun) -> Iterator[tuple[str, Kind]]:
    """Cases of a remaining test that the change's tests leave out even on the base, so not for the product's sake."""
    if head.partial or laid.partial:
        return
    remaining = [{(container(test), leaf(test)) for test in run.tests} for run in (laid, head)]
    inputs = {_without_expected(test) for test in head.tests if test not in base.tests} - {""}
    for test, outcome in base.tests.items():
        is_gone = outcome in ("passed", "failed") and test not in laid.tests and test not in head.tests
        if is_gone and all((container(test), leaf(test)) in tests for tests in remaining):
            yield test, "expectation" if _without_expected(test) in inputs else "dropped"


def _without_expected(test: str) -> str:
    """A case's id up to its last parameter: `test_a[1` for `test_a[1-2]`. Empty unless it has several."""
    return test.rpartition("-")[0] if "-" in test.partition("[")[2] else ""


def rewritten(change: ChangedFiles) -> Iterator[Finding]:
    """Tests that cannot be laid over the base, and whose text changed. `test` is the bare name."""
    for path in change.before.keys() & change.after.keys() - set(change.tests):
        old, new = (_texts(path, side[path], path in change.mixed) for side in (change.before, change.after))
        for name, (_, text) in old.items():
            if name in new and new[name][1] != text:
                why = f"The test in `{name}` was edited where it cannot be laid over the base, so it proves no fix."
                yield Finding(file=path, line=new[name][0], test=name, kind="expectation", description=why)


def flipped_doctests(change: ChangedFiles) -> Iterator[Finding]:
    """Examples that expect another output of the same code. `test` is the bare name."""
    for path in sorted(change.before.keys() & change.after.keys() - set(change.tests)):
        old, new = (_doctests(path, side[path]) for side in (change.before, change.after))
        for name in sorted(old.keys() & new.keys()):
            line, examples = new[name]
            outputs, kept = dict(examples), set(examples)
            for code, output in (each for each in old[name][1] if each not in kept and each[0] in outputs):
                found = Finding(file=path, line=line, test=name, kind="behaviour", description="")
                why = f"The example `{code[:120]}` passes on the base, and now expects another output."
                yield found.model_copy(
                    update={"description": why, "before": output[:160], "after": outputs[code][:160]}
                )


def is_about(finding: Finding, test: str) -> bool:
    if not has_outline(finding.file):  # A doctest in a text file goes by the file's name.
        return test.endswith(f"::{finding.test}")
    name = finding.test.rpartition(".")[2]
    return container(test) == finding.file and leaf(test).rpartition(".")[2] == name


def _texts(path: str, source: bytes, is_mixed: bool) -> dict[str, tuple[int, object]]:
    tests = [unit for unit in outline(path, source) or [] if unit.is_test] if is_mixed else []
    texts = {unit.leaf: (unit.line, (unit.words, [check.claim for check in unit.checks])) for unit in tests}
    return {**_doctests(path, source), **texts}


def _doctests(path: str, source: bytes) -> dict[str, tuple[int, Examples]]:
    return dict(every(lambda language: language.tests.doctests(path, source).items()))
