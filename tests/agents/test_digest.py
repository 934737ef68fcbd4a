import io
import random
import re
import tracemalloc

import pytest
import typer
from typer.testing import CliRunner

from autodev.agents.digest import digest
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.hints import digest as digest_command

STAMP = "2026-03-04T05:06:07.1234567Z "
EXIT = "##[error]Process completed with exit code 1."
GAP = re.compile(r"\[\.\.\. lines? (\d+)(?:-(\d+))? \.\.\.\]")
REPORTS = {
    "pytest": "____ test_total ____\n\n    def test_total():\n>       assert total() == 3\nE       assert 2 == 3",
    "unittest": "FAIL: test_total (cart.Tests)\n-----\nTraceback (most recent call last):\n  File 'a.py'\nKeyError: 3",
    "go test": "    cart_test.go:9: got 2, want 3\n--- FAIL: TestTotal (0.00s)\nFAIL\tshop/cart\t0.01s",
    "go build": "# shop/cart\ncart/total.go:4:2: declared and not used: sum",
    "go panic": "panic: assignment to entry in nil map\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:5",
    "jest": "  ● cart › adds up\n\n    Expected: 3\n    Received: 2\n\n      at cart.test.js:4:9",  # noqa: RUF001
    "vitest": " FAIL  cart.test.ts > adds up\nAssertionError: expected 2 to be 3",
    "node": "not ok 1 - adds up\n  ---\n  expected: 3\n  actual: 2",
    "rspec": "  1) Cart adds up\n       expected: 3\n            got: 2\n     # ./spec/cart_spec.rb:4",
    "tsc": "src/cart.ts(4,7): error TS2322: Type 'string' is not assignable to type 'number'.",
    "eslint": "/src/cart.js\n  4:7  error  'sum' is never used  no-unused-vars",
    "mypy": "cart.py:4: error: Incompatible return value type  [return-value]",
    "ruff": "cart.py:1:8: F401 `os` imported but unused",
    "rustc": "error[E0308]: mismatched types\n --> src/cart.rs:4:5\n  |\n4 |     sum\n  |     ^^^",
    "cargo test": "---- cart::adds_up stdout ----\nassertion `left == right`\n  left: 2\n right: 3",
    "maven": "[ERROR] addsUp(CartTest)  Time elapsed: 0.1 s  <<< FAILURE!\n\tat CartTest.addsUp(CartTest.java:9)",
    "gradle": "* What went wrong:\nCould not resolve all files for configuration ':runtime'.",
    "kotlin": "e: file:///src/Cart.kt Unresolved reference: sum",
    "gcc": "cart.c: In function 'total':\ncart.c:4:3: error: 'sum' undeclared\n    4 |   sum++;\n      |   ^~~",
    "linker": "cart.c:(.text+0x9): undefined reference to `sum'",
    "make": "./check.sh\nmake: *** No rule to make target 'cart.o'.  Stop.",
    "docker": '#7 0.31 sh: pnpm: not found\n#7 ERROR: process "/bin/sh -c pnpm i" did not complete successfully',
    "npm": "npm error code ERESOLVE\nnpm error Found: left-pad@1.0.0",
}


def chatter(count, first=0):
    return [f"copied file {number} of the bundle into place" for number in range(first, first + count)]


def cut(lines, chars=2000):
    return digest(io.BytesIO("".join(f"{line}\n" for line in lines).encode()), chars)


def test_a_short_log_comes_back_whole_and_clean():
    log = (
        f"\ufeff{STAMP}start\r\n{STAMP}\x1b[1;31mred\x1b[0m and ^[[32mgreen^[[0m\r\n{STAMP}\r\n"
        f"{STAMP}10%\r50%\r100%\r\n\x1b]8;;file:///a\x07link\x1b]8;;\x07\x00\nbuild\ttest\t{STAMP}  indented\n"
    )
    assert digest(io.BytesIO(log.encode() + b"caf\xe9")) == (
        "start\nred and green\n\n100%\nlink\nbuild\ttest\t  indented\ncaf\ufffd\n"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_lose_nothing(encoding, end):
    lines = [*chatter(300), "a.c:1:1: error: no caf\xe9", *chatter(300), EXIT]
    text = digest(io.BytesIO(("\ufeff" + end.join(lines) + end).encode(encoding)), 2000)
    assert text == cut(lines)
    assert "no caf\xe9" in text


def test_a_log_that_just_fits_keeps_its_long_line():
    assert cut(["x" * 1999]) == "x" * 1999 + "\n"


def test_an_empty_log_gives_nothing():
    assert cut([]) == ""


@pytest.mark.parametrize("prefix", ["", STAMP, f"build\tRun tests\t{STAMP}", "#9 1.25 ", "cart:test: ", "web-1  | "])
@pytest.mark.parametrize("tool", REPORTS)
def test_a_report_is_found_far_from_the_end(tool, prefix):
    report = REPORTS[tool].split("\n")
    text = cut(prefix + line for line in [*chatter(200), *report, *chatter(200)])
    assert [line for line in report if line not in text] == []


def test_gaps_name_exactly_the_lines_left_out():
    log = [*chatter(3000), "--- FAIL: TestTotal", *chatter(6000, 3000), EXIT, *chatter(3000, 9000)]
    restored = []
    for line in cut(log).splitlines():
        gap = GAP.fullmatch(line)
        restored += log[int(gap[1]) - 1 : int(gap[2] or gap[1])] if gap else [line]
    assert restored == log


def test_the_failed_step_wins_over_errors_in_steps_that_passed():
    noise = [f"error: mirror {name * 3} is slow, trying the next" for name in "abcdefghijklmnopqrstuvwxyz"]
    failed = ["##[group]Run ./check", *chatter(3000), "two files differ from their templates", EXIT]
    text = cut(["##[group]Run ./fetch", *noise, *failed, "##[group]Run ./upload", *noise, *chatter(3000)], 1000)
    assert "Run ./check" in text
    assert f"two files differ from their templates\n{EXIT}" in text
    assert "mirror" not in text


def test_without_a_known_sign_the_end_before_the_cleanup_is_kept():
    assert "the last word" in cut([*chatter(300), "the last word", "Post job cleanup.", *chatter(3000)])


def test_the_first_and_last_of_many_failures_are_kept():
    failures = [line for n in range(500) for line in (f"--- FAIL: Test{n:x}_{chr(0x4E00 + n)}", *chatter(20))]
    text = cut([*failures, *chatter(300)], 4000)
    assert "Test0_" in text
    assert f"Test{499:x}_" in text


def test_a_repeated_error_does_not_crowd_out_a_rare_one():
    noise = [line for n in range(200) for line in (f"ERROR retry {n}", *chatter(5))]
    assert "ERROR disk is full" in cut([*noise, "ERROR disk is full", *noise, *chatter(300)])


def test_passing_tests_with_alarming_names_are_no_clue():
    assert "TestError" not in cut([*chatter(300), "--- PASS: TestError/ERROR (0.00s)", *chatter(300)])


def test_a_giant_line_keeps_both_ends_and_counts_once():
    text = cut([*chatter(300), "error: start" + "x" * 1_000_000 + "end", "next", *chatter(300)])
    assert re.search(r"error: startx+ \[\.\.\.\] x+end\nnext\n", text)
    assert text.endswith(chatter(300)[-1] + "\n")
    assert max(int(gap[2] or gap[1]) for gap in GAP.finditer(text)) < 602


@pytest.mark.parametrize("piece", [b"x" * 1000, b"99%\r" * 250, b"a.c:1:1: error: " + b"x" * 983 + b"\n"])
def test_memory_does_not_follow_the_size_of_the_log(piece):
    log = io.BytesIO(piece * 12_000)
    tracemalloc.start()
    try:
        digest(log)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000


def test_any_bytes_give_text_within_the_bound():
    chance = random.Random(1)
    pieces = [text.encode() for text in (*REPORTS.values(), STAMP, EXIT, "##[group]Run x", "\x1b[", "\r", "y" * 500)]
    pieces += [b"\n"] * 20
    for _ in range(120):
        parts = chance.choices([*pieces, chance.randbytes(30), chance.randbytes(300)], k=chance.randrange(200))
        chars = chance.choice([1, 2, 10, 40, 100, 500, 3000]) + chance.randrange(20)
        text = digest(io.BytesIO(b"".join(parts)), chars)
        assert len(text.encode().decode()) <= chars
        assert not {"\x1b", "\r", "\0"} & set(text)


def run(*arguments, stdin=None):
    cli = typer.Typer()
    cli.command()(digest_command)
    return CliRunner().invoke(cli, arguments, input=stdin, catch_exceptions=False)


def test_the_command_reads_a_file_or_standard_input(tmp_path):
    log = [*chatter(300), EXIT]
    path = tmp_path / "job.log"
    path.write_text("\n".join(log))
    assert run(str(path), "--chars", "500").stdout == cut(log, 500)
    assert run("-", stdin=path.read_bytes()).stdout == cut(log, 8000)


def test_a_wrong_call_names_its_cause(tmp_path):
    with pytest.raises(SetupError, match=r"absent\.log: No such file"):
        run(str(tmp_path / "absent.log"))
    with pytest.raises(SetupError, match="Is a directory"):
        run(str(tmp_path))
    with pytest.raises(SetupError, match="--chars must be at least 1"):
        run("-", "--chars", "0")
