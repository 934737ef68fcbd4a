"""A whole verdict from `autodev verify`, beside one run of a pytest suite of a minute.

The fix has three hunks, a new test file and an edited one. The first verdict includes the recipe's trial, which is the
run on the base, and the second finds that stored. Nothing is installed.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from support.git import commit, make_repository

from .rig import AUTODEV, Figure

FILES, TESTS_EACH, SECONDS_EACH = 60, 10, 0.1
SUITE = [sys.executable, "-m", "pytest", "-q"]
SETTINGS = "[pytest]\naddopts = --disable-plugin-autoload\n"  # AutoDev's own plugins are not the project's.
PRICES = """def net(cents):
    return cents * 100 // 120


def tax(cents):
    return cents // 6


def label(cents):
    return f"{cents // 100}.{cents % 100}"
"""
FIXED = (
    PRICES.replace("cents * 100 // 120", "round(cents / 1.2)")
    .replace("cents // 6", "cents - net(cents)")
    .replace("{cents % 100}", "{cents % 100:02}")
)
NEW_TESTS = f"""import time

from shop import prices


def test_rounds_to_the_nearest_cent():
    time.sleep({SECONDS_EACH})
    assert (prices.net(101), prices.tax(101), prices.net(103)) == (84, 17, 86)


def test_pads_the_cents():
    time.sleep({SECONDS_EACH})
    assert prices.label(105) == "1.05"
"""


def tests_of(module: str) -> str:
    test = "\n\ndef test_{0}():\n    time.sleep({1})\n    assert {2}.net(120 * {0}) == 100 * {0}\n"
    tests = (test.format(number, SECONDS_EACH, module) for number in range(TESTS_EACH))
    return f"import time\n\nfrom shop import {module}\n{''.join(tests)}"


def make_project(folder: Path) -> None:
    """The project, with the fix as its last commit."""
    files = {".github/autodev.yml": "setup: []\n", "pytest.ini": SETTINGS, "shop/__init__.py": ""}
    for module in ("prices", *(f"part_{number}" for number in range(1, FILES))):
        files |= {f"shop/{module}.py": PRICES, f"tests/test_{module}.py": tests_of(module)}
    make_repository(folder, files)
    edited = f"{tests_of('prices')}    assert prices.tax(120) == 20\n"
    commit(folder, {"shop/prices.py": FIXED, "tests/test_prices.py": edited, "tests/test_rounding.py": NEW_TESTS})


async def measure(folder: Path) -> list[Figure]:
    make_project(project := folder / "shop")
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "AUTODEV_SANDBOX": "bubblewrap"}

    def run(*command: str) -> tuple[float, bytes]:
        began = time.perf_counter()
        output = subprocess.run(command, cwd=project, env=env, check=True, stdout=subprocess.PIPE).stdout
        return time.perf_counter() - began, output

    def verdict() -> tuple[float, int]:
        change = ("--base", "HEAD^", "--head", "HEAD")
        seconds, output = run(AUTODEV, "verify", *change, "--setup", "--test-command", " ".join(SUITE), "--json")
        evidence = json.loads(output)
        assert evidence["proven"], "the fix was not proven, so some runs were left out"
        assert not evidence["only"], "only a part of the suite ran"
        return seconds, evidence["hunks_tried"]

    (suite, _), (first, _), (stored, hunks) = run(*SUITE), verdict(), verdict()
    return [
        Figure(f"one run of {FILES * TESTS_EACH} tests", suite, "s"),
        Figure("a whole verdict", first, "s"),
        Figure("  beside the run", first / suite, "x", most=2.5),
        Figure("with the base's run stored", stored, "s"),
        Figure("  beside the run", stored / suite, "x", most=1.5),
        Figure("  hunks undone within the budget", hunks, least=3),
    ]
