"""Deliveries and dead letters, and replaying them."""

import functools
import json
from collections.abc import Callable
from urllib.parse import quote

from aiohttp import web

from autodev.app.core.task import Json
from autodev.app.framework.endpoints import Refusal
from autodev.app.store import activity, reports
from autodev.app.web import operations
from autodev.app.web.dashboard.context import PageContext, missing

MOST_PAYLOAD_CHARACTERS = 200_000
REPLAYS = {"queue": "Replay", "retry": "Retry the task", "clear": "Clear"}


async def _page(ctx: PageContext, query: Callable[..., list[Json]], ordered_by: str) -> Json:
    repositories = await ctx.repositories()
    found = await ctx.node.database.read(query, ctx.narrowed(repositories), ctx.before)
    rows = found[: activity.PAGE]
    older = rows[-1][ordered_by] if len(found) > activity.PAGE else None
    return {"rows": rows, "older": older, "repositories": repositories}


async def listing(ctx: PageContext) -> web.Response:
    recent = functools.partial(activity.recent_deliveries, show=ctx.query("show"))
    return ctx.render("deliveries.html", **await _page(ctx, recent, "received_at"))


async def delivery(ctx: PageContext) -> web.Response:
    row = await ctx.node.database.read(reports.describe_delivery, ctx.viewer.scope, ctx.request.match_info["id"])
    if row is None:
        raise missing("delivery")
    # Redacted before it is escaped or cut, either of which would hide a secret from the redactor.
    payload = json.dumps(ctx.node.redact.within(row["payload"]), indent=2, ensure_ascii=False)
    return ctx.render("delivery.html", row=row, payload="" if row["expired"] else payload[:MOST_PAYLOAD_CHARACTERS])


async def dead_letters(ctx: PageContext) -> web.Response:
    page = await _page(ctx, activity.dead_letters, "due_at")
    labels = {row["id"]: REPLAYS[await operations.replay_of(ctx.node, row)] for row in page["rows"]}
    return ctx.render("dead_letters.html", labels=labels, **page)


async def replay(ctx: PageContext) -> web.Response:
    delivery_id, operation = ctx.request.match_info["id"], ctx.request.match_info["operation"]
    return await ctx.act(f"{operation}_delivery", delivery_id, back=f"/deliveries/{quote(delivery_id, safe='')}")


async def replay_dead_letter(ctx: PageContext) -> web.Response:
    try:
        return await ctx.act("replay_dead_letter", ctx.request.match_info["id"], back="/dead-letters")
    except Refusal as refusal:
        if refusal.status != 404:
            raise
        return ctx.redirect("/dead-letters", "That is no longer a dead letter. Nothing was changed.", "bad")
