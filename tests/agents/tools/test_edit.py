import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.agents.tools import ToolError, editing, patching
from autodev.agents.tools.writing import new_syntax_error


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a = 1\nb = 2\n", "= 2", "= 3", b"a = 1\nb = 3\n"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nd", b"a\r\nb\nd\r\n"),
        (b"\xef\xbb\xbfa  = 1\n", "a = 1", "a = 2", b"\xef\xbb\xbfa = 2\n"),
        (b"# caf\xe9\nx = 1\n", "# caf\ufffd\nx = 1", "# caf\ufffd\nx = 2", b"# caf\xe9\nx = 2\n"),
        (b"x  = 1\nx = 1\n", "x = 1", "x = 2", b"x  = 1\nx = 2\n"),
        (b"a  \nb", "a\nb\n", "a\nc\n", b"a  \nc"),
        (b"a\nb  \nc\n", "b\n", "", b"a\nc\n"),
        (b"  if a:\n    b\n", "if a:\n  b", "if a:\n  if c:\n    b", b"  if a:\n    if c:\n      b\n"),
        (b"\tif a {\n\t\tb\n", "    if a {\n        b", "    if a {\n            c", b"\tif a {\n\t\t\tc\n"),
    ],
)
def test_replaces_in_the_files_own_form(before, old, new, after):
    assert editing.replace(before, old, new) == after


def test_replaces_every_place_only_when_asked_and_keeps_each_line_end():
    before = b"\xef\xbb\xbfold(\r\n1)\r\nold(\n2) # caf\xe9\n"
    assert editing.replace(before, "old(\n", "new(\n", everywhere=True) == before.replace(b"old", b"new")
    with pytest.raises(ToolError, match=r"at lines 1, 3\..*Or set `all`"):
        editing.replace(before, "old(", "new(")
    with pytest.raises(ToolError, match="occurs 501 times"):
        editing.replace(b"x" * 501, "x", "y", everywhere=True)


@pytest.mark.parametrize(
    ("before", "old", "new", "complaint"),
    [
        (b"x\ny\nx\n", "x", "z", "more than once, at lines 1, 3"),
        (b"aaa", "aa", "b", "more than once"),
        (b" a  b\n  a   b\n", "a b", "c", "more than once, at lines 1, 2"),
        (b"one\ntwo\ndef total(items):\n", "def totals(item):", "x", "3\tdef total"),
        (b"one\n", "zzzzzz", "x", "Nothing like it"),
        (b"one\n", " \n ", "x", "not found"),
        (b"one\n", "", "x", "empty"),
        (b"caf\xe9 = 1\n", "1", "'\u00e9'", "not UTF-8"),
    ],
)
def test_refuses_to_guess(before, old, new, complaint):
    with pytest.raises(ToolError, match=complaint):
        editing.replace(before, old, new)


other_lines = st.lists(
    st.tuples(st.binary(max_size=12).filter(lambda line: b"<" not in line), st.sampled_from([b"\n", b"\r\n"])),
    max_size=5,
).map(lambda lines: b"".join(line + end for line, end in lines))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    bom=st.sampled_from([b"", b"\xef\xbb\xbf"]),
    head=other_lines,
    end=st.sampled_from([b"\n", b"\r\n"]),
    tail=st.tuples(other_lines, st.sampled_from([b"", b"\xff", b"last\r"])).map(b"".join),
    old=st.sampled_from(["<a b>", "  <a  b> "]),
    by_patch=st.booleans(),
)
def test_bytes_outside_an_edit_never_change(bom, head, end, tail, old, by_patch):
    before = bom + head + b"<a b>" + end + tail
    new = old.replace("a", "c")
    after = patching.apply(before, [patching.Hunk([old], [new])]) if by_patch else editing.replace(before, old, new)
    assert after == bom + head + new.lstrip().encode() + end + tail


TWINS = b"def a():\n    return 1\ndef b():\n    return 1\n"
SECOND = b"def a():\n    return 1\ndef b():\n    return 2\n"
UNIFIED = "--- a/f\n+++ b/f\n"
ENVELOPE = "*** Begin Patch\n*** Update File: f\n"


@pytest.mark.parametrize(
    ("before", "patch", "after"),
    [
        (TWINS, UNIFIED + "@@ -90,7 +90,1 @@\n def b():\n-    return 1\n+    return 2\n", SECOND),
        (TWINS, UNIFIED + "@@ -4 +4 @@\n-    return 1\n+    return 2\n", SECOND),
        (TWINS, ENVELOPE + "@@ def b():\n-    return 1\n+    return 2\n*** End Patch", SECOND),
        (TWINS, ENVELOPE + "@@\n-    return 1\n+    return 2\n*** End of File\n*** End Patch", SECOND),
        (b"a\n\nb\n", UNIFIED + "@@ @@\n a\n\n-b\n+c\n", b"a\n\nc\n"),
        (b"a\nb\nc\n", UNIFIED + "@@\n-c\n+C\n@@\n-a\n+A\n", b"A\nb\nC\n"),
        (b"a", UNIFIED + "@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+a\n", b"a\n"),
        (b"a\n", UNIFIED + "@@ -1 +1 @@\n-a\n+b\n\\ No newline at end of file\n", b"b"),
        (b"-- a\nz\n", UNIFIED + "@@\n--- a\n+++ b\n z\n", b"++ b\nz\n"),
        (b"a\r\nb", ENVELOPE + "@@\n+c\n", b"a\r\nb\r\nc"),
    ],
)
def test_hunks_are_placed_by_content(before, patch, after):
    [file] = patching.parse(patch)
    assert (file.source, file.target, patching.apply(before, file.hunks)) == ("f", "f", after)


@pytest.mark.parametrize(
    ("patch", "complaint"),
    [
        (UNIFIED + "@@ -9 +9 @@\n-    return 1\n+    return 2\n", "hunk 1: .* more than once"),
        (UNIFIED + "@@ -1,0 +2 @@\n+pass\n", "Nothing shows where"),
        (ENVELOPE + "@@\ndef a():\n", "begins with a space"),
        (ENVELOPE, "no hunk"),
        ("please fix it", "No file is named"),
    ],
)
def test_doubtful_patches_are_refused(patch, complaint):
    with pytest.raises(ToolError, match=complaint):
        patching.apply(TWINS, patching.parse(patch)[0].hunks)


def test_reads_gits_headers():
    files = patching.parse(
        "diff --git a/old b/new\nsimilarity index 100%\nrename from old\nrename to new\n"
        "diff --git a/empty b/empty\nnew file mode 100644\n"
        'diff --git "a/\\303\\251" "b/\\303\\251"\n--- "a/\\303\\251"\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n'
    )
    assert [(file.source, file.target) for file in files] == [("old", "new"), (None, "empty"), ("\u00e9", None)]


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        ("a.py", b"x = 1", b"x = ("),
        ("a.json", b"{}", b"{,}"),
        ("a.toml", b"a = 1", b"a ="),
        ("a.yml", b"a: !Ref b\n---\nc: 1", b"a: [1"),
    ],
)
def test_only_a_new_syntax_error_is_reported(path, good, bad):
    assert new_syntax_error(path, good, bad)
    assert not new_syntax_error(path, None, good)
    assert not new_syntax_error(path, bad, bad + b" ")
