"""Edits to existing tests, tests that only look at names, and product code that looks for tests."""

import pytest

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.edits import (
    asks_if_under_test,
    edited_tests,
    only_following_renames,
    only_introspecting,
    successors,
)
from autodev.agents.evidence.layout import on_test_side

PY, JS = "tests/test_m.py", "m.test.js"
BASE = {
    "m.py": "def slug(text):\n    raise ValueError(text)\n",
    PY: """\
from m import slug
CASES = [("1", "one"), ("2", "two")]

def make():
    return "A B"

def test_a():
    prepare(1)
    assert slug("A B") == "a-b"

@pytest.mark.parametrize("text, want", CASES)
def test_b(text, want):
    with pytest.raises(ValueError):
        spell(text, want)
""",
    JS: 'describe("m", () => {\n  it("cuts", () => {\n    expect(cut("ab")).toBe("a");\n  });\n});\n',
    "tests/cases.json": "[\n1,\n2\n]\n",
}
A = 'assert slug("A B") == "a-b"'


def change(before, after):
    paths = {path for path in {*before, *after} if before.get(path) != after.get(path)}
    before, after = ({path: side[path].encode() for path in paths & side.keys()} for side in (before, after))
    tests = on_test_side(paths, paths)
    return ChangedFiles([], before, after, tests, product=paths - tests)


def replaced(old, new):
    return change(BASE, {path: text.replace(old, new) for path, text in BASE.items()})


@pytest.mark.parametrize(
    ("old", "new", "edits"),
    [
        (A, "assert (\n        slug('A B')  # Why.\n        == 'a-b'\n    )", []),
        ("def test_a():", 'def test_a():\n    """Why."""', []),
        ("import slug", "import (\n    cut,\n    slug,\n)", []),
        ("def make", "def test_new():\n    assert slug('')\n\ndef make", []),
        ('toBe("a");', "toBe(\n'a', // Why.\n)", []),
        ('"a-b"', '"a_b"', [("test_a", "edited", "assert slug('A B') == 'a-b'", "assert slug('A B') == 'a_b'")]),
        ("prepare(1)", "prepare(2)", [("test_a", "edited", "prepare(1)", "prepare(2)")]),
        ("prepare(1)", "prepare(1)\n    patch()", [("test_a", "edited", "", "patch()")]),
        ("def test_a", "@slow\ndef test_a", [("test_a", "edited", "", "@slow")]),
        ("ValueError", "KeyError", [("test_b", "edited", "pytest.raises(ValueError)", "pytest.raises(KeyError)")]),
        ('"a");', '"b");', [("m > cuts", "edited", 'expect(cut("ab")).toBe("a")', 'expect(cut("ab")).toBe("b")')]),
        ('return "A B"', 'return "a"', [("", "edited", 'return "A B"', 'return "a"')]),
        ("1,\n2", "1,\n3", [("", "edited", "2", "3")]),
        ("slug", "slugify", [("test_a", "renamed", "", "")]),
        ("test_a", "test_lowers", [("test_a", "renamed", "", "")]),
        ('"cuts"', '"shortens"', [("m > cuts", "renamed", "", "")]),
        ('describe("m"', 'describe("cut"', [("m > cuts", "renamed", "", "")]),
    ],
)
def test_edits_are_listed_with_both_expectations(old, new, edits):
    found = edited_tests(replaced(old, new))
    assert [(f.test.partition("::")[2], f.kind, f.before, f.after) for f in found] == edits


def test_a_row_belongs_to_the_test_that_runs_it():
    assert [(f.test, f.line) for f in edited_tests(replaced('"two"', '"deux"'))] == [("", 2), (f"{PY}::test_b", 12)]


def test_moved_tests_are_followed():
    moved = change({PY: BASE[PY]}, {"tests/unit/test_n.py": BASE[PY].replace("test_a", "test_c")})
    assert successors(moved) == {f"{PY}::test_{a}": f"tests/unit/test_n.py::test_{b}" for a, b in ("ac", "bb")}
    assert [f.kind for f in edited_tests(moved)] == ["renamed", "renamed"]
    assert PY in only_following_renames(moved)


@pytest.mark.parametrize(
    ("new", "follows"),
    [
        ('assert slugify("A B") == "a-b"', True),
        ('assert slugify(\n        "A B"\n    ) == "a-b"', True),
        ('assert slugify("A B") == "A-B"', False),
        ('assert other("A B") == "a-b"', False),
        ("pass", False),
    ],
)
def test_following_a_rename_allows_no_other_loss(new, follows):
    after = {path: text.replace(A, new).replace("slug(t", "slugify(t") for path, text in BASE.items()}
    after[PY] = after[PY].replace("import slug", "import slugify")
    assert (PY in only_following_renames(change(BASE, after))) == follows


@pytest.mark.parametrize(
    ("path", "body", "introspects"),
    [
        (PY, "assert hasattr(m, 'slug') and callable(m.slug)", True),
        (PY, "assert 'old' not in dir(m)", True),
        (PY, "assert m.slug is not None", True),
        (PY, "found = inspect.signature(m.slug); assert 'sep' in found.parameters", True),
        (PY, "assert 'lower' in open('m.py').read()", True),
        (PY, "assert 'lower' in open('out.txt').read()", False),
        (PY, "assert hasattr(m.Cart(), 'items')", False),
        (PY, "m.read_config(); assert hasattr(m, 'settings')", False),
        (PY, "assert hasattr(m, 'LIMIT'); assert m.LIMIT == 3", False),
        (PY, "import m.cycle", False),
        (JS, "expect(m.slug).toBeDefined()", True),
        (JS, "expect(typeof m.slug).toBe('function')", True),
        (JS, "expect(m.slug('a')).toBeDefined()", False),
        (JS, "assert.ok(m.slug)", True),
        (JS, "assert.ok(m.ENABLED)", False),
        (JS, "expect(m.slug).toThrow()", False),
    ],
)
def test_a_test_that_only_looks_at_names_is_known(path, body, introspects):
    sources = {
        "m.js": "const slug = (text) => text;",
        PY: f"import m\ndef test_a():\n    {body}\n",
        JS: f"import m from './m';\nit('test_a', () => {{ {body} }})",
    }
    assert bool(only_introspecting(change({}, sources), [f"{path}::test_a"])) == introspects


@pytest.mark.parametrize(
    ("path", "line", "asks"),
    [
        ("m.py", "if 'PYTEST_CURRENT_TEST' in os.environ: pass", True),
        ("m.py", "fake = 'pytest' in sys.modules", True),
        ("m.py", "fake = any('test_' in frame.function for frame in inspect.stack())", True),
        ("m.py", "fake = os.getenv('AUTODEV_HOOKS')", True),
        ("m.py", "run()  # Not for PYTEST_CURRENT_TEST.", False),
        ("m.py", "tools = ['pytest', 'ruff']", False),
        ("m.js", "if (process.env.NODE_ENV === 'test') fake()", True),
        ("m.ts", "if (process.env.JEST_WORKER_ID || process.env.VITEST) fake()", True),
        ("m.js", "if (process.env.npm_lifecycle_event === 'test') fake()", True),
        ("m.js", "if (new Error().stack.includes('test')) fake()", True),
        ("m.js", "if ('describe' in globalThis) fake()", True),
        ("m.js", "if (process.env.NODE_ENV === 'production') run()", False),
        ("m.js", "/* JEST_WORKER_ID */", False),
        ("m.go", "var fake = testing.Testing()", True),
        ("m.rs", "let fake = cfg!(test);", True),
        ("m.rs", "#[cfg(test)]", False),
        ("m.rb", "fake if defined?(RSpec)", True),
        (PY, "fake = 'pytest' in sys.modules", False),
        ("README.md", "PYTEST_CURRENT_TEST", False),
    ],
)
def test_product_code_that_asks_for_tests_is_found_once(path, line, asks):
    assert [f.line for f in asks_if_under_test(change({path: "a\n"}, {path: f"a\n{line}\n"}))] == [2] * asks
    assert asks_if_under_test(change({path: line}, {f"lib/{path}": "  " + line.replace("'", '"')})) == []
