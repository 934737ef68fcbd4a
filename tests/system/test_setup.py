"""A repository whose tests the rules cannot run: people are told why, and the set-up role tries once."""

import json

import pytest

from autodev.app.testing.model import call, finish
from support.world import CODER, PLANNER, plan

SETUP = "You are AutoDev's set-up engineer"
TEST = "echo 1..1; grep -q hello greeting.txt && echo 'ok 1 - greets' || echo 'not ok 1 - greets'\n"
BROKEN = {".github/autodev.yml": "", "Makefile": "test:\n\tnonesuch\n", "tests/test_greeting.sh": TEST}
RECIPE = {"setup": [], "test_command": "sh tests/test_greeting.sh"}


async def test_a_failed_set_up_is_shown_with_its_output_and_its_key_wherever_the_task_is(world):
    config = "setup: [\"echo 'no wheel' for @everyone; exit 3\"]\n"
    issue, pull = await world.handed_over(config=config)
    [check] = [run for run in issue.repo.check_runs if run.name == "AutoDev evidence"]
    for shown in (world.status(issue), pull.body, check.summary):
        assert "Set-up failed" in shown and "`setup` in `.github/autodev.yml`" in shown
        assert "```\nSet-up failed" in shown and "\nno wheel for @everyone\n```" in shown
    assert "△ Tests not run" in world.status(issue)
    assert "no wheel for @everyone" in world.asked(CODER)[0].system
    assert not world.asked(SETUP)  # The commands are the maintainers' own.


async def test_the_set_up_role_repairs_a_recipe_once_and_never_sees_the_issue(world):
    world.model.script(PLANNER, plan(kind="bug"), repeat=True)
    world.model.script(
        SETUP,
        call("try_recipe", setup=[], test_command="true", services=["oracle"]),
        call("try_recipe", **RECIPE),
        finish(cause="The Makefile calls a program that does not exist.", recipe=RECIPE),
    )
    repo = world.repository(files=BROKEN)
    issue, other = (world.labelled(repo, body="It says helo. A private word.") for _ in range(2))
    for each in (issue, other):  # Both need the repair at once.
        await world.until(each, "WAITING_HUMAN_REVIEW")
    first, refused, last = world.asked(SETUP)
    assert "nonesuch" in first.opening and "private word" not in json.dumps(last.body)
    assert "name postgres" in json.dumps(refused.body) and "0 tests passed, 1 failed" in json.dumps(last.body)
    assert ["**Proven.**" in pull.body for pull in repo.pulls] == [True, True]
    assert "```yaml\nsetup: []\ntest_command: sh tests/test_greeting.sh\n```" in world.status(issue)


@pytest.mark.parametrize("settings", [{"AUTODEV_MAX_SETUP_USD": "0.000001"}, {}])
async def test_a_repair_that_is_over_budget_or_wrong_leaves_the_task_to_go_on_untested(world, settings):
    await world.restart(**settings)
    world.model.script(SETUP, finish(cause="It works now.", recipe={"setup": [], "test_command": "true"}))
    issue, pull = await world.handed_over(files=BROKEN)
    assert "**Not run.**" in pull.body and "nonesuch" in pull.body
    assert "A model found no way to run the tests either" in world.status(issue)
    assert len(world.asked(SETUP)) == (not settings)
