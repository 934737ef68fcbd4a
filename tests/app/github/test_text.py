"""Text that goes to GitHub stays text; text that comes from it holds nothing hidden."""

import json
import re
from datetime import date
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from autodev.app.core.logs import Redactor
from autodev.app.framework.command_text import parse_command
from autodev.app.github import text
from autodev.app.github.api import Hosts
from autodev.app.github.visible import visible

PIECES = [
    *(
        "@someone",
        "@acme/team",
        "&#64;someone",
        "fixes #1",
        "Closes: acme/x#2",
        "resolved https://h.example/a/b/issues/3",
    ),
    *(
        "![a](https://h.example/a.png)",
        "![a][r]",
        "[r]: https://h.example",
        "<img src=x>",
        "<!-- autodev:end -->",
        "<!--",
    ),
    *(
        "`",
        "``",
        "```",
        "~~~",
        "\\",
        "|",
        "| --- |",
        "\n",
        "\n\n",
        "\r",
        "    ",
        "- ",
        "> ",
        "*",
        "_",
        "a",
        " ",
        "!",
        "&",
    ),
]
hostile = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


class Page(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.prose, self.comments, self.in_code = set(), "", [], 0
        self.feed(MarkdownIt().enable("table").render(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.in_code += tag == "code"

    def handle_endtag(self, tag):
        self.in_code -= tag == "code"

    def handle_data(self, data):
        self.prose += " " if self.in_code else data

    def handle_comment(self, data):
        self.comments.append(data)


@settings(derandomize=True, max_examples=600, deadline=None)
@given(hostile, st.sampled_from([text.block, text.line, text.code, text.fenced, text.literal]))
def test_nothing_in_a_text_can_act_on_github(words, make_safe):
    markdown = f"{make_safe(words)}\n\n<!-- ours -->"
    page = Page(markdown)
    assert not page.tags & {"img", "a", "table"}
    assert page.comments == [" ours "]
    assert not re.search(r"(?<![A-Za-z0-9])@\w", page.prose)
    assert not re.search(r"(?i)\b(fixes|closes|resolved):? (\S*#\d|https)|<!-- autodev", markdown)


def test_plain_text_is_shown_as_typed():
    typed = "Use <h1> in __init__, *not* `a|b` or ~~$x$~~ &amp; [c](d) \\."
    assert Page(f"| {text.literal(typed)} |\n| --- |").prose.strip() == typed


def test_a_commit_message_cannot_skip_ci_or_name_an_author():
    message = text.commit_message("fix: x [skip [skip ci]ci]\n\n Co-authored-by: a\nfixes" + " " * 30 + "#1")
    assert not any(words in message for words in ("[skip ci]", "Co-authored-by", "fixes"))
    assert "<code>__init__[0]</code>" in MarkdownIt().render(text.code("__init__[0]"))


def test_ordinary_prose_and_code_stay_readable():
    said = (
        "Use `a < b` in **both** cases, as admin@example.com asked.\n\n```python\n@cache\ndef f(x: list[int]): ...\n```"
    )
    rendered = MarkdownIt().render(text.block(said))
    assert rendered == MarkdownIt().render(said)


@settings(derandomize=True)
@given(st.text(), st.integers(60, 200))
def test_a_cut_text_fits_and_says_so(words, limit):
    kept = text.cut(words * 5, limit)
    assert len(kept.encode()) <= limit
    assert kept == words * 5 or kept.endswith(text.CUT_NOTICE)


@pytest.mark.parametrize(
    "markdown",
    [
        "Shown <!-- HIDDEN -->",
        "Shown\n\n<!--\n\nHIDDEN\n\n-->",
        "Shown\n\n<div><!--\n\nHIDDEN",
        "Shown\n\n[//]: # (HIDDEN)",
        'Shown [link](https://h.example "HIDDEN") [](https://h.example/HIDDEN)',
        "Shown ![HIDDEN](x.png) <img alt='HIDDEN' src=x> <span title=HIDDEN></span>",
        "Shown\n\n```text HIDDEN\ncode\n```",
        "| Shown |\n| --- |\n| cell | HIDDEN |",
        "Shown <?HIDDEN?> <HIDDEN>",
        "Shown " + "".join(chr(0xE0000 + ord(letter)) for letter in "HIDDEN") + "\u200b\u202e",
        "> - Shown <!-- HIDDEN -->",
        "Shown <style> <!-- HIDDEN --> </style>",
        "The <script> tag\n\nShown",
        "Shown\n\n<div>\n<![ HIDDEN\n</div>",
        "Shown\n\n[^1]: HIDDEN in a footnote\nHIDDEN",
        "Shown\n\n```mermaid\n%% HIDDEN\n```",
        "Shown $\\phantom{HIDDEN}$ [&#8203;](https://h.example/HIDDEN)",
    ],
)
def test_what_a_reader_cannot_see_is_dropped(markdown):
    shown = visible(markdown)
    assert ("Shown" in shown, "HIDDEN" in shown, shown.isascii()) == (True, False, True)


def test_what_a_reader_can_see_is_kept_as_typed():
    body = (
        "# Crash in __init__\n\nIf a < b && c:\n\tdo_it(*args, **kwargs)\n\n- one\n- `<!-- two -->`\n\n"
        '```html\n<!-- a comment --> &amp;\n```\n\n    File "x.py", in <module>'
    )
    assert visible(body) == visible("\ufeff" + body.replace("\n", "\r\n")) == body
    assert visible("<details><summary>Log</summary>\n\nline\n\n</details>").split() == ["Log", "line"]


@pytest.mark.parametrize(
    ("comment", "command"),
    [
        ("/autodev run", ("run", "")),
        ("\ufeff  /AUTODEV Retry.\r\n", ("retry", "")),
        ("/autodev\u00a0status", ("status", "")),
        ("/autodev", ("help", "")),
        ("Thanks!\r\n/autodev fix Use `x`\r\n\r\n```\ncode\n```", ("fix", "Use `x`\n\n```\ncode\n```")),
        ("> /autodev cancel\n\n/autodev run", ("run", "")),
        ("/autodev fix *all* of it", ("fix", "*all* of it")),
        ("> quoted\n/autodev run", None),
        ("`/autodev run`", None),
        ("`a\n/autodev run\nb`", None),
        ("```\n/autodev run", None),
        ("    /autodev run", None),
        ("<!--\n/autodev run\n-->", None),
        ("<blockquote>\n\n/autodev run\n\n</blockquote>", None),
        ("a <code>\n/autodev run\n</code>", None),
        ("x <!--\n/autodev fix hidden\n-->\n/autodev fix shown", ("fix", "shown")),
        ("Use the <code> tag.\n\n/autodev cancel", ("cancel", "")),
        ("Try /autodev run", None),
        ("/autodevelop", None),
    ],
)
def test_commands(comment, command):
    assert parse_command(comment) == command


@settings(derandomize=True, deadline=None)
@given(hostile)
def test_a_quoted_command_is_never_obeyed(around):
    quoted = "\n".join(f"> {line}" for line in re.split("\r\n?|\n", f"{around}\n/autodev run\n{around}"))
    assert parse_command(quoted) is None


def test_images_are_fetched_from_github_alone():
    hosts = Hosts("https://api.github.com")
    assert (hosts.web, hosts.graphql) == ("https://github.com", "https://api.github.com/graphql")
    assert hosts.serves("https://private-user-images.githubusercontent.com/1.png?jwt=x")
    others = ("https://github.com.h.example/a", "http://github.com/a", "https://github.com@h.example/", "https://[", "")
    assert not any(map(hosts.serves, others))


def test_secrets_are_redacted_wherever_they_stand():
    redact = Redactor({"AUTODEV_WEBHOOK_SECRET": 'quo"ted', "HOME": "/home/bot"})
    line = {"a": ['x quo"ted y', ValueError("ghs_" + "123_abc.def-ghi")], "b": "postgres://u:pw@db /home/bot", "n": 1}
    assert redact.within(line) == {
        "a": ["x [redacted] y", "[redacted]"],
        "b": "postgres://[redacted]@db /home/bot",
        "n": 1,
    }


def test_a_log_line_may_have_keys_that_json_has_not():
    line = {"per_day": {date(2026, 1, 2): 3, (1, 2): 4}}
    assert json.dumps(Redactor({}).within(line)) == '{"per_day": {"2026-01-02": 3, "(1, 2)": 4}}'
