"""Three workers and two web nodes, as real processes, while everything that can fail does."""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import time
from collections import Counter

import pytest

from autodev.app.testing.clock import keeping_time
from autodev.app.testing.model import say
from autodev.handlers.task.settings import BotSettings
from support.chores import eventually
from support.process import Serving, spawn
from support.world import CODER, PLANNER, REMARK, REVIEWER, approve, create_repository, done, plan, write

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

TASKS = int(os.environ.get("CLUSTER_TASKS", "200"))
SLOTS = 2
# At this price a call reserves $1. An ordinary task costs cents, and a wordy one $0.75.
USD_PER_TOKEN, REPOSITORY_CAP, WORDY_TASKS = 125e-6, 12, 24
SETTINGS = {
    "AUTODEV_ALLOWED_REPOS": "*/*",
    "AUTODEV_SANDBOX": "none",
    "AUTODEV_CONCURRENCY": str(SLOTS),
    "AUTODEV_LEASE_SECONDS": "10",
    "AUTODEV_CI_SETTLE_SECONDS": "0.2",
    "AUTODEV_CI_POLL_SECONDS": "5",
    "AUTODEV_RETRY_SECONDS": "0.5",
    "AUTODEV_CATCH_UP_SECONDS": "30",
    "AUTODEV_MAX_TOKENS": "8000",
    "AUTODEV_WRITES_PER_MINUTE": "10000",
    "AUTODEV_WRITES_PER_HOUR": "10000",
    "AUTODEV_MAX_OPEN_PULLS": "100",
    "AUTODEV_MAX_DAILY_USD": "100",
    "AUTODEV_MAX_REPOSITORY_DAILY_USD": str(REPOSITORY_CAP),
    "AUTODEV_PRICES": json.dumps({BotSettings().model: {"input": 0, "output": USD_PER_TOKEN * 1e6}}),
}


class Cluster:
    def __init__(self, harness, postgres, url, folder):
        self.github, self.postgres, self.folder = harness.github, postgres, folder
        self.environ = harness.environ | SETTINGS | {"AUTODEV_DATABASE_URL": url}
        self.everyone, self.workers, self.webs = [], [], []
        self._numbers, self._requests = itertools.count(), itertools.count()

    async def _node(self, ready, *arguments):
        environ = self.environ | {"AUTODEV_DATA_DIR": str(self.folder / f"node-{next(self._numbers)}")}
        self.everyone.append(node := Serving(await spawn(*arguments, cwd=self.folder, environ=environ)))
        await eventually(lambda: node.process.returncode is not None or self.count(ready, [node]))
        assert node.process.returncode is None, node.log
        node.url = (await node.logged(event=ready))["url"]
        return node

    async def add_worker(self):
        self.workers.append(await self._node("working", "worker"))

    async def add_web(self):
        self.webs.append(await self._node("listening", "serve", "--no-worker"))

    def balance(self, _event):
        self.github.webhook_url = f"{self.webs[next(self._requests) % len(self.webs)].url}/webhooks/github"
        return "send"

    def count(self, event, nodes=None):
        return sum(line["event"] == event for node in nodes or self.everyone for line in node.log)

    async def kill_a_worker(self):
        self.workers.pop(0).process.kill()
        await self.add_worker()

    async def freeze_a_worker(self):
        """With work in hand, and until another node has taken some of it over."""
        frozen, url = self.workers[0], self.environ["AUTODEV_DATABASE_URL"]
        silent = "SELECT id FROM procrastinate_workers WHERE last_heartbeat < now() - interval '9s'"
        held = (
            f"SELECT id FROM procrastinate_jobs WHERE worker_id IN ({silent}) OR worker_id IS NULL AND status = 'doing'"
        )

        async def rows(query):
            return await asyncio.to_thread(self.postgres.sql, query, url)

        async def none_held():
            return not await rows(held)

        before = self.count("job taken over")
        frozen.process.send_signal(signal.SIGSTOP)
        await eventually(lambda: self.count("job taken over") > before)
        await eventually(none_held)
        frozen.process.send_signal(signal.SIGCONT)
        await eventually(lambda: self.count("job given up: another node took it over", [frozen]))

    async def restart_the_database(self):
        await asyncio.to_thread(self.postgres.stop)
        await asyncio.to_thread(self.postgres.start)

    async def deploy(self):
        """As a platform does it: start the new, drain the old at the balancer, stop it."""
        began = len(self.github.webhooks.deliveries)
        await asyncio.gather(self.add_web(), self.add_worker())
        web, worker = self.webs.pop(0), self.workers.pop(0)
        self.balance(None)
        worker.process.terminate()
        await self.github.idle()  # A request that is still on its way to the old node would find it closed.
        web.process.terminate()
        assert [await web.ended(), await worker.ended()] == [0, 0]
        assert {delivery.status_code for delivery in self.github.webhooks.deliveries[began:]} <= {202}

    async def close(self):
        for number, node in enumerate(self.everyone):
            with contextlib.suppress(ProcessLookupError):
                node.process.kill()
            await node.ended()
            (self.folder / f"node-{number}.log").write_text("\n".join(map(json.dumps, node.log)))


@pytest.fixture
async def cluster(postgres, postgres_url, harness, tmp_path):
    async with contextlib.AsyncExitStack() as stack, keeping_time(harness.clock):
        cluster = Cluster(harness, postgres, postgres_url, tmp_path)
        stack.push_async_callback(cluster.close)
        await asyncio.gather(*(cluster.add_worker() for _ in range(3)), cluster.add_web(), cluster.add_web())
        harness.github.webhooks.fate = cluster.balance
        yield cluster


def pulls_of(issue):
    return [pull for pull in issue.repo.pulls if pull.head.startswith(f"autodev/{issue.number}-")]


async def test_no_task_is_lost_nothing_is_done_twice_and_no_budget_is_passed(cluster, harness, postgres, postgres_url):
    github, model, issues = harness.github, harness.model, []
    # No clock can be moved in another process, and GitHub's limits would spread this much work over hours.
    github.limits.lift()
    repos = [create_repository(github, f"r{n}", owner=f"org{n % 4}") for n in range(max(TASKS // 10, 3))]
    wordy = create_repository(github, "wordy", owner="org0")
    model.script(PLANNER, say("word " * 4800) + plan(complexity="XL"), about="wordy-", repeat=True)
    model.script(PLANNER, plan(), repeat=True)
    model.script(CODER, write("hello\n"), done(), repeat=True)
    model.script(REVIEWER, approve(REMARK), repeat=True)

    def label(repo, title):
        (issue := repo.open_issue(title, f"{title} says helo.")).label("auto-dev")
        return issue

    def handed_over():
        return all("autodev:review" in issue.labels for issue in issues)

    async def rows(query):
        return await asyncio.to_thread(postgres.sql, query, postgres_url)

    blows = (cluster.freeze_a_worker, cluster.kill_a_worker, cluster.restart_the_database, cluster.deploy)
    for wave, blow in enumerate((*blows, cluster.kill_a_worker)):
        numbers = range(wave, TASKS, 5)
        under_way = len(model.requests) + 1.5 * len(numbers)
        issues += [label(repos[n % len(repos)], f"task-{n:03}") for n in numbers]
        for n in range(wave, WORDY_TASKS, 5):
            label(wordy, f"wordy-{n}")
        await eventually(lambda under_way=under_way: len(model.requests) > under_way)
        await blow()
        await eventually(handed_over)
        print(f"{blow.__name__}: {len(issues)} tasks handed over, {cluster.count('job taken over')} jobs taken over")

    async def at_rest():
        await github.idle()
        [(count,)] = await rows("SELECT count(*) FROM tasks")
        soon = f"SELECT id FROM jobs WHERE status = 'waiting' AND kind != 'schedule' AND due_at < {time.time() + 10}"
        return count == TASKS + WORDY_TASKS and not await rows(soon)

    await eventually(at_rest)
    assert await rows("SELECT state, run, count(*) FROM tasks WHERE repository != 'org0/wordy' GROUP BY 1, 2") == [
        ("WAITING_HUMAN_REVIEW", 1, TASKS)
    ]
    assert await rows("SELECT kind, error FROM jobs WHERE status = 'dead'") == []
    assert [node.process.returncode for node in (*cluster.workers, *cluster.webs)] == [None] * 5

    for issue in issues:
        assert (issue.labels, len(issue.comments)) == (["auto-dev", "autodev:review"], 1)
        assert [(len(pull.commits), len(pull.reviews), pull.comments) for pull in pulls_of(issue)] == [(1, 1, [])]
    assert sum(len(repo.branches) - 1 for repo in repos) == TASKS
    checks = Counter(run.external_id for repo in repos for run in repo.check_runs if run.name == "AutoDev review")
    assert list(checks.values()) == [1] * TASKS

    # Only a turn that was under way, and so not stored, is asked for again.
    turns = Counter((request.system, request.opening, request.turn) for request in model.requests)
    interrupted = cluster.count("job taken over") + SLOTS * (1 + cluster.count("worker interrupted")) + 3 * SLOTS
    assert turns.total() - len(turns) <= interrupted

    # The bill is the model's own count, not the ledger's. The wordy tasks would have cost $18.
    answered = [request.usage for request in model.requests if "wordy-" in request.opening and request.usage]
    billed = sum(usage["output_tokens"] for usage in answered) * USD_PER_TOKEN
    assert REPOSITORY_CAP / 3 < billed <= REPOSITORY_CAP
    print(f"{turns.total() - len(turns)} of {len(turns)} turns asked again; ${billed:.2f} billed under the cap")
