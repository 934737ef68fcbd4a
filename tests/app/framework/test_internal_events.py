"""The events that the service sends to itself, as a plugin hears them and as the manual describes them."""

import re

import pytest

from autodev.app import Router
from autodev.app.core.errors import SetupError
from autodev.app.framework.loading import _announced, find, usable
from autodev.app.framework.router import Announces
from autodev.handlers import bot
from support import ROOT

MANUAL = (ROOT / "docs/extend/plugins.md").read_text()


def test_a_plugin_may_hear_just_the_events_in_the_manual():
    rows = "\n".join(re.findall(r"^\| (`autodev\.[^|]*)", MANUAL, re.M))
    assert {*re.findall(r"`autodev\.([\w.]+)`", rows), "approval"} == {
        name.removeprefix("autodev.") for name in _announced([bot.router], Router())
    }


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("autodev.task_complete", "autodev.task_completed"),
        ("autodev.task.failed", "autodev.task_failed"),
        ("autodev.approval.approve", "autodev.approval.approved"),
        ("AutoDev.alert", "autodev.alert"),
        ("autodev:alert", "autodev.alert"),
    ],
)
def test_a_misspelt_event_stops_the_plugin_from_loading(tmp_path, monkeypatch, typed, meant):
    monkeypatch.syspath_prepend(tmp_path)  # Loading adds to sys.path, which this restores.
    plugin = tmp_path / "slip.py"
    plugin.write_text(
        f"from autodev.app import Router\nrouter = Router()\n@router.on('issues', {typed!r})\nasync def f(ctx): ..."
    )
    with pytest.raises(SetupError, match=rf"slip cannot be loaded: nothing sends it {typed}\. .* is {meant}\.$"):
        usable(find([str(plugin)]), {})


def test_the_bots_events_can_be_asked_for_while_it_is_left_out():
    async def hear(_ctx):
        pass

    router = Router()
    router.on("autodev.task_ready")(hear)
    assert usable({"listener": router}, {}) == {"listener": router}
    router.on("autodev.secret")(hear)
    (keeper := Router()).supply(Announces(["secret"], private=True))
    with pytest.raises(SetupError, match="nothing sends it"):
        usable({"listener": router, "autodev": keeper}, {})


@pytest.mark.no_test_command
async def test_a_plugin_follows_a_task_with_the_names_and_fields_in_the_manual(world, router):
    heard = {}

    @router.on(*re.findall(r"`(autodev\.task\w*)`", MANUAL))
    async def hear(ctx):
        heard.setdefault(ctx.event, []).append((ctx.repository, ctx.number, ctx.payload))

    world.harness.routers["test"] = router
    await world.harness.start()
    issue = world.labelled()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    await world.command(issue, "/autodev cancel")

    assert list(heard) == ["autodev.task_opened", "autodev.task_ready", "autodev.task_cancelled"]
    fields = re.findall(r"`(\w+)`", re.search(r"^A task's payload has (.*?)\.\s", MANUAL, re.M | re.S)[1])
    for [(repository, number, payload)] in heard.values():
        assert (repository, number, payload["requester"]) == ("acme/project", issue.number, "maintainer")
        assert "/pull/" in payload["pull_url"] and set(fields) <= set(payload)
