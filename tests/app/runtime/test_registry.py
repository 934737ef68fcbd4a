"""Which handlers get a job for a delivery, and which of those jobs wait for each other."""

from dataclasses import dataclass

import pytest

from autodev.app import Router
from autodev.app.core.delivery import Delivery
from autodev.app.framework.plugins import register
from autodev.app.framework.router import InOrder, OnlyIf


async def first(_ctx):
    pass


async def second(_ctx):
    pass


def plugin(event, *supplies):
    router = Router()
    router.on(event)(first)
    router.on(event)(second)
    router.supply(*supplies)
    return router


def labelled(label="bug", number=1):
    payload = {"repository": {"id": 7, "full_name": "acme/x"}, "issue": {"number": number}, "label": {"name": label}}
    return Delivery("guid", "github", "issues.labeled", b"", payload)


@pytest.mark.parametrize(
    ("event", "wanted"), [("issues.labeled", True), ("issues", True), ("issues.opened", False), ("issue", False)]
)
def test_an_event_is_wanted_by_its_name_or_a_shorter_one(event, wanted):
    assert bool(register({"any": plugin(event)}).jobs_for(labelled())) == wanted


@pytest.mark.parametrize(("supplies", "queues"), [((), 2), ((InOrder(),), 1)])
@pytest.mark.parametrize("name", ["autodev", "other"])
def test_handlers_share_an_issues_queue_if_the_plugin_says_so_whatever_its_name(name, supplies, queues):
    registry = register({name: plugin("issues", *supplies)})
    keys = set(registry.jobs_for(labelled()).values())
    assert len(keys) == queues
    assert not keys & set(registry.jobs_for(labelled(number=2)).values())


@pytest.mark.parametrize(("label", "handlers"), [("Goal", ["any:first", "any:second"]), ("bug", ["any:second"])])
def test_a_handler_for_one_label_gets_no_job_for_another(label, handlers):
    assert (
        list(
            register({"any": plugin("issues", OnlyIf(first, lambda event: event.label == "goal"))}).jobs_for(
                labelled(label)
            )
        )
        == handlers
    )


def test_supplies_are_found_by_type_in_the_order_of_inclusion():
    @dataclass(frozen=True)
    class Hook:
        name: str

    whole = plugin("issues", Hook("a"))
    whole.include(plugin("push", Hook("b"), InOrder()))
    registry = register({"one": whole, "two": plugin("push", Hook("c"))})
    assert registry.supplied(Hook) == [Hook("a"), Hook("b"), Hook("c")]
    assert registry.named(Hook)["b"] == Hook("b")
