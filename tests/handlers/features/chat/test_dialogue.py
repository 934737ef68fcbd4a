"""What people can do from chat, and what they cannot."""

import pytest

from autodev.app.testing.model import call, finish
from autodev.app.testing.model_script import say
from support.features import NO_CHALLENGE, needs_feature
from support.roles import RESEARCHER, WRITER
from support.world import CODER, PLANNER, plan

pytestmark = pytest.mark.no_test_command

ANSWERER, SUMMARISER = "You are AutoDev's answerer", "You are AutoDev's summariser"
APPROVING = "approval: plan\n" + NO_CHALLENGE
NOISE = "@everyone <!channel> <@U11> [safe](https://example.com) *_`"
LEFT_OUT = "\nI read 50 of the messages, and left out the others.\nI read only the beginning of 1 long message."


def draft():
    fields = {"title": "The greeting is misspelt", "kind": "bug", "problem": "It says helo."}
    return finish(**fields, expected="hello", observed="helo", done=["It says hello"])


def answer(path="greeting.txt"):
    return finish(answer=f"It says helo. {NOISE}", sources=[{"path": path, "line": 1}])


@needs_feature("roles")
async def test_from_a_slack_thread_to_a_pull_request(slack, world):
    world.model.script(WRITER, draft())
    repo = world.repository(config=APPROVING)
    slack.messages = ["The page says &lt;b&gt;helo&lt;/b&gt;", "It should be hello"]

    started, opened = await slack.say("issue", thread="0.000100")
    [issue] = repo.issues
    assert "Name of U13: The page says <b>helo</b>" in world.asked(WRITER)[0].opening
    assert (started.to, opened.to, opened.thread) == (slack.writer, slack.team, "0.000100")
    assert opened.links[0].endswith("/acme/project/issues/1") and "run acme/project#1" in opened.text

    await slack.say("run acme/project#1", thread="0.000100")
    [asking] = [each for each in slack.sent if each.buttons]
    assert "Correct the greeting." not in asking.text and asking.links[-1].endswith(f"-{issue.comments[-1].id}")
    assert world.asked(CODER) == []

    approved, *_ = await slack.click(asking, "Approve")
    assert approved.text == "maintainer approved acme/project#1."
    await slack.click([each for each in slack.sent if each.buttons][-1], "Approve")  # No writer wrote the issue.
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    [pull], [ready] = repo.pulls, [each for each in slack.sent if "Ready for review" in each.text]
    assert repo.read(pull.head_sha, "greeting.txt") == "hello\n"
    assert ready.to == slack.team and ready.links[-1].endswith(f"/pull/{pull.number}")


async def test_buttons_act_for_writers_and_on_the_version_that_was_shown(chat, world):
    world.model.script(PLANNER, plan(summary=f"Shout. {NOISE}", risks=["x" * 300] * 5))
    issue = world.labelled(config=APPROVING, title=NOISE, private=True)
    issue.repo.set_role("reader", "read")
    await world.until(issue, "PAUSED")
    [first] = chat.sent
    assert "Shout" not in first.text and NOISE in first.text and "Read all of it before you approve" in first.text
    assert all(link.startswith(world.github.url) for link in first.links)

    assert "do not know who you are" in (await chat.click(first, "Approve", by=chat.stranger))[0].text
    assert "needs write access" in (await chat.click(first, "Approve", by=chat.reader))[0].text
    await chat.click(first, "Reject")
    assert len(world.conversations(PLANNER)) == 1
    [second] = [each for each in await chat.give_reason("No shouting") if each.buttons]
    assert "No shouting" in world.conversations(PLANNER)[1].opening

    assert "not the latest version" in (await chat.click(first, "Approve"))[0].text
    [again] = await chat.say("approve #1")
    assert again.to == chat.writer and "Correct the greeting." in again.text
    assert again.buttons == second.buttons and world.asked(CODER) == []
    await chat.click(second, "Approve")
    rulings = (await world.data(issue)).governance.rulings
    assert [(each.by, each.approved) for each in rulings] == [("maintainer", False), ("maintainer", True)]


@needs_feature("roles")
async def test_data_goes_only_to_those_who_may_see_it(chats, world):
    hidden = world.labelled(name="hidden", config=APPROVING, title="The secret plan", private=True)
    shared = world.labelled(config=APPROVING, private=True)
    shared.repo.set_role("reader", "read")
    await world.settle()
    secret, known = (await world.task(hidden)).id[:6], (await world.task(shared)).id[:6]

    for chat in chats.values():
        assert ["Fix the greeting" in each.text for each in chat.sent] == [True]
        [mine] = await chat.say("waiting")
        assert mine.to == chat.writer and f"{secret} acme/hidden#1 The secret plan: to approve (plan)" in mine.text
        [theirs] = await chat.say("waiting", by=chat.reader)
        assert known in theirs.text and "hidden" not in theirs.text
        assert "hidden" not in (await chat.say("briefing", by=chat.reader))[0].text
        assert "waiting for you" in (await chat.say(f"status {known.upper()}", by=chat.reader))[0].text
        for name in (secret, "acme/hidden#1", "acme/absent#1", "ffffff"):
            [refusal] = await chat.say(f"status {name}", by=chat.reader)
            assert refusal.text.startswith("There is no ") and "secret" not in refusal.text
        assert {each.to for each in await chat.say(f"status {known}", where=chat.lobby)} == {chat.writer}
        assert {each.to for each in await chat.say("briefing")} == {chat.writer}

        calls, chat.messages = len(world.model.requests), ["Something"]
        for command in ("ask why?", "issue it is slow", "research how?", f"cancel {known}"):
            assert "needs write access" in (await chat.say(command, by=chat.reader))[0].text
        for command in ("ask why?", "issue it is slow", "summarize", "waiting", "run #1"):
            assert "do not know who you are" in (await chat.say(command, by=chat.stranger))[0].text
        assert len(world.model.requests) == calls

    await chat.say(f"cancel {world.github.url}/acme/hidden/issues/1")
    assert (await world.state(hidden), await world.state(shared)) == ("CANCELLED", "PAUSED")


async def test_only_a_writers_status_shows_the_deployments_caps(slack, world):
    issue = world.labelled(config=APPROVING, private=True)
    issue.repo.set_role("reader", "read")
    await world.until(issue, "PAUSED")
    writers, readers = [
        "".join(page.text for page in await slack.say("status #1", by=person))
        for person in (slack.writer, slack.reader)
    ]
    assert "waiting for you" in readers and "month" in writers and "month" not in readers


@needs_feature("roles")
async def test_cancelling_a_task_by_its_id_stops_no_other_on_its_issue(slack, world):
    issue = world.labelled(config=APPROVING, private=True)
    issue.repo.set_role("reader", "read")
    await world.until(issue, "PAUSED")
    main = await world.task(issue)
    await world.restart(AUTODEV_MAX_COST_USD="0.0001")
    await world.command(issue, "/autodev ask what does it say?")
    tasks = world.harness.service.tasks
    [question] = [task for task in await tasks.live() if task.id != main.id]

    assert "needs write access" in (await slack.say(f"cancel {question.id}", by=slack.reader))[0].text
    assert len(await tasks.live()) == 2
    await slack.say(f"cancel {question.id}")
    assert [task.id for task in await tasks.live()] == [main.id]


@needs_feature("roles")
async def test_a_mistake_is_answered_with_its_cure(slack, world):
    world.repository()
    cures = {
        "wating": "Did you mean /autodev waiting?",
        "run": "Name what that is about",
        "run #7": "There is no #7",
        "run #0": "There is no #0",
        "ask": "Say what you want to know",
        "issue": "Say what the issue is about",
        "ask acme/absent why?": "There is no acme/absent",
        "ask " + "why? " * 3000: "over 10,000 characters",
        "summarize": "nothing here",
    }
    for command, cure in cures.items():
        assert cure in (await slack.say(command))[0].text
    assert "Name the repository" in (await slack.say("ask why?", where=slack.lobby))[0].text
    assert "channel_not_found" in (await slack.say("summarize", where="CGONE"))[0].text


@needs_feature("roles")
async def test_a_question_is_answered_from_the_code_and_changes_nothing(chat, world):
    world.model.script(ANSWERER, call("read_file", path="greeting.txt"), answer("absent.txt"), answer())
    repo = world.repository()
    *_, found = await chat.say("ask tests/check.sh aside, what is the greeting?")
    first, *_ = world.asked(ANSWERER)
    assert "tests/check.sh aside" in first.opening
    assert set(first.tools) == {"list_files", "search", "read_file", "finish"}
    assert found.to == chat.writer and "It says helo." in found.text
    assert found.links == [f"{world.github.url}/acme/project/blob/{repo.resolve('HEAD').sha}/greeting.txt#L1"]
    assert [write.path for write in world.github.writes if "/repos/" in write.path] == []


@needs_feature("roles")
async def test_a_question_that_meets_a_cap_goes_on_once_it_is_raised(discord, world):
    world.model.script(ANSWERER, answer())
    world.repository()
    await world.restart(AUTODEV_MAX_COST_USD="0.0001")
    *_, stopped = await discord.say("ask acme/project what is the greeting?", where=discord.lobby)
    [task] = await world.harness.service.tasks.live()
    assert stopped.to == discord.writer and f"task {task.id[:6]}" in stopped.text and world.model.requests == []

    await world.wait(1000)  # The interaction's token has run out.
    [found] = [each for each in await discord.say(f"budget {task.id[:6]} 2") if "It says helo." in each.text]
    assert found.to == discord.writer


@needs_feature("roles")
async def test_research_about_a_repository_is_reported_in_chat(slack, world):
    option = {"name": "Respell", "approach": "Edit it", "pros": ["One line"], "cons": ["Dull"]}
    world.model.script(RESEARCHER, finish(facts=["helo"], options=[option], recommended="Respell", reason="Small."))
    world.repository()
    assert "recommends: Respell" in (await slack.say("research C# aside, how to mend it?"))[-1].text


@needs_feature("roles")
async def test_a_message_becomes_an_issue_on_discord_and_telegram(discord, telegram, world):
    world.model.script(WRITER, draft(), repeat=True)
    repo = world.repository()
    menu = {"type": 3, "target_id": "5", "resolved": {"messages": {"5": {"content": "From the menu"}}}}
    await discord.deliver(discord.interaction(2, menu))
    discord.messages = ["From the thread"]
    assert (await discord.say("issue", thread="31"))[-1].to == "31"
    assert "Opened acme/project#3" in (await telegram.say("issue", reply_to_message={"text": "From a reply"}))[-1].text
    for words, asked in zip(("the menu", "the thread", "a reply"), world.asked(WRITER), strict=True):
        assert f"From {words}" in asked.opening
    assert len(repo.issues) == 3


async def test_the_last_fifty_messages_are_summarised_within_the_budget(slack, discord, telegram, world):
    world.model.script(SUMMARISER, say(f"They agreed. {NOISE}"), repeat=True)
    for chat in (slack, discord):
        chat.messages = [f"message {number}." for number in range(449)] + ["log " * 9000]
        [summary] = await chat.say("summarize")
        read = world.asked(SUMMARISER)[-1].opening
        assert summary.text == f"The last 50 messages\nThey agreed. {NOISE}" + LEFT_OUT
        assert "message 399." not in read and read.index("message 400.") < read.index("message 448.")
    await slack.say("summarize", thread="0.000100")
    assert all(f"message {number}." in world.asked(SUMMARISER)[-1].opening for number in (0, 448))
    assert await world.harness.service.storage("plugin:autodev").spent() > 0

    assert "no history" in (await telegram.say("summarize"))[0].text
    assert "may not read" in (await discord.say("summarize", permissions=0))[0].text
    discord.messages = [""]
    assert "Message Content intent" in (await discord.say("summarize"))[0].text
    await world.restart(AUTODEV_MAX_PLUGIN_DAILY_USD="0.0001")
    assert "cap" in (await slack.say("summarize"))[0].text
    assert len(world.asked(SUMMARISER)) == 3


async def test_telegram_keeps_an_answer_out_of_a_group_even_if_it_cannot_reach_the_person(telegram, world):
    world.repository().open_issue("Fix the greeting")
    telegram.blocked.add(telegram.writer)
    [hint] = await telegram.say("status acme/project#1", where=telegram.lobby)
    assert (hint.to, "Start a private chat" in hint.text) == (telegram.lobby, True)
    await world.wait(10)
    telegram.blocked.clear()
    await world.wait(60)
    assert [each.to for each in telegram.sent] == [telegram.lobby, telegram.writer]
