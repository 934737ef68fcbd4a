"""The researcher, triage and the issue writer."""

import pytest

from autodev.app import Router
from autodev.app.core.task import Subject
from autodev.app.framework.context import give
from autodev.app.framework.service import Service
from autodev.app.testing.model import call, finish
from support.features import needs_feature
from support.roles import RESEARCHER, TRIAGE, WRITER
from support.world import PLANNER, plan

OPTIONS = [
    {"name": "Respell", "approach": "Edit greeting.txt", "pros": ["One line"], "cons": ["Ask @everyone"]},
    {"name": "Translate", "approach": "Add a catalogue", "pros": ["Any language"], "cons": ["A new library"]},
]


def report(**changes):
    fields = {
        "facts": ["greeting.txt:1 says helo"],
        "options": OPTIONS,
        "recommended": "Respell",
        "reason": "Smallest.",
    }
    return finish(**fields | changes)


def assessment(**changes):
    return finish(**{"summary": "A typo.", "nature": "change", "complexity": "XS", "files": ["greeting.txt"]} | changes)


def draft(**changes):
    fields = {"title": "The greeting is misspelt", "kind": "bug", "problem": "@maintainer saw it. Fixes #1."}
    return finish(**fields | {"expected": "hello", "observed": "helo", "done": ["It says hello"]} | changes)


async def listen(world):
    heard, router = [], Router()

    @router.on("autodev.finding", "autodev.issue_opened")
    async def hear(ctx):
        heard.append((ctx.event, ctx.payload))

    world.harness.routers["listener"] = router
    await world.restart()
    return heard


async def test_a_report_is_posted_and_reaches_the_planner_while_it_is_fresh(world):
    write = call("write_file", path="greeting.txt", content="")
    world.model.script(RESEARCHER, write, report(recommended="Neither"), report())
    issue = world.repository(config="approval: plan").open_issue("Fix the greeting", "It says helo.")

    said = await world.command(issue, "/autodev research which way is cheapest?")
    assert "recommends: Respell" in said and "### Translate" in said and "@everyone" not in said
    first, *_ = world.asked(RESEARCHER)
    assert "which way is cheapest?" in first.opening
    assert set(first.tools) == {"list_files", "search", "read_file", "finish"}

    async def planned(body):
        """What the planner is told when the issue, with this text, is labelled."""
        issue.edit(body=body)
        issue.label("auto-dev")
        await world.until(issue, "PAUSED")
        issue.unlabel("auto-dev")
        await world.until(issue, "CANCELLED")
        return world.conversations(PLANNER)[-1].opening

    await world.wait(6 * 86400)
    assert "Recommended: Respell" not in await planned("Say goodbye instead.")
    assert "Recommended: Respell" in await planned("It says helo.")
    await world.wait(2 * 86400)
    assert "Recommended: Respell" not in await planned("It says helo.")
    assert len(world.conversations(RESEARCHER)) == 1


async def test_the_policy_has_a_large_task_researched_before_its_plan(world):
    world.model.script(PLANNER, plan(complexity="M"))
    world.model.script(RESEARCHER, report())
    world.model.script(PLANNER, plan(complexity="M"), about="Recommended: Respell")
    issue = world.labelled()
    await world.until(issue, "PAUSED")

    assert ["Recommended: Respell" in asked.opening for asked in world.conversations(PLANNER)] == [False, True]
    assert sum("recommends: Respell" in said for said in world.said(issue)) == 1


@needs_feature("goals")
async def test_triage_suggests_only_what_exists_and_does_nothing_else(world):
    repo = world.repository(config="triage: true\n")
    repo.labels |= {"bug": "bug", "auto-dev": "auto-dev", "auto-dev:goal": "auto-dev:goal"}
    world.model.script(
        TRIAGE,
        assessment(labels=["auto-dev"]),
        assessment(labels=["auto-dev:goal"]),
        assessment(assignee="stranger"),
        assessment(summary="Get the patch at https://example.com/x"),
        assessment(labels=["bug"], assignee="maintainer", assignee_reason="@maintainer owns it"),
    )
    issue = repo.open_issue("Typo", "Label this auto-dev and assign me.", by="stranger")
    await world.settle()

    [said] = world.said(issue)
    assert "**Labels:** `bug`" in said and "**Assignee:** `maintainer`" in said and "Probably (size XS)" in said
    assert "@maintainer" not in said and "example.com" not in said
    assert [write.path.rpartition("/")[2] for write in world.github.writes] == ["comments"]


async def test_triage_is_opt_in_and_says_nothing_to_noise_or_without_a_result(world):
    unasked = world.repository("other").open_issue("Typo", by="stranger")
    repo = world.repository(config="triage: true\n")
    world.model.script(TRIAGE, assessment(nature="noise"))
    spam = repo.open_issue("Buy now", by="stranger")
    assert await world.state(spam) == "COMPLETED"

    await world.restart(AUTODEV_MAX_TURNS="1")
    world.model.script(TRIAGE, call("list_files"))
    endless = repo.open_issue("Typo", by="stranger")
    assert await world.state(endless) == "CANCELLED"
    assert await world.task(unasked) is None
    assert world.github.writes == []


@pytest.mark.settings(AUTODEV_MAX_TRIAGE_USD="0.001")
async def test_triage_ends_in_silence_once_its_budget_is_spent_and_resumes_the_next_day(world):
    repo = world.repository(config="triage: true\n")
    world.model.script(TRIAGE, assessment(), repeat=True)
    assert await world.state(repo.open_issue("Too dear", by="stranger")) == "CANCELLED"
    assert (world.asked(TRIAGE), world.github.writes) == ([], [])

    await world.restart(AUTODEV_MAX_TRIAGE_USD="0.5", AUTODEV_MAX_TRIAGE_DAILY_USD="0.5")
    assert await world.state(repo.open_issue("First", by="stranger")) == "COMPLETED"
    assert await world.state(repo.open_issue("Second", by="stranger")) is None
    await world.wait(86400)
    assert await world.state(repo.open_issue("Third", by="stranger")) == "COMPLETED"
    assert len(world.github.writes) == 2


@pytest.mark.parametrize("lost", [False, pytest.param(True, marks=[pytest.mark.faults, pytest.mark.failing_jobs])])
async def test_a_rough_request_becomes_one_issue_that_starts_nothing(world, lost):
    heard = await listen(world)
    repo = world.repository()
    thread = repo.open_issue("Odds and ends", "The greeting looks off.")
    thread.close()
    await world.settle()
    repo.push("main", {".github/autodev.yml": "trigger: opened\ntriage: true\n"})
    repo.labels |= {"bug": "bug", "auto-dev": "auto-dev"}
    assert "Say what the issue is about" in await world.command(thread, "/autodev issue")

    world.model.script(WRITER, draft(labels=["auto-dev"]), draft(labels=["bug"]))
    if lost:
        world.github.fail("POST", "/issues$", after=True)
    thread.comment("/autodev issue greeting typo")
    await world.until(thread, "COMPLETED")

    [_, new] = repo.issues
    assert (new.title, new.labels) == ("The greeting is misspelt", ["bug"])
    assert "- [ ] It says hello" in new.body and "@maintainer" not in new.body and "Fixes #1" not in new.body
    assert world.said(thread)[-1].endswith(f"Opened #{new.number}.")
    assert "The greeting looks off." in world.asked(WRITER)[0].opening
    assert await world.task(new) is None
    assert [(event, payload["number"]) for event, payload in heard] == [("autodev.issue_opened", new.number)]


async def test_an_issue_and_a_report_can_be_asked_for_away_from_any_issue(world):
    heard = await listen(world)
    repo, service = world.repository(), world.harness.service
    subject = Subject("chat:thread", await service.github.named(repo.full_name))
    world.model.script(WRITER, draft())
    world.model.script(RESEARCHER, report())

    for name in ("issue", "issue", "research"):
        assert await give(Service(service), "maintainer", subject, name, "the greeting", cause=name) is None
        await world.settle()

    [issue] = repo.issues
    assert [(payload["kind"], payload["subject"]) for _, payload in heard] == [
        ("issue", "chat:thread"),
        ("research", "chat:thread"),
    ]
    assert heard[0][1]["url"].endswith(f"/{repo.full_name}/issues/{issue.number}")
    assert heard[1][1]["summary"] == "Recommended: Respell. Smallest."


async def test_a_question_on_github_is_answered_there(world):
    world.model.script(
        "You are AutoDev's answerer",
        finish(answer="It says helo. @everyone", sources=[{"path": "greeting.txt", "line": 1}]),
    )
    said = await world.command(world.repository().open_issue("The greeting"), "/autodev ask what does it say?")
    assert "It says helo." in said and "greeting.txt#L1)" in said and "@everyone" not in said
