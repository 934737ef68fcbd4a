"""What `/metrics` says, and the announcement of alerts."""

from types import SimpleNamespace

import aiohttp
import pytest

from autodev.app import Router
from autodev.app.core.errors import SetupError
from autodev.app.core.metrics import Measures
from autodev.app.framework.page import TaskPage
from autodev.app.ops.housekeeping.disk import DiskUser
from autodev.app.ops.rollup import count_events
from autodev.app.runtime.telemetry import catalogue
from autodev.app.store import ledger, schema
from autodev.app.store.figures import Tally, TaskEvents
from autodev.app.web.metrics import exposition
from autodev.app.web.server import open_server, open_worker
from autodev.handlers import bot
from autodev.handlers.features import cleanup
from autodev.handlers.features import metrics as measures
from support.features import NO_CHALLENGE
from support.telemetry import Scrape, collecting, get_metrics, scrape
from support.world import CODER, World, done, script_defaults, write

TOKEN = "a-token-for-prometheus"
DAY = 86_400


def history(*rows):
    """Each row is (time, run, state), and perhaps an agent and details."""
    names = ("at", "run", "state", "agent", "details")
    padded = ((*row, *(None, {})[len(row) - 3 :]) for row in rows)
    return [SimpleNamespace(id=n, counted=0, **dict(zip(names, row, strict=True))) for n, row in enumerate(padded)]


def shown(counts):
    metrics = [*catalogue.OF_THE_DATABASE, measures.APPROVALS]
    return Scrape(exposition(metrics, counts, {"agent": ["coder"]}).decode())


EVENTS = (
    (0, 1, "NEW"),
    (20, 1, "PAUSED"),
    (500, 1, "PAUSED", None, {"ruling": {"at": 120, "approved": True}}),
    (500, 1, "PLANNING_DONE"),
    (510, 1, "PLANNING_DONE", "coder", {"ending": "COMPLETED", "conversation": "a", "turns": 4, "seconds": 8}),
    (520, 1, "PLANNING_DONE", "coder", {"ending": "TIMED_OUT", "conversation": "a", "turns": 7, "seconds": 9}),
    (520, 1, "FAILED"),
    (1000, 2, "NEW"),
    (1010, 2, "NEW", "a|plugin's", {"ending": "FAILED", "turns": 1}),
    (1060, 2, "WAITING_HUMAN_REVIEW"),
    (2000, 2, "CHANGES_REQUESTED"),
    (3000, 2, "WAITING_HUMAN_REVIEW"),
    (9000, 2, "CANCELLED"),
)


def counts_of(events, measures):
    count_events(tally := Tally(), [], TaskEvents(None, 0, events, [], []), TaskPage(""), measures)
    return tally.totals


def test_what_a_tasks_events_add():
    said = shown(counts_of(history(*EVENTS), measures.router.supplied(Measures)))
    assert said("task_starts_total") == 2
    assert (said("agent_turns_total", agent="coder"), said("agent_seconds_total", agent="coder")) == (7, 9)
    assert said("agent_runs_total", agent="coder", ending="TIMED_OUT") == 1
    assert said("agent_runs_total", agent="other", ending="FAILED") == 1
    assert (said("hand_over_seconds_count"), said("hand_over_seconds_sum")) == (1, 60)
    assert [said("hand_over_seconds_bucket", le=bound) for bound in ("30.0", "60.0", "+Inf")] == [0, 1, 1]
    assert said("approval_seconds_sum", answer="approved") == 100
    assert said("task_state_seconds_sum", state="WAITING_HUMAN_REVIEW") == 940
    assert said.series.keys() == shown({}).series.keys()


@pytest.mark.parametrize("first", [1, 2, 5, 7, 10])
def test_counting_in_two_goes_gives_the_same(first):
    events, supplied = history(*EVENTS), measures.router.supplied(Measures)
    whole, early = shown(counts_of(events, supplied)), shown(counts_of(events[:first], supplied))
    for event in events[:first]:
        event.counted = 1
    late = shown(counts_of(events, supplied))
    assert {key: early.series[key] + late.series[key] for key in whole.series} == whole.series


async def test_who_may_read_and_what_a_stranger_can_add(harness):
    await harness.start(AUTODEV_METRICS_TOKEN=TOKEN)
    url = harness.server.url
    assert [(await get_metrics(url, token))[0] for token in (TOKEN, None, "wrong")] == [200, 401, 401]
    async with aiohttp.request("GET", f"{url}/api/tasks", headers={"Authorization": f"Bearer {TOKEN}"}) as response:
        assert response.status == 401
    for source in ("github", "made-up", "made-up-too"):
        async with aiohttp.request("POST", f"{url}/webhooks/{source}", data=b"{}") as response:
            assert response.status >= 400
    said = await scrape(url)
    assert [said("node_webhooks_total", source=name, outcome="rejected") for name in ("github", "other")] == [1, 2]
    assert "made-up" not in said.text
    with pytest.raises(SetupError, match="AUTODEV_METRICS_TOKEN"):
        await harness.start(AUTODEV_METRICS_TOKEN="short")


@pytest.mark.faults
async def test_without_the_database_a_node_still_reports_its_own(harness, monkeypatch):
    async def down(*_):
        raise OSError("gone")

    await harness.start()
    await harness.settle()
    with monkeypatch.context() as patch:
        patch.setattr(harness.service.database, "read", down)
        said = await scrape(harness.server.url)
    assert (said("node_database_up"), said("node_jobs_total", outcome="failed")) == (0, 0)
    assert said.lasting == {}


@pytest.mark.faults
async def test_a_tasks_figures_are_exact_and_outlast_a_restart_and_the_retention(world):
    empty = await scrape(world.harness.server.url)
    assert set(empty.lasting.values()) == {0}
    world.model.script(CODER, write("broken\n"), done(), write("hello\n"), done())
    issue = world.labelled(config="approval: plan\n" + NO_CHALLENGE)
    await world.until(issue, "PAUSED")
    await world.wait(200)
    await world.command(issue, "/autodev approve")
    await world.until(issue, "WAITING_HUMAN_REVIEW")

    said, task = await scrape(world.harness.server.url), await world.task(issue)
    read = world.harness.service.database.read
    assert said.lasting.keys() == empty.lasting.keys()
    assert said("agent_turns_total") == len(world.model.requests)
    assert said("model_cost_usd_total") == pytest.approx(await read(ledger.spent, task.id), abs=1e-6)
    assert said("model_tokens_total", agent="coder", kind="output") > 0
    assert [said("test_runs_total", outcome=outcome) for outcome in ("passed", "failed")] == [1, 1]
    assert 200 <= said("approval_seconds_sum", answer="approved") < said("hand_over_seconds_sum")
    assert (said("tasks"), said("tasks", state="WAITING_HUMAN_REVIEW"), said("hand_over_seconds_count")) == (1, 1, 1)
    assert said("node_webhooks_total") == len(world.github.webhooks.deliveries)
    assert 0 < said("node_github_quota_remaining", resource="core") < said("node_github_quota_limit", resource="core")
    assert 0 < said("node_github_requests_total", status="2xx") <= len(world.github.requests)

    issue.repo.pulls[-1].merge()
    await world.until(issue, "COMPLETED")
    before = (await scrape(world.harness.server.url)).lasting
    await world.harness.stop()
    world.clock.advance(2 * DAY)
    await world.restart()
    await world.wait(100 * DAY)
    assert await world.harness.service.database.read(lambda db: db.execute(schema.ledger.select()).all()) == []
    assert (await scrape(world.harness.server.url)).lasting == before


@pytest.mark.needs_tools
async def test_two_nodes_agree_on_the_databases_figures_and_share_a_trace(postgres_url, harness):
    script_defaults(harness.model)
    routers, world = {"autodev": bot.router}, World(harness)
    async with collecting() as collector:
        environ = harness.environ | {"AUTODEV_DATABASE_URL": postgres_url, "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        async with (
            open_worker(environ | {"OTEL_SERVICE_NAME": "worker"}, routers, harness.clock, listen=True) as worker,
            open_server(environ | {"OTEL_SERVICE_NAME": "web"}, routers, harness.clock, work=False) as web,
        ):
            harness.github.webhook_url = f"{web.url}/webhooks/github"
            world.labelled(config="approval: plan\n")
            while not (await scrape(worker))("tasks", state="PAUSED"):
                await scrape(web.url)
            on_web, on_worker = await scrape(web.url), await scrape(worker)
    assert on_web.lasting == on_worker.lasting
    assert (on_web("task_starts_total"), on_web("agent_runs_total")) == (1, 1)
    assert on_web("model_cost_usd_total") > 0
    assert on_web("node_webhooks_total") > 0 == on_worker("node_webhooks_total")
    assert on_worker("node_jobs_total") > 0 == on_web("node_jobs_total")
    [model] = [span for span in collector.spans if span.name == "model"]
    [root] = [span for span in collector.spans if span.trace == model.trace and not span.parent]
    assert (root.service, model.service) == ("web", "worker")


async def test_an_alert_is_announced_once_while_its_condition_lasts(harness):
    heard = []

    async def tell(ctx):
        heard.append(ctx.payload)

    harness.routers["chat"] = router = Router()
    router.on("autodev.alert")(tell)
    router.supply(*cleanup.router.supplied(DiskUser))
    await harness.start(AUTODEV_FIGURES_SECONDS="60")
    await harness.settle()
    folders = [harness.service.settings.data_dir / "checkouts" / f"{number}.run" for number in range(101)]
    for folder in folders:
        folder.mkdir(parents=True)
    await harness.wait(61)
    assert heard == [{"name": "checkouts", "text": "101 checkouts are on this machine's disk."}]
    assert (await scrape(harness.server.url))("node_checkouts") == 101

    for quiet, announced in ((120, 1), (1200, 2)):
        folders[0].rmdir()
        await harness.wait(quiet)
        folders[0].mkdir()
        await harness.start()
        await harness.settle()
        assert len(heard) == announced
