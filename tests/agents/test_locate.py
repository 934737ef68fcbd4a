import asyncio
import json
import os

import pytest
import typer
from typer.testing import CliRunner

from autodev.agents.locate import folder, index, paths
from autodev.agents.locate.folder import rank_folder
from autodev.agents.locate.hints import LONGEST_HINTS, Locator
from autodev.agents.locate.index import Index
from autodev.agents.workspace import Workspaces
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.hints import locate
from support.git import Symlink, commit, make_repository, write_files

SHOP = {
    "shop/cart.py": "from .money import round_cents\n\n\nclass Cart:\n    def add_item(self):\n        pass\n",
    "shop/money.py": "RATE = 1\n\n\ndef convert():\n    pass\n\n\ndef round_cents(amount):\n    return amount\n",
    "shop/mail.py": "def send(recipient):\n    pass\n",
    "tests/test_money.py": "from shop.money import round_cents\n\n\ndef test_round_cents():\n    round_cents(1)\n",
    "README.md": "A shop.\n",
}


@pytest.fixture
def rank(tmp_path):
    def rank(issue, files=None, within=""):
        write_files(tmp_path / "repo", files or {})
        return [match.path for match in rank_folder(tmp_path / "repo" / within, issue, tmp_path / "cache")]

    return rank


@pytest.fixture
def advise(tmp_path):
    async def advise(issue):
        mirror = Workspaces(tmp_path).mirror("mirror")
        [head] = await mirror.fetch(str(tmp_path / "repo"), ["HEAD"])
        return await Locator().hints(mirror, head, issue, tmp_path / "cache")

    return advise


@pytest.fixture
def indexed(monkeypatch):
    """The contents of the blobs that were indexed."""
    contents, describe = [], Index._describe

    def spy(self, blob, content, vocabulary):
        contents.append(content)
        return describe(self, blob, content, vocabulary)

    monkeypatch.setattr(Index, "_describe", spy)
    return contents


@pytest.mark.parametrize(
    ("issue", "right", "wrong"),
    [
        ("Parsing dates fails", "parseDate(x)", "formatTime(x)"),
        ("调用parse_date时出错", "parse_date(x)", "format_time(x)"),
        ("Refunds vanish\nI was looking at invoices", "refund = 1", "invoice = 1"),
        ("Refunds vanish\rI was looking at invoices", "refund = 1", "invoice = 1"),
        ("`round_cents` is off", "def round_cents(): pass", "round_cents(round_cents(1))"),
        ("Fails\nIt says: card was not accepted", "'card was not accepted'", "'accepted was not card'"),
        ("Default permission is wrong", "default = permission", "permission = default"),
        ("Fails\nIt calls `getTotal`", "x.getTotal()", "x.GetTotal()"),
        ("Wrong total\nSee pkg/z.py", "total()", "total()"),
        ("Wrong total\nIt comes from pkg.z.total", "total()", "total()"),
    ],
)
def test_each_kind_of_evidence_decides(rank, issue, right, wrong):
    assert rank(issue, {"pkg/a.py": wrong, "pkg/z.py": right})[0] == "pkg/z.py"


def test_of_equal_files_the_one_that_defines_more_leads(rank):
    assert rank("Refunds vanish", {"a.py": "refund(tax, rate)", "z.py": "refund\ntax = 1\nrate = 1"})[0] == "z.py"


def test_words_of_a_path_count(rank):
    assert rank("Wrong billing total", {"auth/x.py": "total", "billing/x.py": "total"})[0] == "billing/x.py"


@pytest.mark.parametrize(
    ("suffix", "trace"),
    [
        ("py", 'File "/opt/pkg/a.py", line 3, in f\nFile "/opt/pkg/z.py", line 9, in g\nFile "/lib/re.py", line 1'),
        ("py", 'File "C:\\app\\pkg\\a.py", line 3, in f\r\nFile "C:\\app\\pkg\\z.py", line 9, in g'),
        ("js", "at g (/srv/pkg/z.js:9:1)\nat f (/srv/pkg/a.js:3:1)"),
        ("java", "at pkg.z.g(z.java:9)\nat pkg.a.f(a.java:3)"),
        ("go", "\t/src/pkg/z.go:9 +0x1d\n\t/src/pkg/a.go:3 +0x2"),
        ("cs", "at G() in C:\\pkg\\z.cs:line 9\nat F() in C:\\pkg\\a.cs:line 3"),
        ("php", "#0 /www/pkg/z.php(9): g()\n#1 /www/pkg/a.php(3): f()"),
    ],
)
def test_the_innermost_frame_in_the_repository_leads(rank, suffix, trace):
    assert rank(f"Crash\n{trace}", {f"pkg/a.{suffix}": "", f"pkg/z.{suffix}": ""})[0] == f"pkg/z.{suffix}"


def test_a_path_is_found_among_many_namesakes(rank):
    files = {f"p{number}/__init__.py": "" for number in range(150)}
    assert rank('Crash\nFile "/opt/p99/__init__.py", line 1', files)[0] == "p99/__init__.py"


def test_source_comes_before_tests_and_documents_unless_the_title_names_them(rank):
    files = dict.fromkeys(["docs/a.md", "tests/a.py", "vendor/a.py", "z.py"], "refund twice")
    assert rank("Refund is paid twice", files)[0] == "z.py"
    assert rank("Refund is explained twice in docs/a.md")[0] == "docs/a.md"


@pytest.mark.parametrize(
    ("source", "aside"),
    [
        ("shop/test/client.py", "test/client.py"),
        ("src/main/com/example/Cart.java", "src/test/com/example/Cart.java"),
        ("shop-1.2/cart.js", "static/cart-1.2.js"),
        ("latest.go", "cart_test.go"),
        ("Shop/Cart.cs", "Acme.Shop.Tests/Cart.cs"),
        ("cart.ts", "cart.spec.ts"),
    ],
)
def test_source_is_told_from_what_surrounds_it(source, aside):
    assert paths.prior(aside) < paths.prior(source) == 1


@pytest.mark.parametrize(
    ("importer", "line", "imported"),
    [
        ("a/one.py", "from b import (\n    two,\n)", "b/two.py"),
        ("a/one.py", "from ..b.two import x", "b/two/__init__.py"),
        ("a/one.ts", "import { x } from '../b/two.js'", "b/two.ts"),
        ("a/one.js", "const x = require('../b/two')", "b/two/index.js"),
        ("a/one.go", 'import (\n\t"example.com/m/b"\n)', "b/two.go"),
        ("src/a/one.rs", "use crate::b::two::{X, Y};", "src/b/two.rs"),
        ("a/One.java", "import org.b.Two;", "org/b/Two.java"),
        ("a/One.kt", "import org.b.Two", "org/b/Two.kt"),
        ("a/one.c", '#include "b/two.h"', "include/b/two.h"),
        ("A/One.cs", "using Shop.B;", "Shop.B/Two.cs"),
        ("a/one.rb", "require_relative '../b/two'", "b/two.rb"),
        ("a/One.php", "use App\\B\\Two;", "src/B/Two.php"),
    ],
)
def test_imports_are_followed_both_ways(rank, importer, line, imported):
    files = {importer: f"{line}\nrefund", imported: "voucher", "c/other.py": "unrelated"}
    assert rank("refund", files) == [importer, imported]
    assert rank("voucher") == [imported, importer]


def test_neighbours_follow(rank):
    assert rank("refund", {"a/one.go": "refund", "a/two.go": "", "b/three.go": ""}) == ["a/one.go", "a/two.go"]


@pytest.mark.parametrize(
    ("suffix", "text", "names"),
    [
        ("py", "A = 1\nclass B:\n    async def c(self):\n        d = e()", "A B c"),
        ("ts", "export const a = 1\nexport default class B {\n  async c(x: X): Y {\n    if (d) {", "a B c"),
        ("js", "function* a() {}\nB.prototype.c = function () {\n  d: (x) => {\n  e(x)", "a c d"),
        ("go", "type A struct {}\nfunc (a *A) B() {}\nfunc c[T any]() {}", "A B c"),
        ("rs", "pub(crate) struct A;\nimpl A {\n    pub const fn b() {}\n}\npub const C: u8 = 1;", "A b C"),
        ("java", "public final class A {\n  static Map<K, V> b(int x) {\n    return c(x);", "A b"),
        ("kt", "data class A(val x: Int)\nenum class B\nsuspend fun <T> List.c() {}", "A B c"),
        ("cpp", "#define A 1\nstatic char *b(void) {\n  else e(1);\nvoid X::c() {}\nint\nd(void)", "A b c d"),
        ("cs", "internal record A;\n  public async Task<int> B() {\n    await C();", "A B"),
        ("rb", "module A\n  class B\n    def self.c\n    def d?", "A B c d"),
        ("php", "<?php\nfinal class A {\n    public static function b() {", "A b"),
    ],
)
def test_definitions(suffix, text, names):
    assert {name for _, name in index.definitions(suffix, text)} == set(names.split())


def test_a_work_tree_is_read_as_it_now_is(rank, tmp_path):
    make_repository(tmp_path / "repo", {".gitignore": "out*\n", "a/edited.py": "", "b/gone.py": "refund"})
    commit(tmp_path / "repo", {"b/out_but_tracked.py": "refund"})
    now = dict.fromkeys(["a/edited.py", "a/new.py", "a/out.py", "out/x.py"], "refund") | {"b/gone.py": None}
    assert set(rank("refund", now)) == {"a/edited.py", "a/new.py", "b/out_but_tracked.py"}
    assert set(rank("refund", within="a")) == {"edited.py", "new.py"}


def test_a_folder_that_an_outer_repository_ignores_is_searched(rank, tmp_path):
    make_repository(tmp_path / "repo", {".gitignore": "out/\n"})
    assert rank("refund", {"out/release/pkg/x.py": "refund"}, within="out/release") == ["pkg/x.py"]


async def test_links_binaries_and_huge_files_are_not_searched(rank, advise, tmp_path):
    write_files(tmp_path, {"outside/secret.py": "refund"})
    files = {
        "link.py": Symlink("../outside/secret.py"),
        "refund": Symlink("../outside"),
        "binary": b"refund\0",
        "huge.py": "refund " * paths.LARGEST_FILE,
        "node_modules/x.js": "refund",
    }
    make_repository(tmp_path / "repo", files)
    os.mkfifo(tmp_path / "repo/pipe.py")
    assert rank("refund") == []
    assert await advise("refund") == ""


def test_source_is_kept_when_a_repository_is_too_large(rank, monkeypatch):
    monkeypatch.setattr(paths, "MOST_FILES", 1)
    assert rank("refund", {"a.md": "refund", "z.py": "refund"}) == ["z.py"]


def test_the_end_of_a_very_long_issue_counts(rank):
    assert rank(f"Crash\n{'x' * 1_000_000}\nround_cents", SHOP)[0] == "shop/money.py"


@pytest.mark.parametrize("settling", [60, -60])
def test_only_changed_files_are_indexed_again(rank, indexed, monkeypatch, settling):
    monkeypatch.setattr(folder, "SETTLING_SECONDS", settling)
    rank("refund", SHOP)
    indexed.clear()
    changes = {"shop/mail.py": "refund", "shop/cart.py": None, "shop/basket.py": SHOP["shop/cart.py"]}
    assert rank("refund", changes)[0] == "shop/mail.py"
    assert indexed == [b"refund"]
    assert rank("recipient") == []


def test_the_history_of_a_cache_changes_no_score(rank, tmp_path):
    rank("cents", dict.fromkeys(SHOP, "round cents cart"))
    rank("cents", SHOP)
    used, fresh = (rank_folder(tmp_path / "repo", "Cart rounds cents", tmp_path / name) for name in ("cache", "fresh"))
    assert used == fresh


@pytest.mark.parametrize("damage", [lambda _: b"", lambda b: b[:-9], lambda b: b.replace(b"cent", b"sent")])
def test_a_damaged_cache_is_rebuilt(rank, tmp_path, damage):
    before = rank("cents", SHOP)
    [file] = (tmp_path / "cache").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert rank("cents") == before
    assert len(index.load(file, len(SHOP)).slots) == len(SHOP)


def test_a_cache_that_cannot_be_written_is_done_without(rank, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert rank("round_cents", SHOP)[0] == "shop/money.py"


def test_the_cache_is_bounded(rank, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "SPARE_BLOBS", 0)
    for number in range(10):
        rank("refund", {"a/x.py": f"refund {number}"})
    [old] = (tmp_path / "cache").iterdir()
    assert 1 <= len(json.loads(old.read_bytes().partition(b"\n")[2])["slots"]) <= 3
    os.utime(old, (0, 0))
    monkeypatch.setattr(index, "MOST_CACHE_BYTES", old.stat().st_size * 1.5)
    rank("refund", within="a")
    assert list((tmp_path / "cache").iterdir()) == [index.index_file(tmp_path / "cache", tmp_path / "repo/a")]


async def test_hints_outline_the_best_files_and_name_their_tests(advise, tmp_path):
    make_repository(tmp_path / "repo", SHOP)
    assert (await advise("round_cents loses a cent")).splitlines()[:3] == [
        "shop/money.py",
        "  defines (name:line): round_cents:8, RATE:1, convert:4",
        "  likely tests: tests/test_money.py",
    ]


async def test_tasks_share_a_cache_across_commits(advise, indexed, tmp_path):
    make_repository(tmp_path / "repo", SHOP)
    assert len(set(await asyncio.gather(*(advise("cents") for _ in range(3))))) == 1
    indexed.clear()
    commit(tmp_path / "repo", {"shop/mail.py": "refund"})
    assert (await advise("refund")).startswith("shop/mail.py")
    assert indexed == [b"refund"]


async def test_hints_are_bounded_and_printable(advise, tmp_path):
    source = "".join(f"def refund_{'x' * 60}{number}(): pass\n" for number in range(50)).encode() + b"# \xff"
    make_repository(tmp_path / "repo", {f"odd\n\x1b{number}.py": source for number in range(20)})
    text = await advise("refund")
    assert text.startswith("'odd\\n\\x1b0.py'\n")
    assert len(text) <= LONGEST_HINTS


def call(tmp_path, issue, *args):
    cli = typer.Typer()
    cli.command()(locate)
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    return CliRunner().invoke(cli, ["--repo", str(tmp_path / "repo"), *args], input=issue, env=env)


def test_the_command_prints_a_ranking_and_leaves_the_folder_alone(tmp_path):
    make_repository(tmp_path / "repo", SHOP)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "repo").rglob("*")}
    assert json.loads(call(tmp_path, "round_cents", "--json").stdout)[0]["path"] == "shop/money.py"
    assert call(tmp_path, "round_cents", "--limit", "1").stdout.split()[1:] == ["shop/money.py"]
    assert json.loads(call(tmp_path, "zebra", "--json").stdout) == []
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "repo").rglob("*")} == before
    assert list((tmp_path / "cache/autodev/locate").iterdir())


@pytest.mark.parametrize(
    ("files", "issue", "cause"),
    [({}, "refund", "not a folder"), (SHOP, " \n", "no issue"), (SHOP, "refund".encode("utf-16"), "not UTF-8")],
)
def test_a_wrong_call_names_its_cause(tmp_path, files, issue, cause):
    write_files(tmp_path / "repo", files)
    error = call(tmp_path, issue).exception
    assert isinstance(error, SetupError)
    assert cause in str(error)


async def test_leads_leave_out_names_from_docstrings_and_benchmarks(tmp_path, advise):
    source = (
        '"""Use it so:\n\ndef example(): ...\nNote: it parses\n"""\n\ndef parse_header(): ...\ndef bench_parse(): ...\n'
    )
    make_repository(tmp_path / "repo", {"header.py": source, "benchmarks/header.py": "def time_parse_header(): ...\n"})
    assert await advise("parse_header fails") == "header.py\n  defines (name:line): parse_header:7"
    assert "time_parse_header:1" in await advise("The benchmark of parse_header fails")
