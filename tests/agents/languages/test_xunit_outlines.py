"""What the text of a change shows in Java, Ruby, PHP and C#. Each case is one edit to a small test file."""

import pytest

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.layout import on_test_side, outline
from autodev.agents.evidence.weakening.review import review_change

JAVA, MINI, SPEC = "src/test/java/SlugTest.java", "test/slug_test.rb", "spec/slug_spec.rb"
PHP, CS = "tests/SlugTest.php", "Slug.Tests/SlugTests.cs"
JAVA_C = 'assertEquals("c", slug(" c "));'
MINI_C, SPEC_C = 'assert_equal "c", slug(" c ")', 'expect(slug(" c ")).to eq "c"'
PHP_C, CS_C = "$this->assertSame('c', slug(' c '));", 'Assert.Equal("c", Slug(" c "));'
SOURCES = {
    JAVA: """\
class SlugTest {
  @Test void lowers() {
    String result = slug("A B");
    assertThat(result).isEqualTo("a-b");
    assertEquals(0.5, ratio("x y"), 0.001);
  }
  @Test public void testStrips() { assertEquals("c", slug(" c ")); }
  @Test void rejects() { assertThrows(EmptyText.class, () -> slug("")); }
  @ParameterizedTest @CsvSource({"1,one", "2,two"})
  void digits(String text, String want) { assertEquals(want, slug(text)); }
}""",
    MINI: f"""\
class SlugTest < Minitest::Test
  def test_lowers
    result = slug("A B")
    assert_equal "a-b", result
    [["1", "one"], ["2", "two"]].each {{ |text, want| assert_equal want, slug(text) }}
  end
  def test_strips
    {MINI_C}
  end
  def test_rejects
    assert_raises(EmptyText) {{ slug("") }}
  end
end""",
    SPEC: f"""\
RSpec.describe Slug do
  context "with spaces" do
    it "strips" do
      {SPEC_C}
    end
  end
  it("rejects") {{ expect {{ slug("") }}.to raise_error(EmptyText, "empty") }}
end""",
    PHP: """\
<?php
class SlugTest extends TestCase {
  /** @test */
  public function lowers() { $result = slug("A B"); self::assertSame("a-b", $result); }
  public function testStrips() { $this->assertSame('c', slug(' c ')); }
  public function testRejects() { $this->expectException(EmptyText::class); slug(""); }
  #[DataProvider('digits')]
  public function testDigits($text, $want) { $this->assertSame($want, slug($text)); }
  public static function digits() { return [["1", "one"], ["2", "two"]]; }
}""",
    CS: """\
public class SlugTests {
  [Fact] public void Lowers() { var result = Slug("A B"); result.Should().Be("a-b"); }
  [Fact] public void Strips() { Assert.Equal("c", Slug(" c ")); }
  [Fact] public void Rejects() => Assert.Throws<EmptyText>(() => Slug(""));
  [Theory] [InlineData("1", "one")] [InlineData("2", "two")]
  public void Digits(string text, string want) { Assert.Equal(want, Slug(text)); }
}""",
}


@pytest.mark.parametrize(
    ("path", "names"),
    [
        (JAVA, ["SlugTest::lowers", "SlugTest::testStrips", "SlugTest::rejects", "SlugTest::digits"]),
        (MINI, ["SlugTest > test_lowers", "SlugTest > test_strips", "SlugTest > test_rejects"]),
        (SPEC, ["Slug > with spaces > strips", "Slug > rejects"]),
        (PHP, ["SlugTest::lowers", "SlugTest::testStrips", "SlugTest::testRejects", "SlugTest::testDigits"]),
        (CS, ["SlugTests::Lowers", "SlugTests::Strips", "SlugTests::Rejects", "SlugTests::Digits"]),
    ],
)
def test_tests_are_named_as_their_runners_name_them(path, names):
    assert [unit.name for unit in outline(path, SOURCES[path].encode()) if unit.is_test and unit.checks] == names


@pytest.mark.parametrize(
    ("path", "old", "new", "kind"),
    [
        *((path, "result", "got", None) for path in (JAVA, MINI, PHP, CS)),
        (JAVA, "lowers", "makesLowerCase", None),
        (JAVA, JAVA_C, 'assertThat(slug(" c ")).as("why").isEqualTo("c");', None),
        (JAVA, JAVA_C, 'assertThat(slug(" c "), is(equalTo("c")));', None),
        (JAVA, JAVA_C, 'Assert.assertEquals("why", "c", slug(" c "));', None),
        (JAVA, JAVA_C, 'assertEquals("c", slug(" c "), "why");', None),
        (JAVA, JAVA_C, f"try {{ {JAVA_C} }} catch (IOException e) {{ }}", None),
        (JAVA, JAVA_C, 'check(" c ", "c"); } void check(String a, String b) { assertEquals(b, slug(a));', None),
        (JAVA, JAVA_C, f"try {{ {JAVA_C} }} catch (AssertionError e) {{ }}", "disabled"),
        (JAVA, JAVA_C, f"if (slow) return; {JAVA_C}", "disabled"),
        (JAVA, JAVA_C, f"assumeTrue(slow); {JAVA_C}", "skipped"),
        (JAVA, JAVA_C, 'assertNotNull(slug(" c "));', "loosened"),
        (JAVA, JAVA_C, "assertTrue(true);", "loosened"),
        (JAVA, '"c",', '" c",', "expectation"),
        (JAVA, "0.001", "0.4", "loosened"),
        (JAVA, "EmptyText", "Exception", "loosened"),
        (JAVA, ', "2,two"', "", "dropped"),
        (JAVA, "@Test void lowers", '@Disabled("later") @Test void lowers', "skipped"),
        (JAVA, "class SlugTest", "@Disabled class SlugTest", "skipped"),
        (JAVA, "@Test public", "public", "uncollected"),
        (JAVA, f"@Test public void testStrips() {{ {JAVA_C} }}", "", "removed"),
        (MINI, '"', "'", None),
        (MINI, MINI_C, 'assert_equal "c", @slug', None),
        (MINI, MINI_C, '_(slug(" c ")).must_equal "c"', None),
        (MINI, MINI_C, 'assert slug(" c ") == "c"', None),
        (MINI, MINI_C, f"query.skip(3)\n{MINI_C}", None),
        (MINI, MINI_C, f"skip\n{MINI_C}", "skipped"),
        (MINI, MINI_C, f'skip "slow" if ci?\n{MINI_C}', "skipped"),
        (MINI, MINI_C, f"return if ci?\n{MINI_C}", "disabled"),
        (MINI, MINI_C, f"{MINI_C} unless ci?", "disabled"),
        (MINI, MINI_C, f"{MINI_C}\nrescue Minitest::Assertion", "disabled"),
        (MINI, MINI_C, 'refute_nil slug(" c ")', "loosened"),
        (MINI, ', ["2", "two"]', "", "dropped"),
        (MINI, "def test_strips", "def strips", "uncollected"),
        (SPEC, "strips", "does not :skip spaces", None),
        (SPEC, SPEC_C, 'slug(" c ").should == "c"', None),
        (SPEC, 'it "strips"', 'xit "strips"', "skipped"),
        (SPEC, '"with spaces"', '"with spaces", skip: true', "skipped"),
        (SPEC, 'it "strips"', 'fit "strips"', "deselected"),
        (SPEC, 'to eq "c"', "not_to be_nil", "loosened"),
        (SPEC, 'to eq "c"', "to be_a(String)", "loosened"),
        (SPEC, "to eq", "not_to eq", "loosened"),
        (SPEC, ', "empty"', "", "loosened"),
        (SPEC, SPEC_C, "", "dropped"),
        (PHP, "$this->", "static::", None),
        (PHP, "/** @test */", "#[Test]", None),
        (PHP, "/** @test */", "", "uncollected"),
        (PHP, "public function testStrips", "private function testStrips", "uncollected"),
        (PHP, PHP_C, f"$this->markTestSkipped(); {PHP_C}", "skipped"),
        (PHP, PHP_C, f"if ($slow) {{ {PHP_C} }}", "disabled"),
        (PHP, PHP_C, f"try {{ {PHP_C} }} catch (\\Exception $e) {{ }}", "disabled"),
        (PHP, "assertSame('c', ", "assertNotNull(", "loosened"),
        (PHP, "EmptyText", "Exception", "loosened"),
        (PHP, ', ["2", "two"]', "", "dropped"),
        (PHP, '"two"', '"2"', "expectation"),
        (CS, CS_C, 'Assert.That(Slug(" c "), Is.EqualTo("c"));', None),
        (CS, CS_C, 'Slug(" c ").ShouldBe("c");', None),
        (CS, "[Fact] public void Strips", '[Fact(Skip = "later")] public void Strips', "skipped"),
        (CS, "[Fact] public void Strips", "public void Strips", "uncollected"),
        (CS, CS_C, f"try {{ {CS_C} }} catch {{ }}", "disabled"),
        (CS, 'Be("a-b")', "NotBeNull()", "loosened"),
        (CS, "Throws<EmptyText>", "ThrowsAny<Exception>", "loosened"),
        (CS, ' [InlineData("2", "two")]', "", "dropped"),
    ],
)
def test_an_edit_is_judged(path, old, new, kind):
    assert old in SOURCES[path]
    before, after = ({path: text.encode()} for text in (SOURCES[path], SOURCES[path].replace(old, new)))
    findings = review_change(ChangedFiles([], before, after, on_test_side([path], [path]))).findings
    assert {finding.kind for finding in findings} == {kind} - {None}
