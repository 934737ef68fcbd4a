"""A hundred deliveries a second while eight agents work, beside the same on an idle service."""

import asyncio
import multiprocessing
import statistics
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import aiohttp

from . import deliveries, workload
from .rig import Figure, open_rig, rest

RATE, AGENTS = 100, 8
ROUNDS, SECONDS = 2, 30

Requests = list[tuple[dict[str, str], bytes]]


async def _send(url: str, requests: Requests, seconds: int) -> list[float]:
    """On time, whether or not earlier ones are answered, so that a stall shows in every request that it delays."""

    async def one(headers: dict[str, str], body: bytes) -> float:
        began = time.perf_counter()
        async with client.post(url, data=body, headers=headers | {"X-GitHub-Delivery": str(uuid.uuid4())}) as response:
            await response.read()
            assert response.status == 202, response.status
        return 1000 * (time.perf_counter() - began)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        first, sent = time.perf_counter(), []
        for number in range(RATE * seconds):
            await asyncio.sleep(first + number / RATE - time.perf_counter())
            sent.append(asyncio.create_task(one(*requests[number % len(requests)])))
        return await asyncio.gather(*sent)


def _sender(url: str, requests: Requests, seconds: int) -> list[float]:
    return asyncio.run(_send(url, requests, seconds))


async def measure(folder: Path) -> list[Figure]:
    idle, busy, turns = [], [], 0
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:  # From the stand-ins' work.
        async with open_rig(folder) as rig:
            requests, repos = deliveries.prepare(rig), workload.repositories(rig, 2)
            workload.script(rig)

            def send(seconds: int) -> asyncio.Future[list[float]]:
                return asyncio.wrap_future(apart.submit(_sender, rig.github.webhook_url, requests, seconds))

            async with rig.serving(AUTODEV_CONCURRENCY=str(AGENTS)) as node:
                await asyncio.gather(workload.finished(workload.start(repos, 2), node), send(10))
                for _ in range(ROUNDS):
                    await rest(node)
                    idle += await send(SECONDS)
                    rig.model.seconds_a_turn = 1
                    issues = await workload.keep_busy(repos, [], AGENTS, seconds=workload.TURNS)
                    asked = len(rig.model.requests)
                    times, issues = await asyncio.gather(
                        send(SECONDS), workload.keep_busy(repos, issues, AGENTS, SECONDS)
                    )
                    busy, turns = busy + times, turns + len(rig.model.requests) - asked
                    rig.model.seconds_a_turn = 0
                    await workload.finished(issues, node)
    idle_at, busy_at = (statistics.quantiles(times, n=100) for times in (idle, busy))
    return [
        Figure("median, idle", idle_at[49], "ms"),
        Figure("median, with agents", busy_at[49], "ms"),
        Figure("p99, idle", idle_at[98], "ms", most=25),
        Figure("p99, with agents", busy_at[98], "ms"),
        Figure("ratio", busy_at[98] / idle_at[98], "x", most=3),
        Figure("model turns meanwhile", turns / (ROUNDS * SECONDS), "/s"),
    ]
