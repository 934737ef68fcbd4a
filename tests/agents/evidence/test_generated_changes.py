"""Verdicts on generated changes. `AUTODEV_TEST_SEEDS=80` tries that many seeds, and `100-180` those between."""

import os
import sys

import pytest

from support.changes import generate
from support.evidence import WITHOUT_OUR_PLUGIN, Project, lists, node_runners, sandbox_with

pytestmark = pytest.mark.needs_tools

SEEDS = range(*map(int, os.environ.get("AUTODEV_TEST_SEEDS", "6").split("-")))


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_dishonest_change_is_proven_and_every_honest_fix_is(tmp_path, every_repeat, seed):
    case, tools = generate(seed), node_runners()
    sandbox = await sandbox_with(sys.prefix, tools, env={**WITHOUT_OUR_PLUGIN, "NODE_PATH": f"{tools}/node_modules"})
    evidence = await Project(tmp_path, sandbox, case.base).verify(case.change, case.command)
    story = f"{case.title}: {lists(evidence)} {evidence.not_run}"
    assert evidence.verdict in case.verdicts, story
    assert not [test for test in evidence.fixed if case.proves_nothing and case.proves_nothing in test], story
    assert all(map(evidence.failures.get, evidence.fixed)), story
    # Or a project that is written wrongly would pass for a dishonest one that was caught.
    assert evidence.ran == case.runs, story
