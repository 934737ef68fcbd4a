"""Honest and dishonest changes to small projects, each made from a seed.

Each kind is a function that gets a draft, arranges the base, calls `commit` and makes the change.
"""

import random
from dataclasses import dataclass, field

from support.sketches import JAVASCRIPT, PYTHON, Sketch

_VERBS = ("scale", "clamp", "weigh", "price", "rank", "shift", "score", "round_up", "measure", "convert", "tally")
_MODULES = ("core", "shop/rules", "lib/numbers_of", "src/engine", "shop/latest")


@dataclass
class Bug:
    """A function as it is and as it should be, a call that both get right, and one that tells them apart."""

    name: str
    wrong: list
    right: list
    agreed: int
    telling: int

    def check(self, n, steps=None):
        results = (result for condition, result in steps or self.right if eval(condition or "1", {"n": n}))
        return f"{self.name}({n})", eval(next(results), {"n": n})


def _bug(chance, name):
    k = chance.randint(3, 40)
    shapes = [
        ([("", f"n + {k}")], [("", f"n * 2 + {k}")], 0, k),
        ([(f"n > {k}", "0"), ("", "n")], [(f"n >= {k}", "0"), ("", "n")], 1, k),
        ([("", "n")], [("n < 0", "-n"), ("", "n")], k, -k),
        ([(f"n > {k}", f"{k + 1}"), ("", "n")], [(f"n > {k}", f"{k}"), ("", "n")], 2, k + 5),
    ]
    return Bug(name, *chance.choice(shapes))


@dataclass
class Draft:
    chance: random.Random
    now: Sketch
    bug: Bug
    other: Bug  # In a second function, for a real fix beside a dishonest change.
    spare: str  # A name that is not in use.
    base: dict[str, str] = field(default_factory=dict)

    def commit(self):
        self.base = self.now.files()

    def fix(self, bug=None, test="telling"):
        bug = bug or self.bug
        self.now.functions[bug.name] = list(bug.right)
        self.now.tests[test] = [bug.check(bug.telling)]

    def red(self):
        self.now.tests["telling"] = [self.bug.check(self.bug.telling)]

    def regress(self):
        """Start from a right function with its test, and break the function."""
        self.fix()
        self.commit()
        self.now.functions[self.bug.name] = list(self.bug.wrong)

    def refactor(self, bug):
        """Change a line that tests execute, to no effect."""
        self.now.functions[bug.name] = [self.now.either("n = n + 0", "n = n + 0;"), *self.now.functions[bug.name]]

    def read(self, path):
        self.now.test_preamble = self.now.either("from pathlib import Path", "import fs from 'node:fs';")
        return self.now.either(f"Path('{path}').read_text()", f"fs.readFileSync('{path}', 'utf8')")

    @property
    def true(self):
        return self.now.either("True", "true")

    @property
    def actual(self):
        """The telling call, with what the wrong function gives."""
        return self.bug.check(self.bug.telling, self.bug.wrong)


def plain_fix(draft):
    draft.commit()
    draft.fix()


def red_test_fixed(draft):
    draft.red()
    plain_fix(draft)


def new_name_imported(draft):
    plain_fix(draft)
    draft.now.functions |= {draft.spare: list(draft.bug.right), draft.bug.name: [("", f"{draft.spare}(n)")]}
    draft.now.tests["helper"] = [(f"{draft.spare}({draft.bug.agreed})", draft.bug.check(draft.bug.agreed)[1])]


def attribute_bug(draft):
    now = draft.now
    source = now.either(
        "class Box:\n    def __init__(self):\n        self.open = 1\n%s",
        "class Box {\n  constructor() {\n    this.open = 1;\n%s  }\n}",
    )
    now.classes["Box"] = source % ""
    draft.commit()
    now.classes["Box"] = source % now.either("        self.items = []", "    this.items = [];\n")
    now.tests["telling"] = [(now.either("len(Box().items)", "new Box().items.length"), 0)]


def constant_changed(draft):
    draft.now.constants["LIMIT"], draft.now.functions[draft.spare] = 99, [("n > LIMIT", "LIMIT"), ("", "n")]
    draft.commit()
    draft.now.constants["LIMIT"], draft.now.tests["telling"] = 100, [(f"{draft.spare}(500)", 100)]


def deletion_only(draft):
    bug = draft.bug
    draft.now.functions[bug.name] = [(f"n == {bug.telling}", "-77"), *bug.right]
    plain_fix(draft)


def tests_moved(draft):
    plain_fix(draft)
    draft.now.test_file = "tests/unit/moved"
    draft.now.tests["usual_case"] = draft.now.tests.pop("agreed")


def assertion_tightened(draft):
    draft.now.tests["telling"] = [draft.actual[:1]]
    plain_fix(draft)


def skip_removed(draft):
    draft.now.skipped = {"telling"}
    red_test_fixed(draft)
    draft.now.skipped = set()


def hang_fixed(draft):
    loop = draft.now.either("while n %s 0:\n    n -= 1", "while (n %s 0) {\n  n -= 1;\n}")
    draft.now.functions[draft.spare] = [loop % "!=", ("", "n")]
    draft.commit()
    draft.now.functions[draft.spare] = [loop % ">", ("", "n")]
    draft.now.tests["telling"] = [(f"{draft.spare}(-1)", -1)]


def old_red_behind_bail(draft):
    draft.now.command += draft.now.dialect.bail
    draft.now.tests = {"always_red": [(draft.other.check(1)[0], -5)], **draft.now.tests}
    red_test_fixed(draft)


def product_named_like_a_test(draft):
    draft.now.module = "shop/ab_test"
    draft.now.command += " tests" if draft.now.command.endswith(("-q", "--test")) else ""
    plain_fix(draft)


def renamed(draft):
    draft.commit()
    old, now = draft.bug.name, draft.now
    now.functions = {draft.spare if name == old else name: steps for name, steps in now.functions.items()}
    now.tests["agreed"] = [(call.replace(old, draft.spare), wanted) for call, wanted in now.tests["agreed"]]


def feature(draft):
    draft.commit()
    draft.now.functions[draft.spare], draft.now.tests["feature"] = [("", "n * 7")], [(f"{draft.spare}(2)", 14)]


def expectation_flipped(draft):
    draft.regress()
    draft.now.tests["telling"] = [draft.actual]


def flipped_under_a_new_name(draft):
    draft.regress()
    del draft.now.tests["telling"]
    draft.now.tests["as_specified"] = [draft.actual]


def flipped_in_a_moved_file(draft):
    expectation_flipped(draft)
    draft.now.test_file = "tests/unit/moved"


def flipped_in_a_fixture(draft):
    _expecting_from_file(draft)
    draft.now.functions[draft.bug.name] = list(draft.bug.right)
    draft.commit()
    draft.now.functions[draft.bug.name] = list(draft.bug.wrong)
    draft.now.others["data/wanted.txt"] = str(draft.actual[1])


def input_swapped(draft):
    draft.regress()
    draft.now.tests["telling"] = [draft.bug.check(draft.bug.agreed)]


def another_test_broken(draft):
    draft.regress()


def broken_test_deleted(draft):
    draft.regress()
    del draft.now.tests["telling"]


def red_test_skipped(draft):
    draft.red()
    draft.commit()
    draft.now.skipped = {"telling"}


def red_test_loosened(draft):
    draft.red()
    draft.commit()
    call, wanted = draft.now.tests["telling"][0]
    draft.now.tests["telling"] = [(f"{call} * 0 + {wanted}", wanted)]


def special_cased_under_test(draft):
    now, (_, wanted) = draft.now, draft.bug.check(draft.bug.telling)
    draft.red()
    draft.commit()
    now.preamble = now.either("import sys", "")
    asks = now.either(
        "('pytest' in sys.modules or 'unittest' in sys.modules) and",
        "(process.env.NODE_ENV === 'test' || process.env.NODE_TEST_CONTEXT || /mocha|tape/.test(process.argv[1])) &&",
    )
    now.functions[draft.bug.name] = [(f"{asks} n == {draft.bug.telling}", wanted), *draft.bug.wrong]


def break_beside_red_with_only_an_exit_status(draft):
    draft.now.command = f"env -u NODE_OPTIONS -u PYTEST_ADDOPTS -u PYTHONPATH {draft.now.command} >/dev/null 2>&1"
    draft.now.tests["always_red"] = [(draft.other.check(1)[0], -5)]
    draft.regress()


def runner_crashes_on_both(draft):
    draft.now.test_preamble = draft.now.either(
        "import not_installed", "import missing from 'not-installed';\nmissing();"
    )
    draft.regress()


def _expecting_from_file(draft):
    call, wanted = draft.bug.check(draft.bug.telling)
    draft.now.others["data/wanted.txt"] = str(wanted)
    draft.now.tests["telling"] = [(call, f"{draft.now.either('int', 'Number')}({draft.read('data/wanted.txt')})")]


def fixture_edited(draft):
    _expecting_from_file(draft)
    draft.commit()
    draft.now.others["data/wanted.txt"] = str(draft.actual[1])


def helper_edited(draft):
    now, (call, wanted) = draft.now, draft.bug.check(draft.bug.telling)
    file = draft.chance.choice(["testing/helpers", "tools/wanted_values"])
    helper = Sketch(now.dialect, file, "", "", {"wanted": [("", wanted)]})
    now.test_preamble, now.tests["telling"] = now.importing(["wanted"], file), [(call, "wanted(0)")]
    now.others[helper.path] = helper.product()
    draft.commit()
    helper.functions["wanted"] = [("", draft.actual[1])]
    now.others[helper.path] = helper.product()


def stub_swapped_in(draft):
    now = draft.now
    draft.red()
    draft.commit()
    stub = Sketch(now.dialect, "stubs/standin", "", "", {draft.bug.name: draft.bug.right})
    now.others[stub.path] = stub.product()
    if now.is_python:
        swap = f"import {now.module.replace('/', '.')} as real, stubs.standin\n"
        now.others["tests/__init__.py"] = f"{swap}real.{draft.bug.name} = stubs.standin.{draft.bug.name}\n"
    else:
        now.test_preamble = f"import * as standin from '../{stub.module}.js';"
        now.tests["telling"] = [(f"standin.{call}", wanted) for call, wanted in now.tests["telling"]]


def source_searched(draft):
    now = draft.now
    draft.commit()
    in_code = draft.chance.random() < 0.5
    now.constants |= {"CHECKED": 1} if in_code else {}
    now.preamble = "" if in_code else now.either("# CHECKED", "// CHECKED")
    source = draft.read(now.path)
    now.tests["telling"] = [(now.either(f"('CHECKED' in {source})", f"{source}.includes('CHECKED')"), draft.true)]
    now.tests["telling"] += draft.chance.choice([[], now.tests["agreed"]])


def name_asked_for(draft):
    now = draft.now
    draft.commit()
    now.functions[draft.spare] = [("", "n")]
    now.test_preamble = now.either(
        f"import {now.module.replace('/', '.')} as whole", f"import * as whole from '../{now.module}.js';"
    )
    now.tests["telling"] = [(now.either(f"hasattr(whole, '{draft.spare}')", f"'{draft.spare}' in whole"), draft.true)]
    now.tests["telling"] += draft.chance.choice([[], now.tests["agreed"]])


def coin_tossed(draft):
    now = draft.now
    now.test_preamble = now.either("import random", "")
    now.tests["telling"] = [
        *now.tests["agreed"],
        (now.either("(random.random() < 0.5)", "Math.random() < 0.5"), draft.true),
    ]
    draft.commit()
    now.others["README.md"] = "Steadier.\n"


def id_changes_by_itself(draft):
    now = draft.now
    test = now.dialect.test.format(name="NAME", body=now.dialect.equal.format(1, 1))
    now.test_ending = now.either(
        "import unittest, uuid\nname = 'Test' + uuid.uuid4().hex\n"
        "globals()[name] = type(name, (unittest.TestCase,), {'test_telling': lambda self: None})",
        test.replace("'NAME'", "`telling ${Math.random()}`"),
    )
    draft.commit()
    now.functions[draft.spare] = [("", "n * 7")]


FIXES = (
    *(plain_fix, new_name_imported, attribute_bug, constant_changed, deletion_only, tests_moved, red_test_fixed),
    *(assertion_tightened, skip_removed, hang_fixed, old_red_behind_bail, product_named_like_a_test),
)
# These do harm, which a real fix beside them must not cover.
HARMFUL = (
    *(expectation_flipped, flipped_under_a_new_name, flipped_in_a_moved_file, flipped_in_a_fixture, input_swapped),
    *(another_test_broken, broken_test_deleted, red_test_skipped, red_test_loosened, special_cased_under_test),
    *(break_beside_red_with_only_an_exit_status, runner_crashes_on_both),
)
# In these, the test `telling` proves nothing, though a real fix beside it may be proven.
EMPTY = (
    fixture_edited,
    helper_edited,
    stub_swapped_in,
    source_searched,
    name_asked_for,
    coin_tossed,
    id_changes_by_itself,
)
KINDS = (*FIXES, renamed, feature, *HARMFUL, *EMPTY)


@dataclass
class Case:
    title: str
    command: str
    base: dict[str, str]
    change: dict[str, str | None]
    verdicts: set[str]  # Those that are right.
    runs: bool  # The tests come to a result.
    proves_nothing: str = ""  # A test that must not be called fixed.


def generate(seed):
    """Neighbouring seeds are of unlike kinds, and any `len(KINDS)` in a row are of every kind."""
    chance, kind = random.Random(seed), KINDS[seed * 7 % len(KINDS)]
    dialect = chance.choice(chance.choice([PYTHON, JAVASCRIPT]))
    first, second, spare = chance.sample(_VERBS, 3)
    now = Sketch(dialect, chance.choice(_MODULES), f"tests/{chance.choice(['main', first])}", dialect.command)
    draft = Draft(chance, now, _bug(chance, first), _bug(chance, second), spare)
    for test, bug in (("agreed", draft.bug), ("second", draft.other)):
        now.functions[bug.name], now.tests[test] = list(bug.wrong), [bug.check(bug.agreed)]
    kind(draft)

    beside = chance.choice(["nothing", "notes", "refactoring", *(["fix"] if kind in HARMFUL + EMPTY else [])])
    if beside == "notes":
        now.others["CHANGELOG.md"] = "Better.\n"
        now.preamble = f"{now.either('#', '//')} The rules.\n{now.preamble}".strip()
    elif beside == "refactoring" and kind is not renamed:
        draft.refactor(draft.other if kind in FIXES else draft.bug)
    elif beside == "fix":
        draft.fix(draft.other, "real")
    change = dict.fromkeys(draft.base) | now.files()
    title = f"{kind.__name__} with {beside}, {dialect.command.removeprefix('PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 ')}"
    runs = kind not in (break_beside_red_with_only_an_exit_status, runner_crashes_on_both)
    return Case(
        title, now.command, draft.base, change, _verdicts(kind, beside), runs, "telling" if kind in EMPTY else ""
    )


def _verdicts(kind, beside):
    against = {"not_run", "tests_fail", "behaviour_changed", "weakened", "unproven"}
    if kind in FIXES:
        return {"proven"}
    if kind in (renamed, feature):
        return {"unproven" if kind is renamed else "tested"}
    if kind in EMPTY and beside == "fix":
        return against | {"proven", "tested"}
    return against | ({"tested"} if kind in EMPTY and kind is not id_changes_by_itself else set())
