"""Has a handler run again when a read contradicts its event: GitHub's API can be a moment behind its webhooks."""

from collections.abc import Callable
from contextlib import nullcontext

from cachetools import LRUCache

from autodev.app import Context
from autodev.app.core.errors import Ignored, RetryLater
from autodev.app.framework.service import Service
from autodev.app.github.models import Issue
from autodev.handlers.views import ignored

WAITS = (5, 30, 120)


def delays(_: Service) -> nullcontext[LRUCache[tuple[str, str], int]]:
    """How often each event was put off. Forgetting it costs only a few more reads."""
    return nullcontext(LRUCache(100_000))


def wait_for_github(ctx: Context, purpose: str) -> None:
    """Raise `RetryLater` for this event, up to three times. After that, return: what GitHub shows is believed."""
    known, key = ctx.service.resource(delays), (ctx.delivery_id, purpose)
    if (made := known.get(key, 0)) < len(WAITS):
        known[key] = made + 1
        raise RetryLater(WAITS[made], "GitHub does not show what its event said, and may be lagging.")


def issue_in_event(ctx: Context) -> Issue | None:
    """The issue as its event has it, or None if the event says that it is gone."""
    gone = ctx.payload.get("action") in ("deleted", "transferred")
    return None if gone else Issue.model_validate(ctx.payload["issue"])


async def require_current(ctx: Context, holds: Callable[[Issue], bool], purpose: str) -> None:
    """Raise `Ignored` unless what the event said of its issue holds now."""
    then, now = Issue.model_validate(ctx.payload["issue"]), await ctx.repo.issues.get(ctx.number)
    if now and holds(now):
        return
    if holds(then) and not (now and now.updated_at > then.updated_at):
        wait_for_github(ctx, purpose)
    raise Ignored(ignored.OUTDATED)
