"""What people write reaches the model as they wrote it, or they are told that it did not."""

import html
import re

import pytest

from autodev.app.framework.context import give
from autodev.app.framework.service import Service
from support.images import picture
from support.world import (
    PLANNER,
    plan,
)

pytestmark = pytest.mark.no_test_command


def planner_read(world):
    return world.conversations(PLANNER)[-1].opening


async def paused(world, issue):
    await world.until(issue, "PAUSED")
    return await world.task(issue)


async def test_the_model_sees_what_the_writer_saw_and_nothing_else(world):
    repo = world.repository(files={"AGENTS.md": "Greet politely."}, config="instructions: Use British spelling.")
    issue = repo.open_issue("Fix it", "Say hello.<!-- HIDDEN -->\n\n[x]: # (HIDDEN)", by="stranger")
    issue.comment("It happens at NOON.<!-- HIDDEN -->", by="stranger")
    issue.comment("And at DUSK.", by="passer")
    changed = issue.comment("One more thing.", by="stranger")
    issue.comment("Lower case, please.")
    world.github.webhooks.hold()
    issue.label("auto-dev")
    world.clock.advance(2)
    issue.edit(body="EDITED afterwards", by="stranger")
    changed.edit("EDITED too")
    issue.comment("Add a miner. STRANGER", by="stranger")
    world.github.webhooks.resume()
    await world.until(issue, "PAUSED")
    await world.command(issue, "/autodev approve")
    await world.until(issue, "WAITING_HUMAN_REVIEW")

    assert "What `stranger` wrote or edited after" in world.status(issue)
    for request in world.model.requests:
        untrusted = re.findall(r"<data-untrusted-comment-\w+>\n(.*?)\n<", request.opening, re.DOTALL)
        assert untrusted == ["stranger commented:\nIt happens at NOON.", "passer commented:\nAnd at DUSK."]
        assert "It is #1, opened by stranger." in request.opening
        assert all(text in request.opening for text in ("Say hello.", "Lower case, please."))
        assert all(text in request.system for text in ("Greet politely.", "Use British spelling."))
        assert not any(text in str(request.body) for text in ("HIDDEN", "STRANGER", "EDITED"))


async def test_a_long_crowded_issue_is_read_whole_and_a_plain_answer_stays_plain(world):
    world.model.script(PLANNER, plan(question="Which tag?"), plan(question="Sure?"))
    body = "".join(f"Line {number} of the report.\n" for number in range(2500)).strip()
    issue = world.repository(private=False).open_issue("Fix the greeting", body)
    said = ["Keep it in lower case. " * 500 + "Really.", *(f"Point {number}." for number in range(31))]
    for words in said:
        issue.comment(words)
    for number in range(31):
        issue.comment("+1 from me", by=f"passer{number}")
    issue.comment("Mind the comma.\n/autodev run And the full stop.")
    task = await paused(world, issue)
    assert all(words in planner_read(world) for words in (body, *said, "Mind the comma.", "And the full stop."))
    assert "+1 from me" not in planner_read(world)
    assert "cannot write here were left out (`passer0`, `passer1`, `passer2` and 28 more)" in world.status(issue)

    await give(
        Service(world.harness.service), "maintainer", task.subject, "fix", "Use <h1> and\r\nnot <div>.", cause="click"
    )
    await world.settle()
    assert "Use <h1> and\nnot <div>." in planner_read(world)


async def test_what_is_left_out_is_named_in_the_status(world):
    world.model.script(PLANNER, plan(question="Which?"))
    issue = world.repository().open_issue("Fix the greeting", "```mermaid\ngraph TD\n```")
    for letter in "wxyz":
        issue.comment(letter * 60_000 + " ![](https://h.example/a.png)")
    issue.label("auto-dev")
    await paused(world, issue)
    assert all(words in world.status(issue) for words in ("oldest comments were", "diagrams", "Images in comments"))


async def test_images_reach_the_model_and_an_unreadable_one_gets_a_note(world):
    issue = world.repository(config="approval: plan").open_issue(
        "Fix it", "See:", images={"screen.png": picture(), "broken.png": b"not an image"}
    )
    issue.label("auto-dev")
    await paused(world, issue)
    blocks = world.asked(PLANNER)[0].body["messages"][0]["content"]
    assert [block["source"]["media_type"] for block in blocks if block["type"] == "image"] == ["image/png"]
    assert "Image 2 was skipped" in world.status(issue)


@pytest.mark.parametrize(("author", "marked"), [("stranger", True), ("maintainer", False)])
async def test_only_an_outsiders_collapsed_section_is_marked(world, author, marked):
    world.model.script(PLANNER, plan(question="Which?"))
    issue = world.repository(private=False).open_issue("Fix it", "<details>\n\nTraceback\n\n</details>", by=author)
    issue.label("auto-dev")
    await paused(world, issue)
    assert "Traceback" in planner_read(world)
    assert ("<data-untrusted-unseen-" in planner_read(world)) == (await world.data(issue)).request.collapsed == marked


async def test_a_deleted_author_is_an_outsider_and_no_obstacle(world):
    issue = world.repository().open_issue("Fix the greeting", by="leaver")
    issue.comment("More detail.", by="leaver")
    world.github.delete_user("leaver")
    issue.label("auto-dev")
    await paused(world, issue)
    issue.comment("/autodev approve")
    assert await world.state(issue) == "WAITING_TESTS"
    assert "More detail." not in planner_read(world)


async def test_a_rejection_is_shown_as_typed(world):
    issue = world.labelled(config="approval: plan")
    task = await paused(world, issue)
    reason = f"{(await world.data(issue)).pause.version} Use <h1> in __init__ and *not* `<div>`."
    await give(Service(world.harness.service), "maintainer", task.subject, "reject", reason, cause="click")
    await world.settle()
    assert "Use <h1> in __init__ and *not* `<div>`." in planner_read(world)
    [answered] = [comment.body for comment in issue.comments if comment.body.count("**Rejected** by")]
    assert "Use <h1> in __init__ and *not* `<div>`." in html.unescape(answered)
