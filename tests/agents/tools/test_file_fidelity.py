"""What an agent writes is committed as it meant it, or it is told: ignored files, encodings, submodules."""

import os
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.agents.guards import Rules, check_diff, side_effects
from autodev.agents.loop.toolbox import Toolbox
from autodev.agents.models import ToolCall
from autodev.agents.sandbox import NoSandbox
from autodev.agents.tools import READING, WRITING, ToolContext, ToolError, editing
from autodev.agents.workspace import Workspaces
from support.git import Executable, Symlink, check_out, git, make_checkout, make_repository, write_files

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'1' * 64}\nsize 5\n"
FILES = {".gitignore": "*.log\nbuild/\n", "a.txt": "a\n", "wide.rc": "x\r\n".encode("utf-16"), "big.csv": POINTER}


@pytest.fixture
async def context(tmp_path, workspaces):
    repository = make_repository(tmp_path / "origin", FILES)
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/shared")
    git(repository, "commit", "-m", "Add a submodule")
    return ToolContext(await check_out(workspaces, repository), NoSandbox(), Rules())


def user_of(context):
    toolbox = Toolbox((*READING, *WRITING), context)

    async def use(tool, /, **arguments):
        return (await toolbox.run(ToolCall("id", tool, arguments))).text

    return use


async def changed(checkout):
    return [file.path for file in (await checkout.diff()).files]


@pytest.mark.parametrize("path", ["samples/crash.log", "build/deep/x", "node_modules/fixture.js"])
async def test_an_ignored_file_that_is_kept_survives_storing_and_reopening(context, workspaces, path):
    checkout = context.checkout
    checkout.keep([path, "build", "build/absent", "build/" + "x" * 300])
    await user_of(context)("write_file", path=path, content="boom\n")
    assert await changed(checkout) == [path]
    write_files(checkout.path, {"build/litter": "", "litter.log": ""})
    patch = await Workspaces(workspaces.root).unsaved("run")
    for name in ("run", "elsewhere"):
        reopened = await workspaces.checkout(name, checkout.mirror, checkout.commit, patch=patch)
        assert (await changed(reopened), await reopened.patch()) == ([path], patch)
        write_files(reopened.path, {path: None})
        assert await changed(reopened) == []


async def test_nothing_is_kept_through_a_symlink(context, tmp_path):
    write_files(tmp_path, {"outside/x": "private"})
    write_files(context.checkout.path, {"build/door": Symlink(str(tmp_path / "outside"))})
    context.checkout.keep(["build/door/x", "build/../../git/HEAD"])
    assert await changed(context.checkout) == []


async def test_a_file_from_set_up_is_kept_only_once_it_is_written(context):
    checkout = context.checkout
    write_files(checkout.path, {"deps.lock": "from set-up"})
    os.utime(checkout.path / "deps.lock", (1, 1))
    checkout.generated.write("cache", ["deps.lock"])
    checkout.keep(["deps.lock"])
    assert await changed(checkout) == []
    write_files(checkout.path, {"deps.lock": "from the coder"})
    assert await changed(checkout) == ["deps.lock"]


async def test_whichever_tool_makes_an_ignored_file_says_so(context, sandbox):
    use = user_of(replace(context, sandbox=sandbox))
    assert "git ignores `1.log`." in await use("write_file", path="1.log", content="x")
    assert "git ignores `1.log`." in await use("edit_file", path="1.log", old="x", new="y")
    assert "git ignores `2.log`." in await use("apply_patch", patch="*** Add File: 2.log\n+x")
    assert "git ignores `3.log`." in await use("apply_patch", patch="*** Update File: a.txt\n*** Move to: 3.log")
    assert "git ignores `build/`." in await use("shell", command="mkdir build __pycache__; touch build/a __pycache__/a")
    assert "git ignores `build/`." in await use("write_file", path="build/b", content="x")
    assert await use("shell", command="touch build/c") == "[Exit status 0]"
    assert "submodule `vendor/shared`" in await use("shell", command="touch vendor/shared/x")


async def test_a_submodule_does_not_pass_for_missing_code(context):
    use, inside = user_of(context), "vendor/shared/money.py"
    for tool, arguments in [
        *(("list_files", {"path": path}) for path in (".", "vendor", "vendor/shared")),
        *(("search", {"path": path, "pattern": "money"}) for path in (".", "*.py", "vendor/", "vendor/shared")),
        ("read_file", {"path": inside}),
        ("write_file", {"path": inside, "content": "x"}),
        ("apply_patch", {"patch": f"*** Add File: {inside}\n+x"}),
    ]:
        assert "submodule" in await use(tool, **arguments), (tool, arguments)
    assert context.checkout.filled_submodules() == []
    assert await use("list_files", path="a.txt") == "a.txt"


async def test_what_cannot_be_shown_is_not_overwritten(context):
    use = user_of(context)
    for path, cause in {"wide.rc": "UTF-16", "big.csv": "Git LFS"}.items():
        assert cause in await use("read_file", path=path)
        assert cause in await use("write_file", path=path, content="x")
    assert await changed(context.checkout) == []
    assert "U+FFFD" in await use("write_file", path="copy.txt", content="caf\ufffd")


async def test_a_patch_gives_a_new_file_its_mode(context):
    use, patch = (
        user_of(context),
        "diff --git a/x b/x\nnew file mode {}\n--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+a.txt\n",
    )
    assert "cannot make links" in await use("apply_patch", patch=patch.format("120000"))
    await use("apply_patch", patch=patch.format("100755"))
    assert [file.new_mode for file in (await context.checkout.diff()).files] == ["100755"]


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"caf\xe9\n1\n", "caf\ufffd\n2\n", b"caf\xe9\n2\n"),
        (b"caf\xe9", "caf\ufffd\nmore", b"caf\xe9\nmore"),
        (b"1\r\ncaf\xe9\r\n", "2\ncaf\ufffd", b"2\r\ncaf\xe9"),
        (b"a\r\nb\nc\r\n", "a\nb\nd\n", b"a\r\nb\nd\r\n"),
        (b"a\nb\r\nc\n", "a\nb\nd\n", b"a\nb\r\nd\n"),
        (b"a\nb\n", "a\r\nb\r\n", b"a\r\nb\r\n"),
        (b"\xef\xbb\xbfa\n", "b\n", b"\xef\xbb\xbfb\n"),
        (b"\xef\xbb\xbfa\n", "\ufeffb\n", b"\xef\xbb\xbfb\n"),
        ("\ufffd 1\n".encode(), "\ufffd 2\n", "\ufffd 2\n".encode()),
        (b"a\n", "", b""),
    ],
)
def test_a_rewritten_file_keeps_its_form(before, content, after):
    assert editing.rewrite(before, content) == after


@pytest.mark.parametrize(
    ("before", "content"),
    [
        (b"caf\xe9 1\n", "caf\ufffd 2\n"),
        (b"caf\xe9\n", "café\n"),
        (b"x" * 2500 + b"\n1\n", "x" * 2000 + " [500 more characters]\n2\n"),
    ],
    ids=["replacement character", "another encoding", "a line shown in part"],
)
def test_a_rewrite_that_would_lose_bytes_is_refused(before, content):
    with pytest.raises(ToolError, match="Use edit_file"):
        editing.rewrite(before, content)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\xe9", b"\x83\x5c", "é".encode(), b"\xef\xbb\xbfa"])).map(
        b"".join
    )
)
def test_writing_back_what_was_shown_changes_no_byte(data):
    assert editing.rewrite(data, editing.legible(editing.decode(data)).replace("\r\n", "\n")) == data


FORMS = {
    "recoded": (b"caf\xe9\n", "café\n", "encoding"),
    "dropped": (b"caf\xe9 x\n", "caf x\n", "encoding"),
    "narrowed": ("a\n".encode("utf-16"), "a\n", "encoding"),
    "unmarked": ("\ufeffa\n", "a\n", "byte-order mark"),
    "to lf": ("a\r\nb\r\n", "a\nc\n", "line ends"),
    "to crlf": ("a\nb\n", "a\r\nc\r\n", "line ends"),
    "script": (Executable("a\n"), "b\n", "executable"),
    "link": (Symlink("script"), "b\n", "symlink"),
    "fine latin": (b"caf\xe9 1\n", b"caf\xe9 2\n", None),
    "fine mark": ("\ufeffa\n", "\ufeffb\n", None),
    "fine end": ("a\r\nb", "a\r\nb\r\nc", None),
    "fine letters": ("好\n", "坏\n", None),
    "garbled": (b"caf\xe9 1\n", "caf\ufffd 2\n", None),
}


async def test_what_a_command_does_to_a_files_form_is_found(tmp_path):
    checkout = await make_checkout(tmp_path, {name: before for name, (before, _, _) in FORMS.items()})
    write_files(checkout.path, {name: after for name, (_, after, _) in FORMS.items()})
    diff = await checkout.diff()
    found = {said.split("`")[1]: said for said in side_effects(diff)}
    assert found.keys() == {name for name, (*_, words) in FORMS.items() if words}
    assert all(FORMS[name][2] in said for name, said in found.items())
    refused = check_diff(diff, Rules(max_files=99), planned=FORMS)
    assert [(each.rule, each.path) for each in refused] == [("encoding", "garbled")]
