"""Text stays text and fits, and wrong settings are named."""

import re

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from autodev.app.core.errors import SetupError
from autodev.app.core.logs import Redactor
from autodev.app.core.task import State, Subject, Task
from autodev.handlers.features.chat import discord, slack, telegram, wording
from autodev.handlers.features.chat.messages import CUT, from_markdown, message, pages
from autodev.handlers.features.chat.settings import ChatSettings
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import AuthorisedRequest, TaskData
from autodev.handlers.task.governance import Pause
from autodev.handlers.views.spans import Span
from support import ROOT

from .stand_ins import FakeDiscord, FakeSlack, FakeTelegram

PIECES = ["@a", "@everyone ", "<!here>", "```", "`", "*", "\\", "[a](http://b)", "😀", "\n", "word ", "&", "\ud800"]
TEXTS = st.builds(str.__mul__, st.lists(st.sampled_from(PIECES), max_size=3).map("".join), st.sampled_from([1, 700]))
SPANS = st.builds(Span, TEXTS, st.sampled_from(["plain", "bold", "code"]), st.just("")) | st.builds(
    Span, st.sampled_from(PIECES), st.just("plain"), st.just("https://example.com/a")
)
READERS = {
    slack.Slack: lambda page: FakeSlack(None)._read(slack.render(page) | {"channel": "C1"}),
    discord.Discord: lambda page: FakeDiscord(None)._read("1", discord.render(page)),
    telegram.Telegram: lambda page: FakeTelegram(None)._read(telegram.render(page) | {"chat_id": 1}),
}


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(SPANS, max_size=4))
@example([Span("@a" * 3000)])
@example([Span("*" * 3000), Span("`" * 3000, "code")])
@example([Span("a", "bold"), Span("b")] * 150)
def test_every_service_accepts_any_note_and_nothing_is_lost_unsaid(spans):
    whole = message(*spans, decision="0123456789ab 0123456789")
    for chat, read in READERS.items():
        paged = pages(whole, chat.max_length)
        sent = [read(page) for page in paged]
        assert [bool(each.buttons) for each in sent] == [page is paged[-1] and CUT not in page.text for page in paged]
        assert {link for each in sent for link in each.links} <= {span.url for span in spans}
        kept, wanted = (
            "".join("".join(span.text for each in notes for span in each.spans).removesuffix(CUT).split())
            for notes in (paged, [whole])
        )
        assert kept == wanted or (wanted.startswith(kept) and paged[-1].text.endswith(CUT))


def test_githubs_markdown_reads_as_it_does_there():
    markdown = (
        "**Head** costs \\$1 &lt;b>\nnext\n\n- `a` b\n- [c](https://example.com)\n\n"
        "<details><summary>More</summary>\n\n| x | y |\n| - | - |\n| 1 | 2 |\n\n</details>\n\n```diff\n-  a\n+ <b>\n```"
    )
    spans = from_markdown(markdown)
    assert message(*spans).text == (
        "Head costs $1 <b>\nnext\n- a b\n- c (https://example.com)\n\nMore\n\nx · y\n1 · 2\n-  a\n+ <b>"
    )
    assert (spans[0], spans[-1]) == (Span("Head", "bold"), Span("-  a\n+ <b>", "code"))


@pytest.mark.parametrize(
    ("lines", "link", "buttons"), [(400, None, True), (2000, None, False), (2000, "https://example.com", True)]
)
def test_there_are_buttons_only_for_what_is_shown_or_linked(lines, link, buttons):
    pause = Pause(kind="weakened", number=1, text="a test\n" * lines, resume=State.NEW, approvable=["a"], version="v")
    data = TaskData.model_construct(
        request=AuthorisedRequest(title="An upload"), config=Config.model_construct(), pause=pause
    )
    task = Task("0123456789ab", "resolve", Subject("job:1"), State.PAUSED, "", 1, 1, "maintainer", None, {}, 0, 0)
    asked = wording.approval(Redactor({}), task, data, "https://example.com", link)
    assert bool(asked.decision) == buttons
    assert (asked.text.count("a test") == lines) == ("only the beginning" not in asked.text) == (lines == 400)


def test_slacks_escapes_are_undone():
    typed = "<http://cart.py|cart.py> &lt;a&gt; &amp;lt; <https://example.com/a|here> <@U1>"
    assert slack.decoded(typed) == "cart.py <a> &lt; here (https://example.com/a) @U1"


@pytest.mark.parametrize(
    ("wrong", "cure"),
    [
        ({"CHAT_PEOPLE": "slack:@alice=alice"}, "slack:WORKSPACE_ID:USER_ID=LOGIN"),
        ({"CHAT_PEOPLE": "discord:1=a, discord:1 = b"}, "two logins"),
        ({"CHAT_CHANNELS": "slack:#dev=*"}, "slack:CHANNEL_ID=OWNER/NAME"),
        ({"CHAT_CHANNELS": "telegram:-1=*"}, "AUTODEV_TELEGRAM_BOT_TOKEN"),
        ({"CHAT_TOPICS": "merged"}, "'completed'"),
        ({"SLACK_SIGNING_SECRET": "secret"}, "AUTODEV_SLACK_BOT_TOKEN"),
        ({"DISCORD_PUBLIC_KEY": "abc"}, "64 hex digits"),
        ({"TELEGRAM_BOT_TOKEN": "1:a", "TELEGRAM_POLLING": "yes", "TELEGRAM_WEBHOOK_SECRET": "a"}, "allows one"),
        ({"BRIEFING_TO": "slack:C1"}, "AUTODEV_CHAT_CHANNELS"),
        ({"BRIEFING_TO": "a@example.com"}, "AUTODEV_BRIEFING_SMTP_URL"),
        ({"BRIEFING_AT": "8am"}, "08:30"),
        ({"BRIEFING_SMTP_URL": "smtp+plain://me:hunter2@host"}, "smtps://"),
        ({"BRIEFING_SMTP_URL": "smtp://me:hunter2/@host"}, "percent-encoded"),
        ({"BRIEFING_SMTP_URL": "smtp://me:hunter2%C3%A9@host"}, "in ASCII"),
    ],
)
def test_a_wrong_setting_is_named_with_its_cure(wrong, cure):
    with pytest.raises(SetupError) as refusal:
        ChatSettings.load({f"AUTODEV_{name}": value for name, value in wrong.items()})
    assert cure in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_the_manuals_examples_load():
    manual = (ROOT / "docs/run/chat.md").read_text()
    example = dict(re.findall(r"^(AUTODEV_\w+)=(.*)", manual, re.MULTILINE))
    assert (
        ChatSettings.load(example | {"AUTODEV_SLACK_BOT_TOKEN": "x"}).default_repository("slack:C0123DEV")
        == "acme/shop"
    )
    manifest = yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    assert "chat:write" in manifest["oauth_config"]["scopes"]["bot"]
