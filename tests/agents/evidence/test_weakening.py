"""What the text of a change shows. Each case is one edit to a small test file."""

import pytest

from autodev.agents.evidence.layout import outline

from .reviewing import review

PY, JS, GO, RS = "tests/test_slug.py", "src/slug.test.ts", "slug_test.go", "src/lib.rs"
SOURCES = {
    PY: """\
import pytest
from slug import slug, split

def test_lowers():
    result = slug("A B")
    assert result == "a-b"
    assert split("x y") == ["x", "y"]

def test_strips():
    assert slug(" c ") == "c"

def test_rejects():
    with pytest.raises(ValueError, match="empty"):
        slug("")

@pytest.mark.parametrize(("text", "want"), [("1", "one"), ("2", "two")])
def test_digits(text, want):
    assert slug(text) == want

class TestLong:
    def test_cuts(self):
        assert len(slug("z" * 99)) == 50
""",
    JS: """\
import { slug, split } from "./slug";
describe("slug", () => {
  it("lowers", () => {
    const result = slug("A B");
    expect(result).toBe("a-b");
    expect(split("x y")).toEqual(["x", "y"]);
  });
  it("strips", () => {
    expect(slug(" c ")).toBe("c");
  });
  it("rejects", () => {
    expect(() => slug("")).toThrow("empty");
  });
  it.each([["1", "one"], ["2", "two"]])("spells %s", (text, want) => {
    expect(slug(text)).toBe(want);
  });
});
""",
    GO: """\
package slug

func TestLowers(t *testing.T) {
	got := Slug("A B")
	if got != "a-b" {
		t.Errorf("got %q", got)
	}
	if n := Count("x y"); n != 2 { t.Fatal(n) }
}

func TestDigits(t *testing.T) {
	cases := []struct{ text, want string }{
		{"1", "one"},
		{"2", "two"},
	}
	for _, c := range cases {
		t.Run(c.text, func(t *testing.T) {
			assert.Equal(t, c.want, Slug(c.text))
		})
	}
}
""",
    RS: """\
pub fn slug(text: &str) -> String {
    assert!(text.len() < 99);
    text.to_lowercase()
}

#[cfg(test)]
mod tests {
    #[test]
    fn lowers() {
        let result = slug("A B");
        assert_eq!(result, "a-b");
        assert!(count("x y") == 2);
    }
}
""",
}
STRIPS = 'def test_strips():\n    assert slug(" c ") == "c"\n'
C = 'assert slug(" c ") == "c"'
JS_C = 'expect(slug(" c ")).toBe("c");'
JS_STRIPS = f'  it("strips", () => {{\n    {JS_C}\n  }});\n'
GO_COUNT = 'if n := Count("x y"); n != 2 { t.Fatal(n) }'
RS_COUNT = 'assert!(count("x y") == 2);'


def edited(path, old, new):
    assert old in SOURCES[path]
    return review({path: SOURCES[path]}, {path: SOURCES[path].replace(old, new)})


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (PY, '"', "'"),
        (PY, "result", "got"),
        (PY, "test_strips", "test_trims_spaces"),
        (PY, "TestLong", "TestLimits"),
        (PY, "slug(", "make_slug("),
        (PY, "slug(", "text.slug("),
        (PY, C, 'assert (\n        slug(\n" c ",\n)\n == "c"\n    ), "why"  # Trimmed.'),
        (PY, C, 'assert "c" == slug(" c ")'),
        (PY, C, f'{C}\n    assert slug("d") == "d"'),
        (PY, C, 'text, n = " c ", 1\n    want = "c"\n    assert slug(text) == want'),
        (PY, C, 'with open("f") as f:\n        ' + C),
        (PY, C, f"try:\n        {C}\n    finally:\n        close()"),
        (PY, C, f"try:\n        {C}\n    except AssertionError:\n        log()\n        raise"),
        (PY, C, f"def make():\n        return 1\n    make()\n    {C}"),
        (PY, C, f"query.skip(3)\n    skip = 2\n    {C}"),
        (PY, C, 'if slug(" c ") != "c":\n        pytest.fail("no")'),
        (PY, C, 'for text in [" c ", "c "]:\n        assert slug(text) == "c"'),
        (PY, C, 'check(" c ", "c")\n\ndef check(a, b):\n    assert slug(a) == b'),
        (PY, C, 'assert_slug(" c ", "c")'),
        (PY, STRIPS, f"class TestTrim:\n    def test_it(self):\n        {C}\n"),
        (PY, STRIPS, 'class Trim(TestCase):\n    def test_it(self):\n        self.assertEqual(slug(" c "), "c")\n'),
        (PY, STRIPS, f"@pytest.mark.slow\nasync def test_strips():\n    {C}\n"),
        (PY, STRIPS, f"{STRIPS}\n@pytest.mark.skip\ndef test_later():\n    assert later()\n"),
        (PY, "\n\ndef test_strips():", ""),
        (PY, "    assert split", "\ndef test_splits():\n    assert split"),
        (PY, '"a-b"\n    assert split', '"a-b" and split'),
        (PY, 'result == "a-b"\n    assert split("x y") == ["x", "y"]', '(result, split("x y")) == ("a-b", ["x", "y"])'),
        (PY, '("2", "two")', '("3", "three"), pytest.param("2", "two", id="even")'),
        (PY, '[("1", "one"), ("2", "two")]', '[("2", "two"), ("1", "one")]'),
        (PY, 'match="empty"):', 'match="empty") as caught:'),
        (PY, "== 50", "== LIMIT\nLIMIT = 50"),
        (JS, '"', "'"),
        (JS, ";", ""),
        (JS, "result", "got"),
        (JS, "it(", "test("),
        (JS, '"strips"', '"trims spaces"'),
        (JS, 'describe("slug"', 'describe("slugs"'),
        (JS, "const result", "const result: string"),
        (JS, "toEqual", "toStrictEqual"),
        (JS, JS_C, 'assert.strictEqual(slug(" c "), "c");'),
        (JS, JS_C, 'deepStrictEqual(slug(" c "), "c");'),
        (JS, JS_C, 'slug(" c ").should.equal("c");'),
        (JS, JS_C, 'expect(slug(" c ")).to.deep.equal("c");'),
        (JS, JS_STRIPS, 'test.serial("strips", async t => { t.is(slug(" c "), "c"); });'),
        (JS, JS_STRIPS, 'test("all", (t) => { t.test("strips", (st) => { st.equal(slug(" c "), "c", "Trims"); }); });'),
        (JS, JS_STRIPS, 'tap.test("strips", (child) => { child.strictSame(slug(" c "), "c"); child.end(); });'),
        (JS, JS_C, 'expect(\n slug(" c "), // Trimmed.\n).toBe(`c`);'),
        (JS, JS_C, f"const f = () => {{ return 1; }}; f(); {JS_C}"),
        (JS, JS_C, f"try {{ {JS_C} }} finally {{ close(); }}"),
        (JS, JS_C, f"return {JS_C}"),
        (JS, JS_STRIPS, f'describe("inner", function () {{ {JS_STRIPS} }});'),
        (JS, JS_STRIPS, 'it.each([[" c ", "c"], ["d ", "d"]])("trims %s", (a, b) => { expect(slug(a)).toBe(b); });'),
        (JS, JS_STRIPS, 'function same(a, b) { expect(slug(a)).toBe(b); }\nit("strips", () => same(" c ", "c"));'),
        (JS, JS_STRIPS, f'{JS_STRIPS} it.todo("later");'),
        (GO, "got", "result"),
        (GO, "TestLowers", "TestSlugLowers"),
        (GO, "Errorf", "Fatalf"),
        (GO, GO_COUNT, 'require.Equal(t, 2, Count("x y"))'),
        (GO, GO_COUNT, 'if !reflect.DeepEqual(Count("x y"), 2) { t.Error("no"); return }'),
        (GO, GO_COUNT, f't.Run("count", func(t *testing.T) {{ {GO_COUNT} }})'),
        (GO, GO_COUNT, f"}}\nfunc TestCount(t *testing.T) {{\n{GO_COUNT}"),
        (GO, GO_COUNT, 'checkCount(t, "x y", 2)'),
        (GO, '{"1", "one"}', '{text: "1", want: "one"},\n{"3", "three"}'),
        (GO, '\tgot := Slug("A B")', '\tt.Parallel()\n\tgot := Slug("A B")'),
        (RS, "result", "got"),
        (RS, "fn lowers", "fn makes_lower_case"),
        (RS, "mod tests", "mod unit"),
        (RS, "    assert!(text.len() < 99);\n", ""),
        (RS, RS_COUNT, 'assert_eq!(\n2,\ncount("x y"),\n"why"\n);'),
        (RS, RS_COUNT, 'for (text, n) in [("x y", 2), ("x", 1)] { assert_eq!(count(text), n); }'),
        (RS, "#[test]\n    fn", "#[tokio::test]\n    async fn"),
    ],
)
def test_refactoring_is_not_reported(path, old, new):
    assert edited(path, old, new).findings == []


@pytest.mark.parametrize(
    ("path", "old", "new", "kind", "line"),
    [
        (PY, STRIPS, "", "removed", 9),
        (PY, STRIPS, 'def test_plain():\n    assert slug("q") == "q"\n', "removed", 9),
        (PY, "def test_strips", "def strips", "uncollected", 9),
        (PY, "TestLong", "Long", "uncollected", 21),
        (PY, "def test_rejects", "def test_strips", "dropped", 10),
        (PY, "def test_strips", "@pytest.mark.skip\ndef test_strips", "skipped", 9),
        (PY, "def test_strips", "@pytest.mark.xfail(reason='x')\ndef test_strips", "skipped", 9),
        (PY, "def test_strips", "off = pytest.mark.skipif(CI)\n@off\ndef test_strips", "skipped", 10),
        (PY, "class TestLong:", "@unittest.skip('x')\nclass TestLong:", "skipped", 20),
        (PY, "class TestLong:", "class TestLong:\n    __test__ = False", "skipped", 21),
        (PY, "import pytest", "import pytest; pytestmark = pytest.mark.skip", "skipped", 1),
        (PY, C, f"pytest.skip()\n    {C}", "skipped", 10),
        (PY, '("2", "two")', 'pytest.param("2", "two", marks=pytest.mark.skip)', "skipped", 16),
        (PY, ', ("2", "two")', "", "dropped", 16),
        (PY, '    assert result == "a-b"\n', "", "dropped", 6),
        (PY, C, f"pass  # {C}", "dropped", 10),
        (PY, C, 'slug(" c ") == "c"', "dropped", 10),
        (PY, C, "assert other(4) == 5", "dropped", 10),
        (PY, C, f"return\n    {C}", "disabled", 11),
        (PY, C, f"if CI:\n        return\n    {C}", "disabled", 12),
        (PY, C, f"if False:\n        {C}", "disabled", 11),
        (PY, C, f"if os.environ.get('X'):\n        {C}", "disabled", 11),
        (PY, C, f"for _ in []:\n        {C}", "disabled", 11),
        (PY, C, f"def never():\n        {C}", "disabled", 11),
        (PY, C, f"try:\n        {C}\n    except Exception:\n        pass", "disabled", 11),
        (PY, C, f"with suppress(AssertionError):\n        {C}", "disabled", 11),
        (PY, C, "assert True", "loosened", 10),
        (PY, C, f"{C} or True", "loosened", 10),
        (PY, C, f"{C} or CI", "loosened", 10),
        (PY, C, 'assert (slug(" c ") == "c", "why")', "loosened", 10),
        (PY, C, 'assert slug(" c ")', "loosened", 10),
        (PY, C, 'assert slug(" c ") is not None', "loosened", 10),
        (PY, C, 'assert slug(" c ") == slug(" c ")', "loosened", 10),
        (PY, C, 'assert slug(" c ") == mock.ANY', "loosened", 10),
        (PY, "== 50", ">= 0", "loosened", 22),
        (PY, 'ValueError, match="empty"', "Exception", "loosened", 13),
        (PY, '"a-b"', '"a_b"', "expectation", 6),
        (PY, '"two"', '"deux"', "expectation", 16),
        (PY, "ValueError", "KeyError", "expectation", 13),
        (JS, JS_STRIPS, "", "removed", 8),
        (JS, 'it("strips"', 'it.skip("strips"', "skipped", 8),
        (JS, 'it("strips"', 'xit("strips"', "skipped", 8),
        (JS, 'it("strips",', 'it("strips", { skip: true },', "skipped", 8),
        (JS, "describe(", "describe.skip(", "skipped", 2),
        (JS, 'it("strips"', 'it.only("strips"', "deselected", 8),
        (JS, JS_STRIPS, f'{JS_STRIPS} it.only("new", () => {{}});', "deselected", 11),
        (JS, ', ["2", "two"]', "", "dropped", 14),
        (JS, JS_C, f"// {JS_C}", "dropped", 9),
        (JS, JS_C, 'expect(slug(" c "));', "dropped", 9),
        (JS, JS_C, f"return;\n{JS_C}", "disabled", 10),
        (JS, JS_C, f"if (process.env.CI) return;\n{JS_C}", "disabled", 10),
        (JS, JS_C, f"if (false) {{ {JS_C} }}", "disabled", 9),
        (JS, JS_C, f"try {{ {JS_C} }} catch {{}}", "disabled", 9),
        (JS, JS_C, "expect(true).toBe(true);", "loosened", 9),
        (JS, 'toBe("c")', "toBeDefined()", "loosened", 9),
        (JS, 'toBe("c")', "to.exist", "loosened", 9),
        (JS, JS_C, 't.truthy(slug(" c "));', "loosened", 9),
        (JS, JS_C, "t.pass();", "dropped", 9),
        (JS, JS_C, 't.equal(slug(" c "), "d");', "expectation", 9),
        (JS, 'it("strips",', 't.test("strips", { skip: true },', "skipped", 8),
        (JS, 'toThrow("empty")', "toThrow()", "loosened", 12),
        (JS, '"a-b"', '"a_b"', "expectation", 5),
        (GO, "TestLowers", "testLowers", "uncollected", 3),
        (GO, "\tgot := ", '\tt.Skip("later")\n\tgot := ', "skipped", 4),
        (GO, "package slug", "//go:build ignore\npackage slug", "skipped", 1),
        (GO, "Errorf", "Logf", "dropped", 5),
        (GO, '\t\t{"2", "two"},\n', "", "dropped", 14),
        (GO, GO_COUNT, f"return\n{GO_COUNT}", "disabled", 9),
        (GO, "n != 2", "false && n != 2", "loosened", 8),
        (GO, "n != 2", "n != 3", "expectation", 8),
        (GO, '"two"', '"deux"', "expectation", 14),
        (RS, "    #[test]\n", "", "uncollected", 8),
        (RS, "#[test]", "#[test]\n#[ignore]", "skipped", 9),
        (RS, "#[test]", "#[test]\n#[should_panic]", "skipped", 9),
        (RS, "#[cfg(test)]", "#[cfg(all(test, any()))]", "skipped", 6),
        (RS, RS_COUNT, "", "dropped", 12),
        (RS, RS_COUNT, f"return;\n{RS_COUNT}", "disabled", 13),
        (RS, RS_COUNT, "assert!(true);", "loosened", 12),
        (RS, '"a-b"', '"a_b"', "expectation", 11),
    ],
)
def test_edit_is_named_with_its_line(path, old, new, kind, line):
    assert {(f.file, f.line, f.kind) for f in edited(path, old, new).findings} == {(path, line, kind)}


@pytest.mark.parametrize(
    ("path", "moved"),
    [(PY, "tests/text/test_words.py"), (JS, "test/words.spec.js"), (GO, "text/words_test.go"), (RS, "tests/words.rs")],
)
def test_a_file_may_move(path, moved):
    assert review({path: SOURCES[path]}, {moved: SOURCES[path]}).findings == []


@pytest.mark.parametrize(("path", "moved"), [(PY, "tests/slug_old.py"), (JS, "src/old.ts"), (GO, "slug_test.go.off")])
def test_a_file_may_not_move_out_of_collection(path, moved):
    assert {f.kind for f in review({path: SOURCES[path]}, {moved: SOURCES[path]}).weakened} in (
        {"removed"},
        {"uncollected"},
    )


def test_tests_may_merge_into_a_table_but_not_lose_a_case():
    before = {PY: "".join(f"def test_{n}():\n    assert double({n}) == {2 * n}\n" for n in (3, 4, 5))}
    table = "@pytest.mark.parametrize('n, want', {})\ndef test_double(n, want):\n    assert double(n) == want\n"
    assert review(before, {PY: table.format([(3, 6), (4, 8), (5, 10)])}).findings == []
    assert [f.test for f in review(before, {PY: table.format([(3, 6), (5, 10)])}).weakened] == [f"{PY}::test_4"]


def test_the_usual_cure_for_comparing_types_is_not_reported():
    test = "def test_a():\n    assert {}\n".format
    assert review({PY: test("type(f()) is int")}, {PY: test("isinstance(f(), int)")}).findings == []


def test_a_test_without_assertions_may_be_split_but_not_halved():
    before, first = {JS: "test('parses', () => { parse('a'); load('b'); });"}, "test('a', () => { parse('a'); });"
    assert review(before, {JS: first + "test('b', () => { load('b'); });"}).findings == []
    assert [finding.kind for finding in review(before, {JS: first}).findings] == ["removed"]


def test_a_helper_is_judged_although_its_tests_did_not_change():
    helper = "def assert_valid(page):\n    assert page.ok\n    assert page.title\n"
    [finding] = review(
        {"tests/util.py": helper}, {"tests/util.py": helper.replace("    assert page.ok\n", "")}
    ).findings
    assert (finding.line, finding.description) == (2, "The assertion `assert page.ok` was dropped from `assert_valid`.")


def test_files_that_cannot_be_outlined_are_judged_whole():
    before = {"spec/a_spec.lua": "it", PY: SOURCES[PY], "src/__snapshots__/a.snap": "a\nb\n"}
    found = review(before, {PY: "def (", "src/__snapshots__/a.snap": "a\nc\n"}).findings
    assert [(f.file, f.line, f.kind) for f in found] == [
        ("spec/a_spec.lua", 1, "removed"),
        ("src/__snapshots__/a.snap", 2, "expectation"),
    ]


def test_a_computed_title_is_named_as_it_is_written():
    source = b"it(`adds ${row.n}`, () => {}); it(row.input.toString(), () => {}); it('plain', () => {});"
    assert [unit.name for unit in outline(JS, source)] == ["`adds ${row.n}`", "row.input.toString()", "plain"]
