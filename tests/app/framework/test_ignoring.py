"""A handler can say that it ignores its event, and why."""

from types import SimpleNamespace

import pytest

from autodev.app import Ignored, Router
from autodev.app.framework.ignoring import LONGEST_REASON, each_in_turn, on_one_line
from autodev.app.store import deliveries
from support.api import Api


def job(name="a", status="done", ignored=None, error=None, due_at=0):
    return SimpleNamespace(name=name, status=status, ignored=ignored, error=error, due_at=due_at)


@pytest.mark.parametrize(
    ("status", "handlers", "reason", "retry_at"),
    [
        ("done", [job(), job("b", ignored="No.")], None, None),
        ("ignored", [job(ignored="")], deliveries.NOTHING_TO_DO, None),
        ("ignored", [job(ignored=""), job("b", ignored="No."), job("c", ignored="No.")], "No.", None),
        ("ignored", [job(ignored="Before."), job("b", ignored="And."), job(ignored="After.")], "After. And.", None),
        ("waiting", [job(status="waiting")], None, None),
        ("waiting", [job(status="waiting", error="502", due_at=9), job("b", "waiting", due_at=1)], "502", 9),
        ("dead", [job(status="waiting", error="502", due_at=9), job("b", "dead", error="Gone")], "Gone", None),
    ],
)
def test_a_delivery_is_explained_by_its_handlers(status, handlers, reason, retry_at):
    assert deliveries.explained(status, handlers) == {"reason": reason, "retry_at": retry_at}


def test_a_reason_is_one_line_of_bounded_length():
    assert on_one_line("Wrong:\n\n```text\nline 1\n```\n\nSee `x`.") == "Wrong: line 1. See `x`."
    assert len(on_one_line("x" * 10_000)) == LONGEST_REASON


async def test_an_event_with_several_parts_is_ignored_only_if_all_are():
    ran = []

    async def part(reason):
        ran.append(reason)
        if reason is not None:
            raise Ignored(reason)

    await each_in_turn(map(part, ["No.", None, "No."]))
    assert ran == ["No.", None, "No."]
    with pytest.raises(Ignored, match=r"^No\. Never\.$"):
        await each_in_turn(map(part, ["No.", "", "Never.", "No."]))


@pytest.mark.usefixtures("migrated")
async def test_a_plugins_reason_is_stored_without_secrets_and_internal_events_are_listed_on_request(harness):
    router = harness.routers["mine"] = Router()

    @router.on("issues.opened", "autodev.alert")
    async def choosy(ctx):
        raise Ignored(f"Not for {ctx.payload['issue']['title']}\0." if "issue" in ctx.payload else "")

    @router.on("issues.opened")
    async def other(ctx):
        if ctx.number == 1:
            raise Ignored

    await harness.start()
    repo, api = harness.github.create_repository(), Api(harness)
    repo.open_issue(f"ghp_{'x' * 36}")
    repo.open_issue("Hello")
    await harness.service.announce("alert", "1", {})
    await harness.settle()

    listed = {each["number"]: (each["status"], each["reason"]) for each in await api.get("/api/deliveries")}
    assert listed == {1: ("ignored", "Not for [redacted]\ufffd."), 2: ("done", None)}
    for query in ("internal=true", "event=autodev", "status=ignored"):
        assert "autodev.alert" in [each["event"] for each in await api.get(f"/api/deliveries?{query}")]
