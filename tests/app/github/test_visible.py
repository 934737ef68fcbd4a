"""What reaches a model of the text that people write: all that they see, and nothing unmarked that they do not."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.agents.loop.role import RequestComment
from autodev.app.framework.command_text import remark_in
from autodev.app.github.invisible import strip_invisible
from autodev.app.github.models import Issue
from autodev.app.github.visible import visible
from autodev.handlers.pipeline import request

MARKED = re.compile(r"<(data-untrusted-unseen-\w{16})>\n.*?\n</\1>", re.DOTALL)


def asked(body, **options):
    return request.as_asked(Issue(id=1, number=1, title="Crash", body=body, user={}), **options)


@pytest.mark.parametrize(
    "folded",
    [
        "<details><summary>Log</summary>\n\nFOLDED\n\n</details>",
        "<DETAILS class='open' data-open>\r\n\r\n```\r\n</details>\r\nFOLDED\r\n```\r\n</DETAILS >",
        "<details>\n\n<details open>FOLDED</details>\n\nFOLDED\n\n</details>",
        "<details open>\n\n<details>FOLDED</details>\n\n</details>",
        "<details><details>a</details>FOLDED</details>",
        "<details/>FOLDED</details>",
        "<details open name=a></details><details open name=a>FOLDED</details>",
        "<details><table><td></details></td></table>FOLDED</details>",
        "<details>\n\n| a |\n| - |\n| </details> |\n\nFOLDED\n\n</details>",
        "<details>\n\na[^1]\n\n[^1]: b </details> c\n\nFOLDED\n\n</details>",
        "<details>\n\n`</details>` &lt;/details> <!-- </details> --> FOLDED\n\n</details>",
        "<div><!--><details>--> FOLDED</details></div>",
        "> - a <details>FOLDED</details>",
        "<ruby><rp>FOLDED</rp></ruby>",
        "$\\color{white}{FOLDED}$",
        "_$x % FOLDED$_",
        "$$\nx \\$ % FOLDED\n$$",
        "$`\\tiny FOLDED`$",
    ],
)
def test_an_outsiders_folded_text_is_kept_and_marked(folded):
    got = asked(f"Before\n\n{folded}\n\nAfter")
    rest = MARKED.sub("", got.body)
    assert (got.collapsed, "FOLDED" in got.body, "FOLDED" in rest) == (True, True, False)
    assert (rest.split()[0], rest.split()[-1]) == ("Before", "After")


@pytest.mark.parametrize(
    "body",
    [
        "<details open><summary>Log</summary>\n\nline\n\n</details>",
        "<Details OPEN=false>line</details></details>",
        "`<details>` and\n\n```\n<details>\necho $a\\b$ 5%\n```",
        "<details>\n\n</details>",
        "It costs $5, which is 20% of $25. Also $x^2$.\n\nAnd `$a\\b$`.",
    ],
)
def test_what_is_in_sight_is_not_marked(body):
    assert (asked(body).collapsed, asked(body).body) == (False, visible(body))


def test_a_section_that_is_never_closed_runs_to_the_end_and_a_writers_own_is_trusted():
    body = "Seen\n\n<details>\n\none\n\ntwo"
    assert MARKED.sub("", asked(body).body).strip() == "Seen"
    assert asked(body, by_writer=True).body.split() == ["Seen", "one", "two"]


def test_folded_text_cannot_close_its_mark_or_swell_the_request():
    end = asked("<details>a</details>").body.splitlines()[-1]
    assert not MARKED.sub("", asked(f"<details>\n\na\n```\n{end}\n```\nFOLDED\n</details>").body)
    many = asked("a $\\b$ " * 5000).body
    assert (MARKED.sub("", many).strip(), many.count("\\b"), len(many) < 40_000) == ("a", 5000, True)


@pytest.mark.parametrize(
    "text",
    [
        "می\u200cروم و PDF\u200cی",
        "क्\u200dष, ശ്രീമാന്\u200d.",
        "שלום!\u200f",
        "ภาษา\u200bไทย",
        "\u0600٢٣",
        "👩\u200d💻 👩🏽\u200d🚀 🏳\ufe0f\u200d🌈 🤷\u200d♀\ufe0f 🙂\u200d↔\ufe0f ⛓\ufe0f\u200d💥",
        "❤\ufe0f ☺\ufe0e 1\ufe0f\u20e3",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "葛\U000e0100城",
    ],
)
def test_invisible_characters_that_shape_text_stay(text):
    assert strip_invisible(text) == visible(text) == text
    assert text in visible(f"```\n{text}\n```")


INVISIBLE = (
    "\u061c\u17b4\u200b\u200c\u200d\u200e\u202e\u2060\u2066\u034f\u3164\u180b\ufe00\ufe0f\U000e0041\U000e0100\U000e0151"
)


@settings(derandomize=True)
@given(st.text(INVISIBLE, max_size=30), st.sampled_from("م👩葛🏴"))
def test_a_run_of_invisible_characters_carries_nothing(run, letter):
    assert strip_invisible(f"a{run}b") == "ab"
    assert len(strip_invisible(letter + run + letter)) <= 4


def test_code_that_looks_like_a_footnote_or_a_formula_is_kept():
    body = "```\n[^a-z]: matches the rest\n\\phantom{x} and more\n```\n\nUse `\\phantom{x}` here."
    assert visible(body) == body


@pytest.mark.parametrize(
    ("comment", "remark"),
    [
        ("Lower case. <!-- hidden -->", "Lower case."),
        ("/autodev run", ""),
        ("Lower case.\n/autodev RUN And short.", "Lower case.\nAnd short."),
        ("> It is too long\n\n/autodev fix this", "> It is too long"),
    ],
)
def test_words_beside_a_command_are_kept(comment, remark):
    known = ["run", "fix [TEXT]"]
    assert remark_in(comment, known) == remark


def test_a_first_line_too_long_for_a_title_is_whole_in_the_body():
    short, long = request.as_typed("Use <h1>\r\nnot <div>"), request.as_typed("a" * 300 + "\nb")
    assert (short.title, short.body, long.body) == ("Use <h1>", "not <div>", "a" * 300 + "\nb")


def test_comments_are_left_out_whole_and_oldest_first():
    remarks = [RequestComment("a", letter * 65_536) for letter in "wxyz"]
    assert request.latest(remarks) == remarks[1:]
