"""The service's memory for each running task, and over 5,000 tasks."""

import os
from pathlib import Path

from autodev.app.testing.model import Gate
from support.world import CODER, create_repository, script_defaults

from . import workload
from .rig import Figure, open_rig, rest, until

RUNNING = 32
TASKS, BATCH = int(os.environ.get("BENCH_TASKS", "5000")), 20


async def measure(folder: Path) -> list[Figure]:
    return [*await _running(folder / "running"), *await _over_time(folder / "over-time")]


async def _running(folder: Path) -> list[Figure]:
    """Each coder is held in its last turn, where its conversation is longest."""
    async with open_rig(folder) as rig, rig.serving(AUTODEV_CONCURRENCY=str(RUNNING)) as node:
        workload.script(rig, gate := Gate())
        repos = workload.repositories(rig, 8)

        def held() -> int:
            return sum(CODER in request.system and request.turn == workload.LAST_TURN for request in rig.model.requests)

        gate.release()
        await workload.finished(workload.start(repos, 1), node)
        await rest(node)
        gate.released.clear()
        before, issues = node.megabytes(), workload.start(repos, RUNNING)
        await until(lambda: held() > RUNNING, node)
        during = node.megabytes()
        gate.release()
        await workload.finished(issues, node)
    return [
        Figure("after one task", before, "MB"),
        Figure(f"for each of {RUNNING} running tasks", (during - before) / RUNNING, "MB", most=20),
    ]


async def _over_time(folder: Path) -> list[Figure]:
    """Short tasks, each until its pull request is closed."""
    async with open_rig(folder) as rig, rig.serving() as node:
        script_defaults(rig.model)
        repos, sizes = [create_repository(rig.github, f"r{number}", ci=False) for number in range(BATCH)], []
        for _ in range(TASKS // BATCH):
            await workload.finished(workload.start(repos, BATCH), node)
            for repo in repos:
                repo.pulls[-1].close()
            await rig.github.idle()
            await rest(node)
            sizes.append(node.megabytes())
            rig.model.requests.clear()
    early = len(sizes) // 5
    return [
        Figure(f"after {early * BATCH:,} tasks", sizes[early - 1], "MB"),
        Figure(f"after {TASKS:,} tasks", sizes[-1], "MB"),
        Figure("ratio", sizes[-1] / sizes[early - 1], "x", most=1.05),
    ]
