"""The list of repositories, and the page of one."""

from collections import Counter
from collections.abc import Sequence

from aiohttp import web

from autodev.app.core.scope import Scope
from autodev.app.framework.endpoints import Endpoint, Refusal
from autodev.app.framework.page import Budgets
from autodev.app.framework.readings import FRESH_SECONDS, LIVE_SECONDS
from autodev.app.framework.repositories import RepositoryPanels, find_repository, listed_for
from autodev.app.framework.service import Service
from autodev.app.ops import rollup
from autodev.app.store import activity, figures, search, spending
from autodev.app.web.dashboard.context import PageContext, missing
from autodev.app.web.dashboard.listing import rows_of

DAYS = 30
RECENT_TASKS = 3


def _max_age(ctx: PageContext) -> float:
    return LIVE_SECONDS if "X-Live" in ctx.request.headers else FRESH_SECONDS


def _name(ctx: PageContext) -> str:
    return "{owner}/{name}".format_map(ctx.request.match_info)


async def _figures(ctx: PageContext, ids: Sequence[int]) -> dict[int, Counter[str]]:
    """Each repository's totals, as the page of spending has them."""
    await rollup.bring_up_to_date(ctx.node)
    since = figures.day_of(ctx.node.clock.now()) - (DAYS - 1) * figures.DAY
    found = {number: Counter[str]() for number in ids}
    for (_, scope), counts in (await ctx.node.database.read(spending.read, Scope(ids), since, "scope")).items():
        found[int(scope)].update(counts)
    return found


async def listing(ctx: PageContext) -> web.Response:
    reading = await listed_for(Service(ctx.node), ctx.viewer, _max_age(ctx))
    found = [each for each in reading.value or () if ctx.query("name").lower() in each.name.lower()]
    start = max(int(ctx.before or 0), 0)
    shown, following = found[start : start + activity.PAGE], start + activity.PAGE
    return ctx.render(
        "repositories.html",
        reading=reading,
        shown=shown,
        following=following if following < len(found) else None,
        figures=await _figures(ctx, [each.id for each in shown]),
        days=DAYS,
    )


async def repository(ctx: PageContext) -> web.Response:
    node, service = ctx.node, Service(ctx.node)
    found = await find_repository(service, ctx.viewer, _name(ctx))
    parts = [await source.read(service, found, _max_age(ctx)) for source in service.supplied(RepositoryPanels)]
    recent = await node.database.read(search.newest, Scope([found.id]), (), None, RECENT_TASKS)
    caps = [await source.read(service, [(found.id, found.name)], False) for source in service.supplied(Budgets)]
    return ctx.render(
        "repository.html",
        repository=found,
        panels=[panel for part in parts for panel in part.panels],
        readings=[part.reading for part in parts if part.reading],
        rows=await rows_of(node, recent.tasks),
        budgets=[budget for each in caps for budget in each],
        total=(await _figures(ctx, [found.id]))[found.id],
        days=DAYS,
    )


async def act(ctx: PageContext) -> web.Response:
    """Carry out a panel's form, and lead to its task if it starts one."""
    path, back = f"/api/repositories/{{id}}/{ctx.request.match_info['path']}", f"/repositories/{_name(ctx)}"
    posts = {each.path: each.name for each in ctx.node.plugins.supplied(Endpoint) if each.method == "POST"}
    if path not in posts:
        raise missing("page")
    try:
        answer = await ctx.call(posts[path], id=_name(ctx))
    except Refusal as refusal:
        if refusal.status != 409:
            raise
        return ctx.redirect(back, str(refusal), "bad")  # The page shows what has happened meanwhile.
    return ctx.redirect(f"/tasks/{answer['task_id']}" if answer["task_id"] else back, answer["message"])
