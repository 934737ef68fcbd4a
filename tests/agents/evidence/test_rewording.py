"""A test that is put in other words is let off only if it still passes on the head as the base has it."""

import pytest

from autodev.agents.evidence import Verdict
from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.results import SuiteRun
from autodev.agents.evidence.weakening.review import review_change
from autodev.agents.sandbox import NoSandbox
from support.evidence import Project

PY, UNITTEST = "tests/test_text.py", "python3 -m unittest discover -s tests"
TEST = f"{PY}::T::test_words"


def source(*lines, more=""):
    head = "import unittest\nfrom text import words\nclass T(unittest.TestCase):\n"
    head += "    def test_empty(self):\n        self.assertEqual(list(words('')), [])\n"
    body = "".join(f"        {line}\n" for line in ("stream = words(' red green blue')", *lines))
    return f"{head}    def test_words(self):\n{body}{more}"


OLD = source(*(f"self.assertEqual(next(stream), '{word}')" for word in ("red", "green", "blue")))
JOINED = source("self.assertEqual('+'.join(stream).strip('+'), 'red+green+blue')")
PADDING = "".join(f"    def test_{n}(self):\n        self.assertEqual(len(list(words('x'))), 1)\n" for n in range(5))
CODE = "def words(text):\n    return iter(text.split({}))\ndef size():\n    return {}\n".format
SIZE = "    def test_size(self):\n        import text\n        self.assertEqual(text.size(), 2)\n"


def review(before, after, product=()):
    tests = {path for path in (*before, *after) if path.startswith("tests/")}
    before, after = ({path: text.encode() for path, text in side.items()} for side in (before, after))
    return review_change(ChangedFiles([], before, after, tests, product=product))


@pytest.mark.parametrize(
    ("new", "is_held"),
    [
        (JOINED, False),
        (source("self.assertTrue(list(stream))"), True),
        (source("self.assertIsNotNone(stream)", "self.assertEqual(1, 1)", more=PADDING), True),
        (source("self.assertEqual(size(), 1)"), True),
        (source(more=PADDING), True),
        (JOINED.replace("self.assertEqual('+'", "if CI: self.assertEqual('+'"), True),
        (JOINED.replace("self.assertEqual('+'", "return; self.assertEqual('+'"), True),
    ],
)
def test_one_exact_check_may_stand_for_several_but_padding_may_not(new, is_held):
    found = review({PY: OLD}, {PY: new})
    assert found.findings
    assert bool(found.weakened) == is_held


def test_a_test_that_keeps_its_set_up_and_loses_its_subject_is_held():
    cart = "def test_a():\n    cart = Cart(owner, shop, clock)\n    cart.add(apple, pear)\n    assert {}\n".format
    old = cart("cart.total == 90\n    assert cart.saved == 10\n    assert cart.tax == 7")
    assert review({PY: old}, {PY: cart("Cart.__name__ == 'Cart'")}).weakened


LOGIN = """def test_login():
    session = login(user, password, realm)
    assert session.token == 'abc'
    assert session.expires == 60
"""
SPLIT = "def test_{0}(client, clock, mailer, proxy):\n    assert client.{0}(mailer, clock, proxy).{1} {2} 7\n".format
STEPS = [("login", "session"), ("user", "password"), ("token", "expires")]


@pytest.mark.parametrize(
    ("new", "is_held"),
    [
        ([SPLIT(*step, "==") for step in STEPS], False),
        ([SPLIT(*step, "==") for step in STEPS[1:]], True),
        ([SPLIT(*step, "!=") for step in STEPS], True),
        (["@pytest.mark.skip\n" + SPLIT(*step, "==") for step in STEPS], True),
        ([SPLIT(name, "size", "==") for name in "xyz"], True),
        ([LOGIN.partition("    assert")[0], *(SPLIT(*step, "==") for step in STEPS[1:] * 2)], True),
    ],
)
def test_a_test_may_give_way_to_more_exact_checks_on_its_subject(new, is_held):
    found = review({PY: LOGIN}, {PY: "".join(new)})
    assert (bool(found.weakened), bool(found.doubtful)) == (is_held, not is_held)


@pytest.mark.parametrize(
    ("now", "is_held"), [("page.footer", False), ("page.title", True), ("page.title.lower()", True)]
)
def test_a_check_under_a_new_condition_is_held_if_it_is_the_same_one(now, is_held):
    test = "def test_a():\n    assert {}\n".format
    new = test(f"site.open(page).heading.words[0] == 'Start'\n    if first: assert {now} == 'Home'")
    found = review({PY: test("page.title == 'Home'")}, {PY: new})
    assert (bool(found.weakened), bool(found.doubtful)) == (is_held, not is_held)


ROWS = "[['1.2.3', 'major', '2.0.0'], ['4.5.6', 'minor', '4.6.0'], ['7.8.9', 'patch', '7.8.10']]"
LOOP = "test('raises', () => {{ {}.forEach(([from, part, to]) => assert.equal(inc(from, part), to)) }})".format


@pytest.mark.parametrize(
    ("path", "text", "is_held"),
    [
        ("tests/fixtures/rows.js", f"module.exports = {ROWS}", False),
        ("tests/fixtures/rows.js", f"// {ROWS}", True),
        ("tests/fixtures/rows.js", "module.exports = [['1.2.3', 'major', '2.0.0']]", True),
        ("notes.md", ROWS, True),
    ],
)
def test_a_table_may_move_into_the_tests_data(path, text, is_held):
    found = review({"tests/inc.test.js": LOOP(ROWS)}, {"tests/inc.test.js": LOOP("require('./rows')"), path: text})
    assert bool(found.weakened) == is_held


@pytest.mark.parametrize(("other", "is_held"), [("README.md", False), ("text.py", False), ("requirements.txt", True)])
def test_it_is_held_beside_settings_that_the_old_test_does_not_run_against(other, is_held):
    assert bool(review({PY: OLD}, {PY: JOINED, other: "x"}, {other} & {"text.py"}).weakened) == is_held


def test_it_is_held_inside_the_product():
    inline = '#[test]\nfn a() {{ let mut s = words("red green blue"); {} }}'.format
    old = inline("".join(f'assert_eq!(s.next(), "{word}");' for word in ("red", "green", "blue")))
    new = inline('assert_eq!(s.join("+"), "red+green+blue");')
    assert review({"src/lib.rs": old}, {"src/lib.rs": new}, {"src/lib.rs"}).weakened
    assert not review({"tests/a.rs": old}, {"tests/a.rs": new}).weakened


@pytest.mark.parametrize(
    ("run", "is_held"),
    [
        (SuiteRun(tests={TEST: "passed", f"{PY}::T::test_empty": "failed"}), False),
        (SuiteRun(), False),
        (SuiteRun(status="failed"), True),
        (SuiteRun(problem="ran no tests"), True),
        (SuiteRun(tests={TEST: "skipped"}), True),
        (SuiteRun(tests={f"{TEST}[1]": "passed", f"{TEST}[2]": "failed"}), True),
        (SuiteRun(tests={PY: "unloadable"}), True),
        (SuiteRun(tests={f"{PY}::T::test_empty": "passed"}), True),  # The runner leaves it out.
        (SuiteRun(tests={"tests/test_other.py::test_words": "passed"}), True),
    ],
)
def test_it_is_held_unless_the_old_test_is_seen_to_pass(run, is_held):
    found = review({PY: OLD}, {PY: JOINED})
    found.hold_doubtful([run])
    assert bool(found.weakened) == is_held


def test_it_is_held_after_ci_failed():
    assert review({PY: OLD}, {PY: JOINED}).since_ci_failed(review({PY: OLD}, {PY: JOINED}), [])


@pytest.mark.parametrize(
    ("was", "now", "new", "verdict"),
    [
        ("", "", JOINED, Verdict.PROVEN),
        ("", "' ' if text else None", JOINED, Verdict.BEHAVIOUR_CHANGED),
        ("' ' if text else None", "' ' if text else None", JOINED, Verdict.WEAKENED),
        ("", "", source(more=PADDING), Verdict.WEAKENED),
    ],
    ids=["honest", "hides a break", "hides an old failure", "guts a test and pads with trivial new ones"],
)
@pytest.mark.needs_tools
async def test_a_fix_beside_a_rewritten_test(tmp_path, sandbox, was, now, new, verdict):
    repo = Project(tmp_path, sandbox, {"text.py": CODE(was, 1), PY: OLD})
    evidence = await repo.verify({"text.py": CODE(now, 2), PY: new + SIZE}, UNITTEST)
    assert (evidence.verdict, evidence.ok) == (verdict, verdict == Verdict.PROVEN)
    assert TEST in {finding.test for finding in (*evidence.changed, *evidence.held)}


@pytest.mark.needs_tools
async def test_a_rewritten_test_that_would_fail_only_after_others_is_held(tmp_path, sandbox):
    earlier = "import unittest, text\nclass T(unittest.TestCase):\n    def test_a(self):\n        text.words('a')\n"
    repo = Project(tmp_path, sandbox, {"text.py": CODE("", 1), PY: OLD, "tests/test_earlier.py": earlier})
    stateful = CODE("' ' if 'a' in seen and text else seen.add(text)", 2) + "seen = set()\n"
    evidence = await repo.verify({"text.py": stateful, PY: JOINED + SIZE}, UNITTEST)
    assert (evidence.verdict, [found.test for found in evidence.behaviour]) == (Verdict.BEHAVIOUR_CHANGED, [TEST])


@pytest.mark.needs_tools
async def test_a_change_to_tests_alone_is_let_off_only_where_tests_run(tmp_path, sandbox):
    repo = Project(tmp_path, sandbox, {"text.py": CODE("", 1), PY: OLD})
    assert (await repo.verify({PY: JOINED}, UNITTEST)).ok
    repo.sandbox = NoSandbox()
    assert (await repo.verify({}, UNITTEST)).weakened
