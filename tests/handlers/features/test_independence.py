"""Any feature can be deleted with its folder, its tests and its line in bot.py. import-linter holds the source."""

import re

import pytest

from autodev.handlers import bot
from support import ROOT
from support.features import NAMES

FOLDERS = [name for name in NAMES if (ROOT / "handlers/features" / name).is_dir()]


def test_every_feature_has_one_line():
    found = [path.stem for path in (ROOT / "handlers/features").iterdir() if not path.name.startswith("_")]
    assert sorted(found) == sorted(NAMES)


def test_a_features_folder_is_named_only_by_itself_and_its_tests():
    strays = [
        (str(path.relative_to(ROOT)), name)
        for top in ("app", "agents", "handlers", "tests", "benchmarks", "examples")
        for path in (ROOT / top).rglob("*.py")
        for name in re.findall(r"handlers\.features(?:\.| import )(\w+)", path.read_text())
        if name in FOLDERS and f"handlers/features/{name}/" not in path.as_posix()
    ]
    assert strays == []


async def restart_without(world, left_out):
    kept = [module for module, name in zip(bot.FEATURES, NAMES, strict=True) if name not in left_out]
    world.harness.routers["autodev"] = bot.assemble(kept)
    await world.restart()


@pytest.mark.parametrize("left_out", FOLDERS)
async def test_a_label_leads_to_a_plan_without(world, left_out):
    await restart_without(world, [left_out])
    await world.until(issue := world.labelled(config="approval: plan"), "PAUSED")
    listed = await world.command(issue, "/autodev help")
    assert "Correct the greeting." in "".join(world.said(issue)) and "/autodev cancel" in listed
    assert ("/autodev research" in listed) == ("roles" in NAMES and left_out != "roles")


@pytest.mark.no_test_command
async def test_a_label_leads_to_a_pull_request_without_any_feature(world):
    await restart_without(world, NAMES)
    issue, pull = await world.handed_over()
    listed = await world.command(issue, "/autodev help")
    assert not pull.draft and "/autodev cancel" in listed and "/autodev research" not in listed
