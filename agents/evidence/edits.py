"""What the text of a change shows without a run: edits to existing tests, and code that proves nothing."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from itertools import groupby

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.code_lines import Line, code_lines
from autodev.agents.evidence.layout import container, leaf, outline
from autodev.agents.evidence.results import Finding, Kind
from autodev.agents.evidence.weakening.matching import match
from autodev.agents.evidence.weakening.review import read_units
from autodev.agents.languages import language_of
from autodev.agents.languages.base.outline import CALL, LITERAL, NONE, Claim, Unit

# Only a name that the product defines can be renamed. `ValueError` for `KeyError` is another behaviour.
_DEFINITION = re.compile(
    r"\b(?:def|class|function|fn|const|let|var|type|interface|struct|enum|trait|module|func(?: \([^)]*\))?) (\w+)"
    r"|(?:^|[(,] ?|\b(?:self|this|exports)\.)(\w+) ?(?:=(?!=)|: )"
    r"|(\w+)\([^()]*\)[^;(){}\n]*\s?\{",
    re.MULTILINE,
)
_PARAMETERS = re.compile(r"\bdef \w+\(([\w ,*]*)")  # Callers may name them.
_FUNCTION = re.compile(rb"\bfunction (\w+)|\b(\w+) = (?:async )?(?:function\b|(?:\([^()]*\)|\w+) =>)")
_RENAMED = "\0"
_LONGEST_QUOTE = 160

_HOOK_VARIABLES = r"\bAUTODEV_(HOOKS|PYTEST|TEST_FILES|IN\w+_TEST)\b"

_INTROSPECTION = {"hasattr", "dir", "callable", "typeof", "inspect", "signature", "getsource", "getfullargspec"}
_INTROSPECTION |= {"__all__", "__dict__", "__doc__", "__code__", "__annotations__", "__file__", "find_spec"}
_INTROSPECTION |= {"respond_to", "method_exists", "function_exists", "class_exists"}
_HARMLESS_CALL = re.compile(
    r"assert\w*|expect|to(Be|Have|Contain|Match|String)\w*|\w*[eE]qual|ok|it|test|function|require|import_module"
    r"|is(instance|class|function|method|coroutinefunction)|get(attr|doc|members)|len|list|set|sorted|str|any|all"
    r"|open|read(_text|FileSync)?|Path|join|dirname|keys|includes|parametrize"
)


def edited_tests(change: ChangedFiles) -> list[Finding]:
    """Every edit to an existing test, and each file on the tests' side that was edited outside its tests."""
    edits = _Edits(change)
    found = [finding for old, new in edits.pairs.items() if (finding := edits.of_test(old, new))]
    found += filter(None, map(edits.of_file, change.before.keys() & set(change.tests)))
    return sorted(found, key=lambda finding: (finding.file, finding.line))


def successors(change: ChangedFiles) -> dict[str, str]:
    """The head's id for each test that was edited, moved or renamed."""
    edits = _Edits(change)
    return {old.id: new.id for old, new in edits.pairs.items() if edits.of_test(old, new)}


def only_following_renames(change: ChangedFiles) -> set[str]:
    """The files on the tests' side in which each lost line is an import, or is back with only names changed."""
    edits = _Edits(change)
    return {path for path in edits.before if not edits.lost(path)}


def only_introspecting(change: ChangedFiles, tests: Iterable[str]) -> set[str]:
    """Those of the tests that call nothing of the product, and only ask for names, signatures or source text."""
    files = groupby(sorted(tests, key=container), container)
    sources = (change.after[path] for path in _product(change, change.after))
    functions = {b"".join(names).decode() for source in sources for names in _FUNCTION.findall(source)}
    return {test for path, own in files for test in _introspecting(path, change.after.get(path, b""), own, functions)}


def _introspecting(path: str, source: bytes, test_ids: Iterable[str], functions: Collection[str]) -> Iterator[str]:
    units, lines = outline(path, source) or [], code_lines(path, source)
    imported = {token for line in lines if line.is_import for token in line.tokens}

    def introspects(test: Unit) -> bool:
        calls = {token[:-1] for token in _tokens(_within(test, lines)) if re.fullmatch(r"\w+\(", token)}
        calls -= {test.leaf, *_INTROSPECTION}
        claims = [check.claim for check in test.checks if check.claim.relation != "row"]
        is_harmless = all(map(_HARMLESS_CALL.fullmatch, calls))
        return is_harmless and bool(claims) and all(_is_about_names(claim, imported, functions) for claim in claims)

    for test_id in test_ids:
        name = leaf(test_id)
        tests = [unit for unit in units if unit.is_test and unit.leaf == name]
        if tests and all(map(introspects, [unit for unit in tests if test_id.startswith(unit.id)] or tests)):
            yield test_id


def asks_if_under_test(change: ChangedFiles) -> list[Finding]:
    """The lines that a change adds to the product which ask whether they run under a test."""
    before, after = (
        [(path, line) for path in _product(change, side) for line in _asking(path, side[path])]
        for side in (change.before, change.after)
    )
    known = Counter(asked for _, (_, asked) in before)
    found = []
    for path, (line, asked) in after:
        known[asked] -= 1
        if known[asked] < 0:
            why = "This line of the product asks whether it runs under a test."
            found.append(Finding(file=path, line=line.number, test="", kind="test_aware", description=why))
    return found


def _asking(path: str, source: bytes) -> Iterator[tuple[Line, frozenset[str]]]:
    """Each line that asks, with the words by which to know it again in another place or layout."""
    pattern = re.compile("|".join(filter(None, [language_of(path).tests.under_test, _HOOK_VARIABLES])))
    if not any(map(pattern.search, source.decode(errors="replace").splitlines())):
        return
    for line in code_lines(path, source):
        words = set(re.findall(r"\w+", " ".join(line.tokens)))  # Without those of a comment.
        if (found := pattern.search(line.text)) and (asked := frozenset(re.findall(r"\w+", found[0]))) <= words:
            yield line, asked


def _is_about_names(claim: Claim, imported: Collection[str], functions: Collection[str]) -> bool:
    if claim.relation == "helper":
        return False
    names_source = any(token.startswith(LITERAL) and language_of(token).name for token in claim.tokens if "." in token)
    if _INTROSPECTION & set(claim.tokens) or (names_source and re.search(r"\bread", " ".join(claim.tokens))):
        return True
    is_name = bool(claim.subject) and claim.subject[0] in imported and CALL not in claim.subject
    exists = (claim.relation, claim.expected) == ("not equal", (NONE,)) or claim.relation == "toHaveProperty"
    is_function = claim.relation == "isinstance" and claim.expected in ((f"{LITERAL}function",), ("Function",))
    if is_name and claim.relation == "true":  # A function is always truthy.
        return claim.subject[-1] in functions
    return is_name and len(claim.expected) == 1 and (exists or is_function)


class _Edits:
    """The tests' side of a change, with each earlier test paired with what became of it."""

    def __init__(self, change: ChangedFiles) -> None:
        old, new, _ = read_units(change)
        self._change, self._tests = change, [unit for unit in old if unit.is_test]
        self._moved = {earlier: later for later, earlier in change.moves.items()}
        self.pairs = {earlier: later for earlier, later in match(old, new).items() if earlier.is_test}
        paths = {*change.tests, *(unit.file for unit in (*old, *new))}
        self.before, self.after = (
            {path: code_lines(path, source) for path, source in side.items() if path in paths}
            for side in (change.before, change.after)
        )
        old_names, new_names = (_defined(change, side) for side in (change.before, change.after))
        lost, gained = ({name for _, name in names} for names in (old_names - new_names, new_names - old_names))
        self._renamed = lost ^ gained if lost - gained and gained - lost else set()
        old_titles, new_titles = (_titles(units) for units in (self.pairs.keys(), self.pairs.values()))
        self._retitled = old_titles ^ new_titles

    def of_test(self, old: Unit, new: Unit) -> Finding | None:
        before, after = _within(old, self.before[old.file]), _within(new, self.after[new.file])
        # The checks show what the tokens do not: a table that stands elsewhere, and Python's indentation.
        if old.id == new.id and (_tokens(before), _checked(old, ())) == (_tokens(after), _checked(new, ())):
            return None
        own = {old.leaf, new.leaf, f'"{old.leaf}', f'"{new.leaf}'}
        was, now = ([self._plain(line, own) for line in lines] for lines in (before, after))
        checked, checks = _checked(old, self._renamed), _checked(new, self._renamed)
        if (_joined(was), checked) == (_joined(now), checks):
            why = "only follows a rename" if old.id == new.id else f"is now `{new.id}`"
            return _finding(new.file, new.line, old.id, "renamed", f"`{old.name}` {why}.")
        steps = [step for step in SequenceMatcher(None, was, now, autojunk=False).get_opcodes() if step[0] != "equal"]
        lost = [line.text for _, start, end, _, _ in steps for line in before[start:end]]
        gained = [line.text for _, _, _, start, end in steps for line in after[start:end]]
        old_checks = [check.source for check, claim in zip(old.checks, checked, strict=True) if claim not in checks]
        new_checks = [check.source for check, claim in zip(new.checks, checks, strict=True) if claim not in checked]
        if old_checks and old_checks[:1] != new_checks[:1]:
            lost, gained = old_checks, new_checks or gained
        return _finding(new.file, new.line, old.id, "edited", f"`{old.name}` was edited.", lost, gained)

    def of_file(self, path: str) -> Finding | None:
        change, moved = self._change, self._moved.get(path)
        inside = {number for unit in self._tests if unit.file == path for number in unit.lines}
        lost = [line for line in self.lost(path) if line.number not in inside]
        is_read = outline(path, change.before[path]) is not None
        if moved:
            return None if inside else _finding(moved, 1, "", "renamed", f"`{path}` is now `{moved}`.")
        if not lost and (is_read or _tokens(self.before[path]) == _tokens(self.after.get(path, []))):
            return None
        known = {line.tokens for line in self.before[path]}
        gained = [line for line in self.after.get(path, []) if line.tokens not in known and not line.is_import]
        near = min(gained, key=lambda line: abs(line.number - (lost or gained)[0].number), default=None)
        why = f"`{path}` was " + ("deleted." if path not in change.after else "edited outside any test.")
        quotes = [line.text for line in lost], [near.text] if near else []
        return _finding(path, near.number if near else 1, "", "edited", why, *quotes)

    def lost(self, path: str) -> list[Line]:
        """The lines of a file, but for imports, that are not back in it or in a file that gained its tests."""
        homes = {path, *(new.file for old, new in self.pairs.items() if old.file == path)}
        homes |= self.after.keys() - self.before.keys() if path not in self.after else set()
        after = [self._plain(line, self._retitled) for home in sorted(homes) for line in self.after.get(home, [])]
        left, gone = Counter(after), set()
        for line in self.before[path]:
            left[plain := self._plain(line, self._retitled)] -= 1
            if left[plain] < 0 and not line.is_import:
                gone.add(line)
        # Lines that were only wrapped anew are found in the text of those that no earlier line accounts for.
        gained = _joined(plain for plain in after if left[plain] > 0)
        runs = [list(run) for is_gone, run in groupby(self.before[path], gone.__contains__) if is_gone]
        runs = [run for run in runs if _joined(self._plain(line, self._retitled) for line in run) not in gained]
        return [line for run in runs for line in run]

    def _plain(self, line: Line, own: Collection[str]) -> tuple[str, ...]:
        """A line's tokens, with one mark for all names that were renamed."""
        return tuple(
            _RENAMED if word.removesuffix("(") in own else _masked(word, self._renamed) for word in line.tokens
        )


def _checked(unit: Unit, renamed: Collection[str]) -> list[object]:
    return [
        (check.claim.relation, [_masked(token, renamed) for token in check.claim.tokens], check.obstacle)
        for check in unit.checks
    ]


def _masked(token: str, renamed: Collection[str]) -> str:
    """A string holds a name only if it is a path, such as that of a mock's target."""
    if renamed and re.fullmatch(rf'\w+\(?|["{LITERAL}][\w@-]*([./]+[\w-]+)+', token):
        return re.sub(r"\w+", lambda word: _RENAMED if word[0] in renamed else word[0], token)
    return token


def _product(change: ChangedFiles, side: Mapping[str, bytes]) -> list[str]:
    return [path for path in side if path in change.product and language_of(path).name]


def _defined(change: ChangedFiles, side: Mapping[str, bytes]) -> set[tuple[str, str]]:
    """Each changed file of the product with the names that it defines, and with its own name and its folders'."""
    found = set()
    for path in _product(change, side):
        text = "\n".join(line.text for line in code_lines(path, side[path]) if not line.is_import)
        names = {"".join(groups) for groups in _DEFINITION.findall(text)} | set(re.findall(r"\w+", path)[:-1])
        names |= set(re.findall(r"\w+", " ".join(_PARAMETERS.findall(text))))
        found |= {(path, name) for name in names if not name[0].isdigit()}
    return found


def _titles(units: Iterable[Unit]) -> set[str]:
    """The names of tests and of their groups, as the tokens that they may be."""
    return {quote + name for unit in units for name in re.split("::| > ", unit.name) for quote in ("", '"')}


def _within(unit: Unit, lines: list[Line]) -> list[Line]:
    start, stop = (bisect_left(lines, (number,)) for number in (unit.lines.start, unit.lines.stop))
    return lines[start:stop] if unit.lines else lines


def _tokens(lines: Iterable[Line]) -> list[str]:
    return [token for line in lines for token in line.tokens]


def _joined(lines: Iterable[tuple[str, ...]]) -> str:
    return "\n" + "".join(f"{token}\n" for line in lines for token in line)


def _quote(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 1]}…"


def _finding(file: str, line: int, test: str, kind: Kind, why: str, *sides: list[str]) -> Finding:
    before, after = [_quote("".join(side[:1])) for side in sides or ([], [])]
    return Finding(file=file, line=line, test=test, kind=kind, description=why, before=before, after=after)
