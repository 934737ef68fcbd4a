"""A frozen worker's request lands after its successor has made the same one."""

import asyncio

import pytest

from autodev.app import Router
from autodev.app.core.task import RepositoryRef
from autodev.handlers.bot import router as bot
from support.chores import eventually
from support.world import CODER, REVIEWER, World, answered, approve, script_defaults, write

pytestmark = pytest.mark.needs_tools
FINDING = {"path": "greeting.txt", "line": 1, "severity": "minor", "text": "Consider a capital."}


@pytest.fixture
def late(harness, postgres, postgres_url):
    """Holds the next such POST. `take_over` then gives its job away, and lets it land once the successor's has."""

    def hold(path):
        sent, lands, repeated = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def delay(exchange):
            if exchange.matches("POST", path) and not sent.is_set():
                sent.set()
                await lands.wait()

        async def note(exchange):
            if exchange.matches("POST", path):
                repeated.set()

        async def take_over(slow, start_another):
            await sent.wait()
            slow.dispatcher._slots = dict.fromkeys(slow.dispatcher._slots, 0)
            postgres.sql("UPDATE procrastinate_workers SET last_heartbeat = now() - interval '1 minute'", postgres_url)
            await start_another()
            await repeated.wait()
            lands.set()

        harness.github.before.append(delay)
        harness.github.after.append(note)
        return take_over

    return hold


@pytest.mark.parametrize("what", ["comments", "issues"])
async def test_what_a_handler_posted_twice_is_withdrawn(node, harness, late, what):
    repo, router = harness.github.create_repository(), Router()
    issue = repo.open_issue("Once")

    @router.on("autodev.cue")
    async def post(ctx):
        ours = ctx.service.github.repository(RepositoryRef(repo.installation.id, repo.id, repo.full_name))
        await (ours.comments.once(1, "key", "Hello") if what == "comments" else ours.issues.open_once("key", "Bug", ""))

    take_over = late(f"/{what}$")
    slow = await node(router, AUTODEV_LEASE_SECONDS="3600")
    await slow.announce("cue", "1", {})
    await take_over(slow, lambda: node(router, AUTODEV_LEASE_SECONDS="6"))
    await eventually(lambda: any(it.method in ("DELETE", "PATCH") and it.status for it in harness.github.requests))
    if what == "comments":
        assert len(issue.comments) == 1
    else:
        assert [repo.numbered[number].state for number in (2, 3)] == ["open", "closed"]
        assert repo.numbered[3].body == "Withdrawn: this repeated #2."


@pytest.mark.parametrize("what", ["reviews", "check-runs", "replies"])
async def test_what_was_published_twice_is_withdrawn(node, harness, postgres_url, late, what):
    harness.routers["autodev"], world = bot, World(harness)
    script_defaults(world.model)
    world.model.script(REVIEWER, approve(FINDING))
    await harness.start(AUTODEV_DATABASE_URL=postgres_url, AUTODEV_LEASE_SECONDS="3600")
    issue = world.labelled()
    await world.until(issue, "WAITING_HUMAN_REVIEW" if what == "replies" else "WAITING_TESTS")
    [pull], take_over = issue.repo.pulls, late(f"/{what}$")
    if what == "replies":
        world.model.script(CODER, write("Hello\n"), answered)
        pull.request_changes("", [("greeting.txt", 1, "A capital, please.")])
    world.clock.advance(61)
    elsewhere = str(harness.service.settings.data_dir.with_name("elsewhere"))
    await take_over(
        harness.service, lambda: node(bot, name="autodev", AUTODEV_LEASE_SECONDS="6", AUTODEV_DATA_DIR=elsewhere)
    )

    if what == "reviews":
        await eventually(lambda: "Withdrawn" in world.reviews(pull)[-1].body)
        assert [len(review.comments) for review in world.reviews(pull)] == [1, 0]
    elif what == "check-runs":
        await eventually(lambda: any(run.title == "Withdrawn" for run in issue.repo.check_runs))
        older, newer = (run for run in issue.repo.check_runs if run.name == "AutoDev review")
        assert (older.title, older.conclusion, newer.title != "Withdrawn") == ("Withdrawn", "neutral", True)
    else:
        await eventually(
            lambda: any(it.matches("DELETE", "/pulls/comments/") and it.status for it in world.github.requests)
        )
        assert sum(bool(comment.in_reply_to) for comment in pull.review_comments) == 1
