"""The base's tests run while the planner thinks."""

import pytest

from autodev.agents.evidence import running
from autodev.app.testing.model import Gate
from autodev.handlers.pipeline.steps import baseline
from support.chores import eventually
from support.world import CODER, PLANNER, done, plan, write

TEST = "import unittest\nfrom calc import add\n\n\nclass T(unittest.TestCase):\n    def test(self):\n        {}\n"
FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": TEST.format("self.assertEqual(add(0, 0), 0)"),
    ".github/autodev.yml": "setup: []\nchecks: []\napproval: plan\ntest_command: python3 -m unittest\n",
}


@pytest.fixture
async def planning(world, monkeypatch):
    """Starts a task whose planner is held, on a newer commit than the one on which the recipe was tried."""
    monkeypatch.setattr("autodev.agents.recipes.trials._MANY_TEST_FILES", 1)
    world.model.script(PLANNER, plan(files=["calc.py"]))
    repo = world.repository(files=FILES)
    await world.until(world.labelled(repo), "PAUSED")

    async def start(files):
        base, gate = repo.push(repo.default_branch, files), Gate()
        world.model.script(PLANNER, gate, plan(files=["calc.py"]))
        issue = world.labelled(repo)
        await gate.reached.wait()
        world.clock.advance(baseline.HEAD_START)
        return issue, gate, base.sha

    return start


def base_checkouts(world):
    return [folder for folder in world.checkouts() if folder.name.startswith("base-")]


async def test_the_evidence_uses_the_run_that_was_made_meanwhile(world, planning, monkeypatch):
    runs = []

    async def noted(sandbox, checkout, *arguments, **options):
        run = await running.run_suite(sandbox, checkout, *arguments, **options)
        runs.append(checkout.commit)
        return run

    monkeypatch.setattr(baseline, "run_suite", noted)
    monkeypatch.setattr("autodev.agents.evidence.runner.run_suite", noted)
    issue, gate, base = await planning({"NEWS": "news\n"})
    await eventually(lambda: runs)
    gate.release()
    await world.until(issue, "PAUSED")
    world.model.script(CODER, write("def add(a, b):\n    return a + b\n", "calc.py"), done())
    await world.command(issue, "/autodev approve")
    assert "| 1 existing test | passes | passes |" in issue.repo.pulls[-1].body
    assert runs.count(base) == 1


@pytest.mark.parametrize("ending", ["PAUSED", "CANCELLED"])
async def test_a_run_that_outlasts_the_plan_or_the_task_is_stopped(world, planning, ending):
    hangs = TEST.format("open('started', 'w'); __import__('time').sleep(600)")
    issue, gate, _ = await planning({"test_calc.py": hangs})
    await eventually(lambda: any((folder / "files/started").exists() for folder in base_checkouts(world)))
    issue.close() if ending == "CANCELLED" else gate.release()
    await world.until(issue, ending)
    await eventually(lambda: not base_checkouts(world))
