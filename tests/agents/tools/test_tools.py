import os
from dataclasses import replace

import pytest

from autodev.agents.guards import Rules
from autodev.agents.loop.toolbox import Toolbox
from autodev.agents.models import ToolCall
from autodev.agents.sandbox import NoSandbox
from autodev.agents.tools import READING, WRITING, ReadLog, ToolContext
from support.git import Executable, Symlink, make_checkout, write_files

FILES = {
    "src/calc.py": "def add(a, b):\n    return a - b\n",
    "run.sh": Executable("echo hi\n"),
    "logo.png": b"\x89PNG\0return",
    ".env": "A=1\n",
    "settings": Symlink(".env"),
    ".gitignore": "build/\n",
}


@pytest.fixture
async def context(tmp_path):
    return ToolContext(await make_checkout(tmp_path, FILES), NoSandbox(), Rules())


async def use(context, tool, /, **arguments):
    result = await Toolbox((*READING, *WRITING, ReadLog), context).run(ToolCall("id", tool, arguments))
    return f"error: {result.text}" if result.is_error else result.text


async def test_lists_files_and_sums_up_a_large_folder(context):
    write_files(context.checkout.path, {"build/out.py": "", **{f"src/many/{n}.txt": "" for n in range(250)}})
    assert await use(context, "list_files", glob="**/*.py") == "src/calc.py"
    assert (await use(context, "list_files", path="src/")).startswith("src/many/ (250 files)\nsrc/calc.py\n[251 files")
    assert "50 entries left out" in await use(context, "list_files", path="src/many")


async def test_reads_in_pages(context):
    write_files(context.checkout.path, {"long": "x\r\n" * 1000, "wide": ("y" * 5000 + "\n") * 50})
    assert await use(context, "read_file", path="/workspace/src/calc.py", start=2) == "2\t    return a - b"
    assert (await use(context, "read_file", path="long")).endswith(
        "\tx\n[Lines 1-400 of 1000. Continue with start=401.]"
    )
    assert (await use(context, "read_file", path="wide")).endswith("[Lines 1-11 of 50. Continue with start=12.]")
    assert "has 1000 lines" in await use(context, "read_file", path="long", start=2000)


async def test_says_why_a_file_cannot_be_read(context):
    os.mkfifo(context.checkout.path / "pipe")
    write_files(context.checkout.path, {"huge": b"x" * 5 * 2**20})
    causes = {"pipe": "not a regular", "huge": "too large", "logo.png": "binary", "src": "folder", "no": "not exist"}
    for path, cause in causes.items():
        assert cause in await use(context, "read_file", path=path)
        assert cause in await use(context, "edit_file", path=path, old="x", new="y")


async def test_nothing_outside_the_checkout_is_read_or_written(context, tmp_path):
    write_files(tmp_path, {"outside/note": "private"})
    write_files(context.checkout.path, {"door": Symlink(str(tmp_path / "outside")), "loop": Symlink("loop")})
    for path in ("door/note", str(tmp_path / "outside/note"), "../git/config", ".git", "loop", "a\0b", "x" * 5000):
        assert (await use(context, "read_file", path=path)).startswith("error")
        assert (await use(context, "write_file", path=path, content="x")).startswith("error")
        assert (await use(context, "apply_patch", patch=f"*** Update File: {path}\n+x")).startswith("error")
    assert await use(context, "search", pattern="private") == "No matches."
    assert await use(context, "apply_patch", patch="*** Delete File: door") == "Deleted door."
    assert (tmp_path / "outside/note").read_text() == "private"


async def test_blocked_paths_are_refused_at_once(context):
    for path in (".env", "settings", "src/../.github/workflows/ci.yml"):
        assert "Refused" in await use(context, "write_file", path=path, content="x")
    for patch in ("*** Delete File: .env", "*** Update File: run.sh\n*** Move to: secrets/run.sh"):
        assert "Refused" in await use(context, "apply_patch", patch=patch)
    assert await context.checkout.patch() == b""


async def test_searches_the_files_as_they_now_are(context):
    write_files(context.checkout.path, {"new.py": "RETURN 1\n", "build/x": "return", "rows": "row\n" * 400})
    assert await use(context, "search", pattern=r"return\s\w") == "src/calc.py\n2:    return a - b"
    assert await use(context, "search", pattern="return 1", ignore_case=True, path="*.py") == "new.py\n1:RETURN 1"
    assert "src/calc.py\n1-def add" in await use(context, "search", pattern="- b", path="src", context=1)
    assert (await use(context, "search", pattern="^row")).endswith("Most are in:\nrows:400")


@pytest.mark.parametrize("attributes", ["", "*.py text eol=lf", "*.py text eol=crlf"])
async def test_untouched_files_give_the_same_matches_as_their_snapshot(tmp_path, attributes):
    checkout = await make_checkout(tmp_path, {**FILES, ".gitattributes": attributes, "é:\n.txt": "return b\n"})
    context = ToolContext(checkout, NoSandbox(), Rules())
    searches = [{"pattern": "b$", "context": 1}, {"pattern": "A=1|env"}, {"pattern": "return", "path": "src/*.py"}]
    found = [await use(context, "search", **search) for search in searches]
    assert "2:    return a - b" in found[0]
    write_files(checkout.path, {"other": ""})
    assert [await use(context, "search", **search) for search in searches] == found


async def test_a_search_follows_no_symlink_that_has_taken_a_folders_place(context, tmp_path):
    write_files(tmp_path, {"outside/calc.py": "private"})
    (context.checkout.path / "src").rename(tmp_path / "aside")
    write_files(context.checkout.path, {"src": Symlink(str(tmp_path / "outside"))})
    assert await use(context, "search", pattern="private") == "No matches."


async def test_a_bad_pattern_is_an_error_and_not_a_hang(context):
    write_files(context.checkout.path, {"as": "a" * 60 + "!\n"})
    assert "parenthesis" in await use(context, "search", pattern="add(")
    assert (await use(context, "search", pattern="^(a+)+$")).startswith(("error", "No matches"))


async def test_an_edit_shows_its_result_and_a_syntax_error(context):
    said = await use(context, "edit_file", path="src/calc.py", old="a - b", new="(a + b")
    assert "syntax error: line 2" in said
    assert said.endswith("2\t    return (a + b")


async def test_rewriting_a_file_keeps_its_line_ends(context):
    write_files(context.checkout.path, {"dos": b"a\r\n"})
    assert await use(context, "write_file", path="dos", content="b\nc\n") == "Replaced dos."
    assert (context.checkout.path / "dos").read_bytes() == b"b\r\nc\r\n"


PATCH = """*** Begin Patch
*** Add File: docs/new.md
+Hello
*** Delete File: logo.png
*** Update File: run.sh
*** Move to: bin/run.sh
@@
-echo hi
+echo ho
"""


async def test_a_patch_adds_deletes_and_moves(context):
    root = context.checkout.path
    said = await use(context, "apply_patch", patch=PATCH + "*** End Patch")
    assert said == "Created docs/new.md.\nDeleted logo.png.\nMoved run.sh to bin/run.sh."
    assert [(root / name).read_text() for name in ("docs/new.md", "bin/run.sh")] == ["Hello\n", "echo ho\n"]
    assert os.access(root / "bin/run.sh", os.X_OK)
    assert not {"run.sh", "logo.png"} & set(await context.checkout.files())


@pytest.mark.parametrize(
    "ending", ["*** Update File: src/calc.py\n-absent", "*** Add File: src/calc.py\n+x", "*** Add File: src/calc.py/x"]
)
async def test_a_patch_is_all_or_nothing(context, ending):
    assert "Nothing was changed" in await use(context, "apply_patch", patch=PATCH + ending)
    assert await context.checkout.patch() == b""


async def test_shell_reports_status_and_bounds_output(context, sandbox):
    context = replace(context, sandbox=sandbox)
    assert await use(context, "shell", command="./run.sh") == "hi\n[Exit status 0]"
    said = await use(context, "shell", command="seq 100000; exit 3")
    assert said.endswith("100000\n[Exit status 3]")
    assert len(said) < 13_000


async def test_a_log_is_searched_and_paged(context, tmp_path):
    write_files(tmp_path, {"log": "noise\n" * 5000 + "x" * 9000 + " Error: boom\n" + "noise\n" * 5000})
    context = replace(context, logs={"tests": tmp_path / "log"})
    found = await use(context, "read_log", log="tests", find="error")
    assert "x Error: boom\n5002\tnoise\n5003\tnoise\n</data-log" in found
    assert "Continue with start=" in await use(context, "read_log", log="tests")
    assert "There are: tests" in await use(context, "read_log", log="other")
