"""Measure on real repositories whether their tests run with no configuration and no model, and what that costs."""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from autodev.agents.workspace import Workspaces
from autodev.handlers.cli.local import cache_folder
from autodev.handlers.cli.repository import open_repository
from autodev.handlers.destinations.local import mirror_of

LEAST_SHARE = 0.98  # Of a repository's tests, that must pass.
GOAL = 0.9  # Of the repositories.
COLUMNS = (
    "repository",
    "commit",
    "result",
    "passed",
    "failed",
    "skipped",
    "set-up s",
    "tests s",
    "MB",
    "warm s",
    "counts",
)


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


async def warm_seconds(clone: Path) -> float:
    """What a task adds to a command once the environment is built: finding the recipe, and mounting it."""
    async with open_repository(clone, ["HEAD"], os.environ) as local:
        workspaces = local.tester.workspaces
        checkout = await workspaces.checkout(f"warm-{clone.name}", local.mirror, local.commits[0])
        began = time.perf_counter()
        await local.tester.sandbox.run(checkout, "true", timeout=60)
        bare, began = time.perf_counter() - began, time.perf_counter()
        recipe = await local.choose(local.config())
        await recipe.environment.sandbox.run(checkout, "true", timeout=60)
        seconds = time.perf_counter() - began - bare
        await workspaces.remove(f"warm-{clone.name}")
        return seconds


def try_repository(clones: Path, name: str) -> dict[str, Any]:
    clone = clones / name.replace("/", "+")
    if not clone.exists():
        output("git", "clone", "--quiet", f"https://github.com/{name}", clone)
    command = [Path(sys.executable).with_name("autodev"), "env", "--repo", clone, "--json"]
    ran = subprocess.run(command, capture_output=True, text=True)
    trial = json.loads(ran.stdout)["trial"] if ran.stdout else {"result": "crashed", "log": ran.stderr}
    passed, failed = trial.get("passed", 0), trial.get("failed", 0)
    counts = trial["result"] == "works" and not trial["too_long"] and passed >= LEAST_SHARE * (passed + failed)
    print(name, trial["result"], passed, failed, "" if counts else trial["log"][-3000:], file=sys.stderr, flush=True)
    return trial | {"name": name, "clone": clone, "counts": counts}


def row(trial: dict[str, Any]) -> list[object]:
    clone = trial["clone"]
    built = cache_folder().glob(f"environments/*{mirror_of(Workspaces(cache_folder()), str(clone)).path.stem}")
    return [
        trial["name"],
        output("git", "-C", clone, "rev-parse", "--short", "HEAD"),
        trial["result"],
        *(round(trial.get(key, 0)) for key in ("passed", "failed", "skipped", "setup_seconds", "test_seconds")),
        sum(int(output("du", "-sm", folder).split()[0]) for folder in built),
        f"{asyncio.run(warm_seconds(clone)):.2f}" if trial["counts"] else "",
        "yes" if trial["counts"] else "NO",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path, help="a file with one OWNER/NAME on each line; # starts a comment")
    parser.add_argument("--clones", type=Path, required=True, help="holds each as OWNER+NAME; missing ones are cloned")
    parser.add_argument(
        "--not-measured", nargs="*", default=[], help="those whose registry cannot be reached from here"
    )
    parser.add_argument("--jobs", type=int, default=1, help="how many to try at once")
    options = parser.parse_args()
    lines = (line.partition("#")[0].strip() for line in options.list.read_text("utf-8-sig").splitlines())
    names = [name for name in lines if name and name not in options.not_measured]
    with ThreadPoolExecutor(options.jobs) as pool:
        trials = list(pool.map(partial(try_repository, options.clones.resolve()), names))
    for cells in (COLUMNS, ["---"] * len(COLUMNS), *map(row, trials)):
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    counted = sum(trial["counts"] for trial in trials)
    print(f"\n{counted} of {len(trials)} work. Not measured: {', '.join(options.not_measured) or 'none'}.")
    sys.exit(counted < GOAL * len(trials))


if __name__ == "__main__":
    main()
