"""`autodev --help`, beside importing aiohttp."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from .rig import AUTODEV, Figure

ROUNDS = 21


def _milliseconds(command: list[str], folder: Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, env={}, check=True, capture_output=True)
    return 1000 * (time.perf_counter() - began)


async def measure(folder: Path) -> list[Figure]:
    commands = [sys.executable, "-c", "import aiohttp"], [AUTODEV, "--help"]
    rounds = [[_milliseconds(command, folder) for command in commands] for _ in range(1 + ROUNDS)]
    peer, ours = map(statistics.median, zip(*rounds[1:], strict=True))
    return [
        Figure("import aiohttp", peer, "ms"),
        Figure("autodev --help", ours, "ms"),
        Figure("ratio", ours / peer, "x", most=1.5),
    ]
