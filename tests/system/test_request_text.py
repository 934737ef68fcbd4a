"""What people write reaches the model as they wrote it, or they are told that it did not."""

import html

import pytest

from autodev.app.framework.context import give
from autodev.app.framework.service import Service
from support.world import CODER, PLANNER, answered, plan, write


def planner_read(world):
    return world.conversations(PLANNER)[-1].opening


async def paused(world, issue):
    await world.until(issue, "PAUSED")
    return await world.task(issue)


@pytest.mark.long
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
    assert all(words in planner_read(world) for words in (body, *said, "Mind the comma.\nAnd the full stop."))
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


@pytest.mark.parametrize(("author", "marked"), [("stranger", True), ("maintainer", False)])
async def test_only_an_outsiders_collapsed_section_is_marked(world, author, marked):
    world.model.script(PLANNER, plan(question="Which?"))
    issue = world.repository(private=False).open_issue("Fix it", "<details>\n\nTraceback\n\n</details>", by=author)
    issue.label("auto-dev")
    await paused(world, issue)
    assert "Traceback" in planner_read(world)
    assert ("<data-untrusted-unseen-" in planner_read(world)) == (await world.data(issue)).request.collapsed == marked


@pytest.mark.long
async def test_a_long_request_for_a_revision_arrives_with_what_it_quotes(world):
    _, pull = await world.handed_over()
    world.model.script(CODER, write("hello there\n"), answered)
    words = " ".join(f"word{number}" for number in range(4000))
    await world.command(pull, f"> It is curt\n\n/autodev fix {words} <!-- hidden -->")
    opening = world.conversations(CODER)[-1].opening
    assert (f"> It is curt\n\n{words}" in opening, "hidden" in opening) == (True, False)


@pytest.mark.long
async def test_later_words_reach_the_coder_and_a_rejection_is_shown_as_typed(world):
    issue = world.labelled(config="approval: plan")
    task = await paused(world, issue)
    reason = f"{(await world.data(issue)).pause.version} Use <h1> in __init__ and *not* `<div>`."
    await give(Service(world.harness.service), "maintainer", task.subject, "reject", reason, cause="click")
    await world.settle()
    assert "Use <h1> in __init__ and *not* `<div>`." in planner_read(world)
    assert "Use <h1> in __init__ and *not* `<div>`." in html.unescape(world.status(issue))
    await world.command(issue, "Mind the comma.")
    await world.command(issue, "/autodev approve but keep the old name")
    assert all(words in world.conversations(CODER)[0].opening for words in ("the comma", "but keep the old name"))
