"""Signed 12 KB deliveries over 64 connections, beside Probot with a handler that does nothing."""

import asyncio
import contextlib
import socket
import statistics
import subprocess
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psycopg

from support.postgres import free_port, running_postgres

from . import deliveries
from .rig import Figure, Node, Rig, open_rig, running, until

PROBOT = "probot@14.3.2"
ROUNDS, SECONDS = 3, 5


class Round(NamedTuple):
    answered: float
    seconds: float
    p99: float
    megabytes: float
    cpu_seconds: float
    main_thread_seconds: float


async def measure(folder: Path) -> list[Figure]:
    async with open_rig(folder) as rig:
        requests = deliveries.prepare(rig)
        async with _probot(rig) as (probot, probot_url), rig.serving() as service:
            ours, theirs, lags = [], [], []
            for seed in range(1 + ROUNDS):  # The first warms both up.
                seconds = SECONDS if seed else 2
                theirs.append(await _load(probot, probot_url, requests, seconds, seed))
                ours.append(await _load(service, rig.github.webhook_url, requests, seconds, seed))
                lags.append(await _draining(lambda: deliveries.backlog(rig), service))
            assert deliveries.count(rig, "deliveries") >= sum(each.answered for each in ours), "deliveries were lost"
            assert not deliveries.count(rig, "jobs WHERE kind = 'handle' AND status != 'done'"), "handlers failed"
    figures = _figures(ours[1:], theirs[1:]) + _drained(ours[1:], lags[1:])
    return figures + await _on_postgres(folder / "postgres")


async def _on_postgres(folder: Path) -> list[Figure]:
    backlog, rounds, lags = f"SELECT count(*) FROM {deliveries.BACKLOG}", [], []
    with running_postgres("fsync=on") as postgres, postgres.database() as url, psycopg.connect(url) as db:
        db.autocommit = True
        async with open_rig(folder) as rig:
            requests = deliveries.prepare(rig)
            async with rig.serving(AUTODEV_DATABASE_URL=url) as service:
                for seed in range(ROUNDS):
                    rounds.append(await _load(service, rig.github.webhook_url, requests, SECONDS, seed))
                    lags.append(await _draining(lambda: db.execute(backlog).fetchone()[0], service))
    return [Figure("AutoDev on PostgreSQL", _rate(rounds), "/s"), *_drained(rounds, lags)]


async def _draining(backlog: Callable[[], int], service: Node) -> float:
    began = time.perf_counter()
    await until(lambda: not backlog(), service)
    return time.perf_counter() - began


def _rate(rounds: list[Round]) -> float:
    return statistics.median(each.answered / each.seconds for each in rounds)


def _drained(rounds: list[Round], lags: list[float]) -> list[Figure]:
    handled = [each._replace(seconds=each.seconds + lag) for each, lag in zip(rounds, lags, strict=True)]
    return [
        Figure("  stored and handled", _rate(handled), "/s"),
        Figure("  the backlog is gone after", statistics.median(lags), "s", most=1),
    ]


def _figures(ours: list[Round], theirs: list[Round]) -> list[Figure]:
    rate, peer_rate = _rate(ours), _rate(theirs)
    memory, peer_memory = (max(each.megabytes for each in side) for side in (ours, theirs))

    def microseconds(side: list[Round], field: str) -> float:
        return statistics.median(1e6 * getattr(each, field) / each.answered for each in side)

    return [
        Figure("Probot", peer_rate, "/s"),
        Figure("AutoDev", rate, "/s"),
        Figure("ratio", rate / peer_rate, "x", least=1.2),
        Figure("p99, Probot, in its worst round", max(each.p99 for each in theirs), "ms"),
        Figure("p99, AutoDev, in its worst round", max(each.p99 for each in ours), "ms", most=200),
        Figure("peak memory, Probot", peer_memory, "MB"),
        Figure("peak memory, AutoDev", memory, "MB", most=round(peer_memory)),
        Figure("CPU time for each, Probot", microseconds(theirs, "cpu_seconds"), "µs"),
        Figure("CPU time for each, AutoDev", microseconds(ours, "cpu_seconds"), "µs"),
        Figure("  of it in the event loop", microseconds(ours, "main_thread_seconds"), "µs"),
    ]


async def _load(node: Node, url: str, requests: list[tuple[dict[str, str], bytes]], seconds: int, seed: int) -> Round:
    place, file = urlsplit(url), node.log.with_name("requests")
    with file.open("wb") as out:
        for headers, body in requests:
            fields = {"Host": place.netloc, "Content-Length": len(body), **headers, "X-GitHub-Delivery": "\0"}
            lines = [f"POST {place.path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
            out.write("\r\n".join(lines).encode() + body + b"\0")
    options = ["-t1", "-c64", "--timeout=10s", f"-d{seconds}s", "-s", Path(__file__).with_suffix(".lua")]
    cpu, main = node.cpu_seconds(), _main_thread_seconds(node)
    wrk = await asyncio.create_subprocess_exec("wrk", *options, url, "--", file, str(seed + 1), stdout=subprocess.PIPE)
    output, peak = asyncio.create_task(wrk.communicate()), 0.0
    while not (await asyncio.wait([output], timeout=0.1))[0]:
        peak = max(peak, node.megabytes())
    answered, took, p99, failed = map(float, output.result()[0].splitlines()[-1].split())
    assert not failed, f"{url} failed {failed:.0f} requests"
    return Round(answered, took, p99, peak, node.cpu_seconds() - cpu, _main_thread_seconds(node) - main)


def _main_thread_seconds(node: Node) -> float:
    return sum(node.process.threads()[0][1:])


@contextlib.asynccontextmanager
async def _probot(rig: Rig) -> AsyncIterator[tuple[Node, str]]:
    home, port = rig.folder / "probot", free_port()
    home.mkdir()
    (home / "app.mjs").write_text('export default (app) => app.on("issues.labeled", async () => {});\n')
    install = ["npm", "install", "--silent", "--no-audit", "--prefix", home, PROBOT]
    await asyncio.to_thread(subprocess.run, install, check=True)
    environ = {
        "NODE_ENV": "production",
        "LOG_FORMAT": "json",
        "APP_ID": str(rig.github.app_id),
        "PRIVATE_KEY": rig.github.private_key,
        "WEBHOOK_SECRET": rig.github.webhook_secret,
        "HOST": "127.0.0.1",
        "PORT": str(port),
    }

    def listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    async with running([str(home / "node_modules/.bin/probot"), "run", "./app.mjs"], environ, home / "log") as node:
        await until(listening, node)
        yield node, f"http://127.0.0.1:{port}/api/github/webhooks"
