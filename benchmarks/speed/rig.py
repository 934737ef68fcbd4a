"""The service as a real process between the two stand-ins, and how a figure is reported."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from autodev.app.testing.github import FakeGitHub
from autodev.app.testing.harness import environment
from autodev.app.testing.model import ModelRequest, ScriptedModel

AUTODEV = str(Path(sys.executable).with_name("autodev"))
MB = 1024 * 1024
# No cap and no pacing may be what a figure measures.
UNLIMITED = {
    "AUTODEV_ALLOWED_REPOS": "*/*",
    "AUTODEV_WRITES_PER_MINUTE": "1000000",
    "AUTODEV_WRITES_PER_HOUR": "1000000",
    "AUTODEV_MAX_OPEN_PULLS": "100000",
    "AUTODEV_CI_SETTLE_SECONDS": "0",
    **{f"AUTODEV_MAX_{scope}_USD": "1000000" for scope in ("DAILY", "REPOSITORY_DAILY", "MONTHLY")},
}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    least: float | None = None
    most: float | None = None

    @property
    def holds(self) -> bool:
        return (self.least is None or self.value >= self.least) and (self.most is None or self.value <= self.most)

    def __str__(self) -> str:
        bounds = [
            f"at {word} {bound:g}" for word, bound in (("least", self.least), ("most", self.most)) if bound is not None
        ]
        verdict = f"{bounds[0]}: {'holds' if self.holds else 'MISSED'}" if bounds else ""
        digits = 0 if abs(self.value) >= 100 else 1 if abs(self.value) >= 10 else 2
        return f"  {self.name:<58}{self.value:>9,.{digits}f} {self.unit:<5} {verdict}".rstrip()


@dataclass(frozen=True)
class Node:
    process: psutil.Process
    log: Path

    def logged(self, event: str) -> list[dict]:
        whole_lines = self.log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if f'"{event}"' in line and json.loads(line)["event"] == event]

    def megabytes(self) -> float:
        return self.process.memory_info().rss / MB

    def cpu_seconds(self) -> float:
        """Its own, without that of the programs that it runs."""
        return sum(self.process.cpu_times()[:2])


class PacedModel(ScriptedModel):
    seconds_a_turn = 0.0

    async def think(self, _request: ModelRequest) -> None:
        await asyncio.sleep(self.seconds_a_turn)

    async def _events(self, request: ModelRequest, *arguments: Any) -> AsyncIterator[list[dict]]:
        await self.think(request)
        async for events in super()._events(request, *arguments):
            yield events


@dataclass(frozen=True)
class Rig:
    github: FakeGitHub
    model: PacedModel
    environ: Mapping[str, str]
    folder: Path

    @contextlib.asynccontextmanager
    async def serving(self, *arguments: str, **settings: str) -> AsyncIterator[Node]:
        """`autodev serve`, with GitHub's webhooks pointed at it."""
        async with running([AUTODEV, "serve", *arguments], self.environ | settings, self.folder / "serve.log") as node:
            await until(lambda: node.logged("listening"), node)
            self.github.webhook_url = f"{node.logged('listening')[0]['url']}/webhooks/github"
            yield node


@contextlib.asynccontextmanager
async def open_rig(folder: Path, **github_options: object) -> AsyncIterator[Rig]:
    folder.mkdir(parents=True, exist_ok=True)
    async with FakeGitHub(folder / "github", **github_options) as github, PacedModel() as model:
        github.limits.lift()
        environ = environment(github, model, folder / "data") | UNLIMITED
        del environ["AUTODEV_FIGURES_SECONDS"]  # The tests do without the dashboard's figures; a real service does not.
        yield Rig(github, model, environ, folder)


@contextlib.asynccontextmanager
async def running(command: list[str], environ: Mapping[str, str], log: Path) -> AsyncIterator[Node]:
    env = {"PATH": os.environ["PATH"], "HOME": str(log.parent), **environ}
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(*command, env=env, cwd=log.parent, stdout=output, stderr=output)
    try:
        yield Node(psutil.Process(process.pid), log)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


async def until(reached: Callable[[], object], node: Node, every: float = 0.05, seconds: float = 1800) -> None:
    async with asyncio.timeout(seconds):
        while not reached():
            if not node.process.is_running():
                raise SystemExit(f"A process ended:\n{node.log.read_text()[-2000:]}")
            await asyncio.sleep(every)


async def rest(node: Node) -> None:
    """Until the service has all but stopped working."""
    before = -1.0
    while node.process.children() or node.cpu_seconds() - before > 0.015:
        before = node.cpu_seconds()
        await asyncio.sleep(0.25)
