"""Edits that check no less, each beside the nearest one that does."""

import pytest

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.weakening.review import review_change

PY, JS, PHP, C = "tests/test_m.py", "m.test.js", "tests/MTest.php", "tests/test_m.c"


def kinds(path, old, new):
    change = ChangedFiles([], {path: old.encode()}, {path: new.encode()}, on_test_side([path], {path}))
    return {finding.kind for finding in review_change(change).findings}


def case(name, *lines):
    return f"def test_{name}():\n" + "".join(f"    {line}\n" for line in lines)


def table(name, *rows):
    return f"@pytest.mark.parametrize('a, b', {list(rows)})\ndef test_{name}(a, b):\n    assert slug(a) == b\n"


def group(name, body):
    return f"class {name}:\n" + "".join(f"    {line}\n" for line in body.splitlines())


CUTS = case("cuts", "box.put(1, 2)", "assert box.size == 2")
AGAIN, OTHER = CUTS.replace("cuts", "again"), case("other", "assert other()")
LONG = case("long", "assert slug('Hello World', self.sep) == 'hello-world'")
REFUSES = case("a", "with raises(TypeError) as e: f(1)", "assert 'no list' in str(e.value)", "assert g()")
SET_UP = "def setUp(self):\n    if OLD: self.skipTest('old')\n"
FORK = "if {}:\n        assert f(1) == b'a'\n    else:\n        assert f(1).text".format
PARTS = case("a", "assert load(FILE).name == 'x'", "assert 'pin' not in load(FILE).keys()", "assert load(FILE).ok")
DATE = case("a", "assert when().year == 1998", "assert when().month == 2")
TURNS = case("a", "assert ordinal(1)", "assert ordinal(3)")
PAGE = case("a", "assert md('# Big Title').html == '<h1>Big Title</h1>'", "assert 'Small' not in md('# Big Title').toc")
CAUGHT = ("with raises(E) as e:", "    f()", "    assert e.value.code == 3")
RUFF = "[project]\ndependencies = ['ruff=={}']\n[tool.ruff]\nselect = ['ALL']\nignore = {}".format
ROW, SECOND = ("/path/a", "path-a"), ("x y", "x-y")
STORES = group("TestMemory", CUTS) + group("TestDisk", CUTS + OTHER)
TOX = "[testenv]\ncommands = {}".format
ENV = "\n[testenv:{}]\ncommands = {}".format
JUNIT = "src/test/java/MTest.java"
JAVA = "class MTest {{ @Test @{} void a(String s) {{ assertTrue(f(s)); }} }}".format
LOOP = "describe('{0}', () => {{ const rows = {1}; rows.forEach(r => it(r, () => assert({0}(r)))) }})\n".format
PROVIDER = "<?php class MTest extends TestCase {{ function cases() {{ return {}; }} }}".format


@pytest.mark.parametrize(
    ("path", "old", "new", "found"),
    [
        # A duplicate.
        (PY, CUTS + AGAIN, CUTS, ""),
        (PY, CUTS + AGAIN.replace("1, 2", "2, 1"), CUTS, "removed"),
        (PY, STORES, group("TestMemory", CUTS) + group("TestDisk", OTHER), "removed"),
        (PY, STORES, group("Mixin", CUTS) + group("TestDisk(Mixin)", OTHER), ""),
        (PY, table("a", ROW, ROW), table("a", ROW), ""),
        (PY, table("a", ("a", 1, "as it is"), ("a", 1, "the same again")), table("a", ("a", 1, "as it is")), ""),
        (PY, table("a", ("a", 1, True), ("a", 1, False)), table("a", ("a", 1, True)), "dropped"),
        # What never ran as a test.
        ("tests/util.py", case("client", "return Client()"), "", ""),
        (PY, case("starts", "Client()"), "", "removed"),
        (PY, f"@pytest.mark.skip\n{CUTS}", "", ""),
        (PY, f"@pytest.mark.skipif(CI)\n{CUTS}", "", "removed"),
        ("tests/third_party/test_m.py", CUTS, "", ""),
        (JS, "it('a', () => { test.set('b', 1); expect(f()).toBe(1) })", "it('a', () => expect(f()).toBe(1))", ""),
        (PY, group("TestA", SET_UP + CUTS), group("TestA", f"@skipIf(OLD)\n{CUTS}"), ""),
        (PY, SET_UP + group("TestA", CUTS), group("TestA", f"@skipIf(OLD)\n{CUTS}"), "skipped"),
        (PY, "@skipIf(OLD)\n" + group("TestA", "def setUp(self): pass\n" + CUTS), group("TestA", SET_UP + CUTS), ""),
        (PY, group("TestA", "def setUp(self): pass\n" + CUTS), group("TestA", SET_UP + CUTS), "skipped"),
        # Checks that were never reached.
        (PY, case("a", *CAUGHT), case("a", *CAUGHT[:2]), ""),
        (PY, case("a", *CAUGHT[:2], CAUGHT[2].strip()), case("a", *CAUGHT), "disabled"),
        (PY, case("a", FORK("sys.version_info < (3,)")), case("a", "assert f(1).text"), "expectation"),
        (PY, case("a", FORK("sys.version_info < (3,)")), case("a", "f(1)"), "dropped"),
        (PY, case("a", FORK("is_raw")), case("a", "assert f(1).text"), "dropped"),
        # Rows.
        (PY, table("a", ROW, SECOND), table("a", ("/v2/path/a", "v2-path-a"), SECOND), "expectation"),
        (PY, table("a", ROW, SECOND), table("a", (100000, None), SECOND), "dropped"),
        (PY, table("a", ROW) + table("b", SECOND), table("a", ROW, SECOND), ""),
        (PHP, PROVIDER("array(array(1, array(2)))"), PROVIDER("[[1, [2]]]"), ""),
        (JS, LOOP("f", ["a", "b"]), LOOP("f", ["a", "b"]) + LOOP("g", ["c"]), ""),
        (JS, LOOP("f", ["a", "b"]) + LOOP("g", ["c"]), LOOP("f", ["a"]) + LOOP("g", ["c"]), "dropped"),
        # Renamed and rewritten at once.
        (
            PY,
            case("no_limit", "assert cap('bad') is None"),
            case("bad_limit", "assert cap('bad', 1) == 1"),
            "expectation",
        ),
        (PY, LONG, case("words", "got = run(slug, 'Hello World')", "assert got.text == 'hello-world'"), ""),
        (PY, LONG, case("words", "got = slug('Hello World')", "print(got, 'hello-world')"), "dropped"),
        (PY, case("EasterDirect", "import easter"), case("import_easter_direct", "import easter", "pass"), ""),
        # Checks that another one makes.
        (PY, case("a", "assert f(1) is not None", "assert f(1).x == 2"), case("a", "assert f(1).x == 2"), ""),
        (PY, case("a", "assert f(2) is not None", "assert f(1).x == 2"), case("a", "assert f(1).x == 2"), "dropped"),
        (
            PY,
            case("a", "with raises(E, match='bad'): f()"),
            case("a", "with raises(E) as e: f()", "assert 'bad' in str(e.value)"),
            "",
        ),
        (PY, case("a", "assert len(slug('A B')) == 3"), case("a", "assert slug('A B') == 'a-b'"), ""),
        (PY, f"@pytest.mark.xfail(strict=True)\n{CUTS}", CUTS, ""),
        (PY, case("a", "if OLD: raise SkipTest", "assert f()"), case("a", "importorskip('x')", "assert f()"), ""),
        (PY, case("a", "assert f() == 1", "assert f() == 1"), case("a", "assert f() == 1"), ""),
        (PY, case("a", "assert f() == 1", "g()", "assert f() == 1"), case("a", "assert f() == 1", "g()"), "dropped"),
        (PY, case("a", "self.assertRaises(E, f, 'x')"), case("a", "with raises(E): f('x')"), ""),
        (PY, case("a", "self.assertRaises(E, f, 'x')"), case("a", "with raises(Exception): f('x')"), "loosened"),
        (PY, "def run(): pass", "if OLD:\n    def run(): pass\nelse:\n    def run(): pass", ""),
        (PY, PARTS, case("a", "assert load(FILE).to_dict() == {'name': 'x'}"), "expectation"),
        (PY, PARTS, case("a", "assert load(FILE).name == 'y'"), "expectation dropped"),
        (PY, DATE, case("a", "assert when().year == 2"), "expectation dropped"),
        (PY, case("a", "assert f() is None"), case("a", "assert f() is not None"), "expectation"),
        (PY, case("a", "assert f() == 1"), case("a", "assert f() != 1"), "loosened"),
        (PY, TURNS, case("a", "for n in range(9): assert ordinal(n)"), "expectation"),
        (PY, TURNS, case("a", "for n in range(9): assert ordinal(1)"), "dropped"),
        (PY, PAGE, case("a", "assert_renders('# Big Title', '<h1>Big Title</h1>', toc='Big Title')"), "expectation"),
        (PY, PAGE, case("a", "assert_renders('')"), "dropped"),
        (PY, f"@pytest.mark.skip\n{CUTS}", case("cuts", "assert other(4) == 5"), "expectation"),
        (PY, f"@pytest.mark.skip\n{CUTS}", case("cuts", "pass"), "dropped"),
        (C, 'void test_a() { assert(!parse("x")); }', 'void test_a() { assert_not_parsed("x"); }', ""),
        (C, "int test_format(int a, int b) { return a; }", "", ""),
        (JS, "it('a', () => expect(n).toBe(any(String)))", "it('a', () => expect(n).toBe(n.f.replace('x')))", ""),
        ("tags/release-1.0/tests/test_m.py", CUTS, "", ""),
        ("tests/tags/h1/test_m.py", CUTS, "", "removed"),
        # An error that became a result.
        (PY, REFUSES, case("a", "assert f(1) == [1]", "assert g()"), "expectation"),
        (PY, REFUSES, case("a", "assert f(1) == [1]"), "expectation dropped"),
        (PY, REFUSES, case("a", "f(1)", "assert g()"), "dropped"),
        # A call that makes different results alike.
        (PY, case("a", "assert slug('A') == 'a'"), case("a", "assert slug('A').lower() == 'a'"), "loosened"),
        (PY, case("a", "assert f() == [1, 2]"), case("a", "got = sorted(f())", "assert got == [1, 2]"), "loosened"),
        (PY, case("a", "assert slug('A').strip() == 'a'"), case("a", "assert slug('A') == 'a'"), ""),
        (PY, case("a", "assert f(RAW) == 'a'"), case("a", "assert f(RAW.strip()) == 'a'"), ""),
        (JS, "it('a', () => expect(f()).toBe('a'))", "it('a', () => expect(f().trim()).toBe('a'))", "loosened"),
        # Settings.
        ("ruff.toml", "select = ['F']", "select = ['F', 'B']\nignore = ['B008']", "expectation"),
        ("ruff.toml", "select = ['F', 'B']", "select = ['F', 'B']\nignore = ['B008']", "settings"),
        (".coveragerc", "[report]\nfail_under = 90", "[run]\nbranch = True\n[report]\nfail_under = 80", "settings"),
        ("pytest.ini", "[pytest]\n", "[pytest]\nxfail_strict = true\naddopts = --ignore=a", "settings"),
        ("pyproject.toml", RUFF("0.1", []), RUFF("0.2", ["ISC004"]), "expectation"),
        ("pyproject.toml", RUFF("0.1", []), RUFF("0.1", ["ISC004"]), "settings"),
        (".eslintrc.json", '{"extends": ["a"]}', '{"extends": ["a", "b"], "rules": {"b/x": "off"}}', "expectation"),
        (".eslintrc.json", '{"rules": {"x": 2}}', '{"rules": {"x": "off"}}', "settings"),
        (".eslintrc.json", '{"extends": "a", "rules": {"x": 1}}', '{"extends": "a"}', ""),
        (".eslintrc.json", '{"extends": "a", "rules": {"x": 2}}', '{"extends": "a"}', "settings"),
        ("mypy.ini", "[mypy]", "[mypy]\nwarn_x = True\n[mypy-a]\nwarn_x = False", "expectation"),
        ("mypy.ini", "[mypy]\nwarn_x = True", "[mypy]\nwarn_x = True\n[mypy-a]\nwarn_x = False", "settings"),
        (".coveragerc", "[report]\n", "[report]\nexclude_also =\n  if TYPE_CHECKING:\n  @overload", ""),
        (".coveragerc", "[report]\n", "[report]\nexclude_also =\n  def slug", "settings"),
        (".coveragerc", "[run]\n", "[run]\nomit = tests/*", ""),
        (".coveragerc", "[run]\n", "[run]\nomit = contests/*", "settings"),
        ("tox.ini", TOX("pytest"), TOX("{envpython} -m pytest"), ""),
        ("tox.ini", TOX("pytest"), TOX("{envpython} -m pytest {posargs} -m fast"), "settings"),
        ("tox.ini", TOX("pytest"), TOX("pytest ; true"), "settings"),
        ("tox.ini", TOX("pytest"), TOX("pytest") + ENV("stress", "pytest -m stress"), ""),
        ("tox.ini", TOX("pytest"), TOX("pytest") + ENV("py312", "pytest -m fast"), "settings"),
        ("tox.ini", TOX("pytest") + ENV("a", "pytest -k a"), TOX("pytest -k a") + ENV("a", "pytest -k a"), "settings"),
        ("tox.ini", TOX("pytest\n  flake8"), TOX("pytest") + ENV("lint", "flake8"), ""),
        ("tox.ini", TOX("pytest") + ENV("lint", "flake8"), TOX("pytest"), "settings"),
        ("tox.ini", ENV("a", "pytest"), ENV("b", "pytest -k fast"), "settings"),
        (".flake8", "[flake8]\nignore = E1", "[flake8]\nignore = E1  ; tabs, mostly", ""),
        (".flake8", "[flake8]\nignore = E1", "[flake8]\nignore = E1  ; tabs\n  E2", "settings"),
        (JUNIT, JAVA('SuppressWarnings({"x", "y"})'), JAVA('SuppressWarnings("x")'), ""),
        (JUNIT, JAVA('ValueSource(strings = {"x", "y"})'), JAVA('ValueSource(strings = {"x"})'), "dropped"),
        ("Makefile", "test:\n\tpytest", "test:\n\t${PYTHON} -m pytest", ""),
        ("conftest.py", "", "def pytest_runtest_setup(item):\n    mark = item.get_closest_marker('xfail')", ""),
    ],
)
def test_only_what_checks_less_is_a_weakening(path, old, new, found):
    assert kinds(path, old, new) == set(found.split())
