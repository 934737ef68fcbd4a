"""How long each page of the dashboard takes with 1,000 tasks stored, and with 100,000.

    python benchmarks/dashboard.py [--tasks 100000] [--rounds 21] [--cpu] [--databases SMALL_URL LARGE_URL]
    python benchmarks/dashboard.py --serve [--tasks 100000]

Both stores hold 90 days of made-up history in 20 repositories, so the larger also has 100 times the traffic. Requests
go over loopback and alternate between the two. It exits with 1 if a page's median is more than twice as long.
With --serve it fills one store, and serves it on loopback until Ctrl-C, to be looked at. `--tasks 0` leaves it empty.
"""

import argparse
import asyncio
import contextlib
import functools
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import sqlalchemy as sa

from autodev.agents.evidence import Evidence
from autodev.app.core.logs import Redactor, configure_logging
from autodev.app.core.scope import Scope
from autodev.app.core.task import MOVED
from autodev.app.framework.page import TaskPage
from autodev.app.ops.rollup import count_events, roll_up_batch
from autodev.app.store import figures, schema, spending
from autodev.app.store.scopes import filed_under
from autodev.app.testing.harness import open_harness
from autodev.app.web import sessions
from autodev.handlers.bot import router
from autodev.handlers.task.budget import shared_caps
from autodev.handlers.task.change import Commit, Proof
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import AuthorisedRequest, Branch, PullRef, TaskData
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import reasons

SMALL, REPOSITORIES, OWN = 1000, 20, 5
DAY = 86_400
VERBS = ("Fix", "Document", "Speed up", "Validate")
NOUNS = ("checkout totals", "webhook retries", "the cache", "date parsing", "CSV export", "the login form", "paging")
MODELS = ("standard-model", "strong-model", "light-model")
# Each state, with the agent that works in it and its median seconds.
PATH = (
    ("NEW", "planner", 40),
    ("PLANNING_DONE", "coder", 200),
    ("WAITING_TESTS", None, 300),
    ("WAITING_HUMAN_REVIEW", None, 7000),
)
COPIED = [
    *(schema.tasks, schema.events, schema.ledger, schema.transcripts, schema.links, schema.blobs),
    *(schema.deliveries, schema.jobs, schema.words),
]
IDS = ("id", "task_id", "owner", "delivery_id", "subject", "key")
TASK = f"{0:012x}"
CONFIG, COMMIT = Config(), Commit(purpose="fix", id="0" * 40, patch="1/coder", message="fix: mend it")
PAGES = {
    "overview": "/",
    "overview of a repository": "/?repository=acme/service-1",
    "spending": "/spending",
    "spending by model, 90 days": "/spending?by=model&days=90&per=week",
    "spending as CSV": "/spending/spend.csv",
    "repositories": "/repositories",
    "repository": "/repositories/acme/service-1",
    "tasks": "/tasks",
    "tasks, 45 days back": "/tasks?before={middle}",
    "by repository": "/tasks?repository=acme/service-1",
    "by state": "/tasks?state=failed",
    "by a state that none has": "/tasks?state=cancelled",
    "by number": "/tasks?q=7",
    "by delivery id": "/tasks?q=delivery-0",
    "by a rare word": "/tasks?q=zeppelin",
    "by common words": "/tasks?q=planner+finished",
    "by words that never meet": "/tasks?q=fix+document",
    "by a word and a state": "/tasks?q=planner&state=failed",
    "task": f"/tasks/{TASK}",
    "timeline": f"/tasks/{TASK}/timeline",
    "changes": f"/tasks/{TASK}/changes",
    "transcript": f"/tasks/{TASK}/agents/1/coder",
    "deliveries": "/deliveries",
    "waiting deliveries": "/deliveries?show=waiting",
    "delivery": "/deliveries/delivery-0",
    "dead letters": "/dead-letters",
    "new job": "/jobs/new",
}


def name_of(repository):
    return f"acme/service-{repository}"


@functools.cache
def data_of(title, commits, *, proven):
    evidence = Evidence(ran=True, head_passed=True, fixed=["tests/test_it.py::test_it"] if proven else [])
    request, branch = AuthorisedRequest(title=title), Branch(commits=[COMMIT] * commits)
    proof = Proof(evidence=evidence, suites=["pytest"])
    data = TaskData(request=request, config=CONFIG, branch=branch, pull=PullRef(number=1), proof=proof)
    return data.model_dump(mode="json", exclude_unset=True)


def add_task(rows, index, now, dice):
    task, repository, number = f"{index:012x}", index % REPOSITORIES + 1, index // REPOSITORIES + 1
    began = at = now - 60 - dice.random() * 90 * DAY
    fate = dice.choices(["COMPLETED", "FAILED", "WAITING_HUMAN_REVIEW"], [83, 14, 3])[0] if index else "COMPLETED"
    reason = {"COMPLETED": reasons.MERGED.text, "FAILED": "The coder stopped: it ran out of turns."}.get(fate, "")
    code = reasons.MERGED.code if fate == "COMPLETED" else ""
    model = dice.choices(MODELS, [6, 3, 1])[0]
    event = {"task_id": task, "run": 1, "agent": None, "code": "", "details": {}}
    for state, agent, median in PATH[: 2 if fate == "FAILED" else 4]:
        rows[schema.events].append(event | {"at": at, "state": state, "summary": f"NEW to {state}", "code": MOVED})
        at = min(at + median * dice.lognormvariate(0, 0.8), now - 1)
        if agent:
            ending = (
                dice.choice(["FAILED", "FAILED", "TIMED_OUT"]) if (fate, agent) == ("FAILED", "coder") else "COMPLETED"
            )
            details = {"conversation": f"1/{agent}", "ending": ending, "turns": 9, "seconds": median, "usd": 0.2}
            told = {"at": at, "state": state, "summary": f"The {agent} finished", "agent": agent, "details": details}
            rows[schema.events].append(event | told)
            tokens = {"input_tokens": dice.randrange(9000), "output_tokens": 2000, "cache_write_tokens": 0}
            call = {"owner": task, "at": at - 0.5, "agent": agent, "model": model, "usd": dice.random() / 2}
            call["repository_id"] = repository
            rows[schema.ledger].append(call | tokens | {"cache_read_tokens": 50_000, "settled": True, "accounts": []})
            rows[schema.transcripts].append(
                {"owner": task, "name": f"1/{agent}", "entry": {"kind": "noted", "text": "Go"}}
            )
    if reason:
        rows[schema.events].append(event | {"at": at, "state": fate, "summary": reason, "code": code})
    title = f"{dice.choice(VERBS)} {dice.choice(NOUNS)}" if index else "Moor the zeppelin"
    place = {"repository_id": repository, "repository": name_of(repository), "number": number}
    subject, delivery = f"number:{repository}:{number}", f"delivery-{index}"
    data = data_of(title, dice.choices([1, 2, 3], [7, 2, 1])[0], proven=dice.random() < 0.6)
    rows[schema.tasks].append(
        place
        | {"id": task, "kind": "resolve", "subject": subject, "installation_id": 1, "state": fate, "reason": reason}
        | {"run": 1, "epoch": 1, "authorised_by": "maintainer", "delivery_id": delivery}
        | {"reason_code": code, "data": data}
        | {"created_at": began, "started_at": began, "changed_at": at}
    )
    rows[schema.links].append({"name": subject, "task_id": task})
    rows[schema.blobs].append({"owner": task, "name": "1/coder", "content": b"--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a\n+b\n"})
    arrived = {"id": delivery, "source": "github", "event": "issues.labeled", "body": b"{}", "received_at": began}
    rows[schema.deliveries].append(place | arrived)
    dead = index < 100
    rows[schema.jobs].append(
        {"kind": "handle", "name": "autodev:labelled", "key": subject, "lane": "short", "due_at": began, "attempts": 1}
        | {"status": "dead" if dead else "done", "error": "GitHub answered 502." if dead else None}
        | {"installation_id": 1, "repository_id": repository, "delivery_id": delivery}
    )


def multiply(db, copies, now):
    """Copies of every task's rows, each moved in time and with ids of its own. SQL is far faster at this."""
    numbers = sa.union_all(*(sa.select(sa.literal(n, sa.Integer).label("n")) for n in range(1, copies + 1))).subquery()
    n = numbers.c.n
    for table in COPIED:
        moved = {}
        for name, column in table.c.items():
            if name in IDS and isinstance(column.type, sa.Text):
                moved[name] = column + "-" + sa.cast(n, sa.Text)
            elif name.endswith("at"):
                earlier = column - n * (90.0 * DAY / (copies + 1))
                moved[name] = sa.case((earlier < now - 90 * DAY, earlier + 90 * DAY), else_=earlier)
            elif name != "id":
                moved[name] = column
        query = sa.select(*moved.values()).join_from(table, numbers, sa.true())
        if table is schema.words:  # A number, an id and the rare word still lead to few tasks.
            query = query.where(*(~table.c.word.startswith(rare) for rare in ("#", "delivery:", "zeppelin"))).order_by(
                table.c.scope, table.c.word
            )
        if table is schema.deliveries:
            query = query.where(table.c.counted == 2)
        if table is schema.jobs:  # Dead letters do not pile up with tasks.
            query = query.where(table.c.status == "done")
        db.execute(table.insert().from_select(list(moved), query))


def tally_of(count, now, dice):
    """The figures of as many further tasks, each with durations of its own, so that the histograms fill up."""
    tally = figures.Tally()
    for index in range(count):
        add_task(rows := defaultdict(list), index, now, dice)
        events = [SimpleNamespace(id=0, counted=0, **row) for row in rows[schema.events]]
        calls = [SimpleNamespace(tokens=56_000, **row) for row in rows[schema.ledger]]
        page = TaskPage("", merged=True, proven=dice.random() < 0.6, author="coder")
        count_events(tally, filed_under(index % REPOSITORIES + 1), figures.TaskEvents(None, 0, events, calls, []), page)
    return tally


def open_accounts(db, settings, now):
    """The ledger's running totals: each task's, and those of the caps that hold now."""
    call = schema.ledger.c
    of_tasks = sa.select("owner:" + call.owner, sa.func.sum(call.usd), sa.func.min(call.at)).group_by(call.owner)
    db.execute(schema.accounts.insert().from_select(["name", "usd", "opened_at"], of_tasks))
    spent, present = defaultdict(float), set()
    for repository in range(1, REPOSITORIES + 1):
        present |= {cap.account for cap in shared_caps(settings, repository, now)}
    for (day, scope), counts in spending.read(db, Scope(), 0, "scope").items():
        for cap in shared_caps(settings, int(scope), day):
            spent[cap.account] += counts["spent"]
    db.execute(schema.accounts.insert(), [{"name": name, "usd": spent[name], "opened_at": now} for name in present])


async def fill(service, count):
    """The first 1,000 are rolled up by the service's own code, and so are the model calls of all."""
    dice, now, rows = random.Random(0), service.clock.now(), defaultdict(list)
    for index in range(min(count, SMALL)):
        add_task(rows, index, now, dice)
    await service.database.write(
        lambda db: [db.execute(table.insert(), rows[table]) for table in COPIED if table in rows]
    )
    while await roll_up_batch(service):
        pass
    if count >= 2 * SMALL:
        await service.database.write(multiply, count // SMALL - 1, now)
        await service.database.write(figures.store, [], tally_of(count - SMALL, now, dice), [])
    await service.database.write(spending.count_calls, now)
    await service.database.write(open_accounts, service.settings_of(BotSettings), now)
    if service.database.shared:  # Autovacuum would have, over 90 days.
        await service.database.write(lambda db: db.exec_driver_sql("ANALYZE"))


async def medians(client, targets, path, rounds, clock):
    taken = [[] for _ in targets]
    for _ in range(rounds + 1):
        for (url, secret), times in zip(targets, taken, strict=True):
            began = clock()
            async with client.get(url + path, cookies={sessions.SESSION: secret}, allow_redirects=False) as response:
                await response.read()
                assert response.status == 200, (path, response.status)
            times.append(clock() - began)
    return [1000 * statistics.median(times[1:]) for times in taken]


async def compare(labs, rounds, clock):
    own = {repository: name_of(repository) for repository in range(1, OWN + 1)}
    worst = 0
    print("| page | admin: small, large (ms) | ratio | person: small, large (ms) | ratio |\n" + "| --- " * 5 + "|")
    async with aiohttp.ClientSession() as client:
        for name, path in PAGES.items():
            cells = [name]
            for who in ((None, labs[0].environ["AUTODEV_ADMIN_TOKEN"], {}), ("maintainer", "unused", own)):
                targets = [(lab.server.url, await sessions.begin(lab.service, *who)) for lab in labs]
                small, large = await medians(client, targets, path.format(middle=time.time() - 45 * DAY), rounds, clock)
                cells += [f"{small:.1f}, {large:.1f}", f"{large / small:.2f}"]
                worst = max(worst, large / small)
            print(f"| {' | '.join(cells)} |", flush=True)
    return worst


@contextlib.asynccontextmanager
async def filled(count, url):
    with tempfile.TemporaryDirectory() as folder:
        async with open_harness(Path(folder), {"autodev": router}) as lab:
            github = lab.github
            sign_in = {"AUTODEV_CLIENT_ID": github.client_id, "AUTODEV_CLIENT_SECRET": github.people.client_secret}
            await lab.start(AUTODEV_SANDBOX="none", AUTODEV_DATABASE_URL=url, **sign_in)
            github.people.callback_urls.append(f"{lab.server.url}/sign-in/github/callback")
            for number in range(1, REPOSITORIES + 1):
                repository = lab.github.create_repository(name_of(number).partition("/")[2])
                repository.id, repository.roles["maintainer"] = number, "write" if number <= OWN else "read"
            await lab.settle()
            began = time.process_time()
            await fill(lab.service, count)
            seconds = time.process_time() - began
            print(f"{count:,} tasks stored and rolled up in {seconds:.0f} s of CPU", file=sys.stderr)
            yield lab


async def serve(lab):
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    print(f"The dashboard is at {lab.server.url}")
    print(f"The admin token is {lab.environ['AUTODEV_ADMIN_TOKEN']}. With GitHub, sign in as maintainer.", flush=True)
    await stopped.wait()


async def main(options):
    configure_logging("error", Redactor({}))
    if options.serve:
        async with filled(options.tasks, options.databases[1]) as lab:
            return await serve(lab)
    async with filled(SMALL, options.databases[0]) as small, filled(options.tasks, options.databases[1]) as large:
        worst = await compare([small, large], options.rounds, time.process_time if options.cpu else time.perf_counter)
    print(f"\nThe largest ratio is {worst:.2f}.")
    return worst > 2


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument(
        "--databases", nargs=2, default=["", ""], metavar="URL", help="two empty ones, instead of SQLite"
    )
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine. Only for SQLite")
    parser.add_argument("--serve", action="store_true", help="serve the larger store instead of timing it")
    sys.exit(asyncio.run(main(parser.parse_args())))
