"""Model calls, with AutoDev's own bot left out."""

from datetime import timedelta

import pytest
import sqlalchemy as sa
from pydantic import BaseModel

from autodev.app.store.schema import records
from autodev.app.testing.model_script import max_tokens


class Mood(BaseModel):
    score: int


@pytest.fixture
async def issue(autodev, router, repo):
    @router.command("text", role="write")
    async def text(ctx, arguments):
        return await ctx.ask(arguments)

    @router.command("mood", role="write")
    async def mood(ctx, arguments):
        return repr(await ctx.ask(arguments, into=Mood, system="Judge the mood."))

    await autodev.start({"test": router})
    return repo.open_issue("One")


async def test_text_and_objects_and_one_chance_to_mend(autodev, issue, say):
    autodev.answer("Fine.")
    assert await say(issue, "/autodev text How is it?") == "Fine."
    autodev.answer({"score": "high"})
    autodev.answer({"score": 9}, about="score: Input should be a valid integer")
    assert await say(issue, "/autodev mood Lovely") == "Mood(score=9)"
    autodev.answer("No.")
    autodev.answer("Still no.")
    assert "is no valid Mood" in await say(issue, "/autodev mood Awful")
    autodev.model.script("", max_tokens())
    assert "did not fit" in await say(issue, "/autodev text Everything")


async def test_a_retry_does_not_pay_twice(autodev, harness, issue, said):
    autodev.answer("Once.")
    autodev.github.fail("POST", r"/issues/\d+/comments", times=2)
    issue.comment("/autodev text Say it")
    await autodev.settle(allow_failures=True)
    spent = await harness.service.storage("plugin:test").spent()
    await autodev.start()
    await autodev.wait(timedelta(minutes=1))
    assert (said(issue), len(autodev.model.requests)) == (["Once."], 1)
    assert await harness.service.storage("plugin:test").spent() == spent > 0


async def test_an_answer_outside_a_delivery_is_paid_for_and_not_kept(autodev, harness, router):
    heard = []

    @router.poll("feed")
    async def fetch(ctx, after):
        if not heard:
            heard.append(await ctx.ask("Any news?"))
        return []

    autodev.answer("None.")
    await autodev.start({"test": router})
    await autodev.until(lambda: heard)
    kept = sa.select(records.c.owner).where(records.c.owner.startswith("delivery:"))
    assert (heard, await harness.service.database.read(lambda db: db.scalars(kept).all())) == (["None."], [])
    assert await harness.service.storage("plugin:test").spent() > 0


async def test_no_key_and_no_budget_are_said(autodev, issue, say):
    await autodev.start(AUTODEV_MAX_PLUGIN_DAILY_USD="0.001")
    assert "plugin cap" in await say(issue, "/autodev text Hello")
    await autodev.start(ANTHROPIC_API_KEY="")
    assert "ANTHROPIC_API_KEY" in await say(issue, "/autodev text Hello")
    assert autodev.model.requests == []


async def test_a_handler_over_its_budget_waits_for_the_cap_to_renew(autodev, router, repo, said):
    @router.on("issues.opened")
    async def summarise(ctx):
        await ctx.comment(await ctx.ask("Summarise."))

    await autodev.start({"test": router}, AUTODEV_MAX_DAILY_USD="0.001")
    issue = repo.open_issue("One")
    await autodev.settle()
    assert (said(issue), autodev.model.requests) == ([], [])
    autodev.answer("Short.")
    await autodev.start(AUTODEV_MAX_DAILY_USD="1")
    await autodev.wait(timedelta(days=1, minutes=1))
    assert said(issue) == ["Short."]
