"""Deliveries and dead letters, and replaying them."""

import json
from collections.abc import Callable
from urllib.parse import quote

from aiohttp import web

from autodev.app.core.task import Json
from autodev.app.store import activity, reports
from autodev.app.web.dashboard.context import PageContext, missing

MOST_PAYLOAD_CHARACTERS = 200_000


async def _page(ctx: PageContext, template: str, query: Callable[..., list[Json]], ordered_by: str) -> web.Response:
    repositories = await ctx.repositories()
    found = await ctx.node.database.read(query, ctx.narrowed(repositories), ctx.before)
    rows = found[: activity.PAGE]
    older = rows[-1][ordered_by] if len(found) > activity.PAGE else None
    return ctx.render(template, rows=rows, older=older, repositories=repositories)


async def listing(ctx: PageContext) -> web.Response:
    return await _page(ctx, "deliveries.html", activity.recent_deliveries, "received_at")


async def delivery(ctx: PageContext) -> web.Response:
    row = await ctx.node.database.read(reports.describe_delivery, ctx.viewer.scope, ctx.request.match_info["id"])
    if row is None:
        raise missing("delivery")
    # Redacted before it is escaped or cut, either of which would hide a secret from the redactor.
    payload = json.dumps(ctx.node.redact.within(row["payload"]), indent=2, ensure_ascii=False)
    return ctx.render("delivery.html", row=row, payload="" if row["expired"] else payload[:MOST_PAYLOAD_CHARACTERS])


async def dead_letters(ctx: PageContext) -> web.Response:
    return await _page(ctx, "dead_letters.html", activity.dead_letters, "due_at")


async def replay(ctx: PageContext) -> web.Response:
    delivery_id = ctx.request.match_info["id"]
    return await ctx.act("replay_delivery", delivery_id, back=f"/deliveries/{quote(delivery_id, safe='')}")


async def replay_dead_letter(ctx: PageContext) -> web.Response:
    return await ctx.act("replay_dead_letter", ctx.request.match_info["id"], back="/dead-letters")
