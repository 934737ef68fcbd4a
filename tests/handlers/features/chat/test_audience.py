"""A channel gets links to what is private, and a public repository gets nothing from chat unseen."""

import pytest

from autodev.app.core.task import ERROR, Reason
from autodev.app.testing.model import finish
from support.features import needs_feature
from support.roles import WRITER
from support.world import PLANNER, plan

pytestmark = pytest.mark.no_test_command

ANSWERER = "You are AutoDev's answerer"
TYPED = "Use <h1> and not <div>. می\u200cشود 👩\u200d💻"


def draft(problem):
    return finish(title="Respell the greeting", kind="chore", problem=problem, done=["It says hello"])


@needs_feature("roles")
async def test_a_thread_reaches_a_public_repository_only_as_it_was_previewed(slack, world):
    world.model.script(WRITER, draft("Initech will leave over it."))
    world.model.script(WRITER, draft("It says helo."))
    repo = world.repository(private=False)
    slack.messages = ["Initech will leave over this typo"]
    *_, first = await slack.say("issue", thread="0.000100")
    assert first.to == slack.writer and "is public" in first.text and "Initech will leave over it." in first.text
    assert "Initech" not in (await slack.say("waiting"))[0].text

    await slack.click(first, "Reject")
    [second] = [each for each in await slack.give_reason("Name no customer") if each.buttons]
    assert "Name no customer" in world.conversations(WRITER)[1].opening
    await slack.click(first, "Approve")
    assert repo.issues == []

    await slack.click(second, "Approve")
    [issue] = repo.issues
    assert "It says helo." in issue.body and "Initech" not in issue.body
    assert any(each.to == slack.team and "Opened acme/project#1" in each.text for each in slack.sent)


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.settings(AUTODEV_CHAT_TOPICS="approval,attention,failed")
async def test_a_channel_reads_the_code_of_a_public_repository_only(slack, world, private):
    world.model.script(PLANNER, plan(question="Is the margin in `rates.py` right?"))
    issue = world.labelled(config="approval: diff", private=private)
    await world.until(issue, "PAUSED")
    for command in ("waiting", "briefing", "fix #1 Yes", "status #1", "approve #1"):
        await slack.say(command)
    await world.harness.service.tasks.end(await world.task(issue), "FAILED", Reason(ERROR, "assert margin == 0.4"))
    await world.settle()

    seen = "\n".join(each.text for each in slack.sent if each.to == slack.team)
    assert [words in seen for words in ("rates.py", "+hello", "Correct the greeting.")] == [not private] * 3
    assert "0.4" not in seen
    asking = next(each for each in slack.sent if each.buttons)
    [comment] = [each for each in issue.comments if asking.links[-1].endswith(f"#issuecomment-{each.id}")]
    assert "+hello" in comment.body


@needs_feature("roles")
async def test_what_is_typed_in_chat_reaches_the_model_as_typed(chats, world):
    world.model.script(ANSWERER, finish(answer="Yes.", sources=[{"path": "greeting.txt", "line": 1}]))
    world.model.script(WRITER, draft("It says helo."))
    for _ in range(len(chats) + 1):
        world.model.script(PLANNER, plan(question="Which tag?"))
    await world.until(world.labelled(), "PAUSED")
    for name, chat in chats.items():
        await chat.say(f"fix #1 {name}: {TYPED}")
        assert f"{name}: {TYPED}" in world.conversations(PLANNER)[-1].opening
    for command, role in (("ask", ANSWERER), ("issue", WRITER)):
        await chats["slack"].say(f"{command} {TYPED}")
        assert TYPED in world.conversations(role)[-1].opening


@needs_feature("roles")
async def test_whoever_asks_for_an_issue_is_told_what_was_not_read(slack, world):
    world.model.script(WRITER, draft("It says helo."))
    world.repository()
    slack.messages = ["log " * 9000, *["Yes"] * 60]
    started, _ = await slack.say("issue", thread="0.000100")
    assert "left out the others" in started.text and "only the beginning of 1 long message" in started.text
