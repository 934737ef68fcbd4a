"""The first page: what needs a person, what is going on, and how it has been going."""

from collections.abc import Sequence

from aiohttp import web

from autodev.app.core.task import State, Task
from autodev.app.framework.page import Budgets
from autodev.app.framework.service import Service
from autodev.app.ops import alerts, rollup
from autodev.app.store import activity, figures, search
from autodev.app.web import setup_steps
from autodev.app.web.dashboard import charts
from autodev.app.web.dashboard.context import PageContext
from autodev.app.web.dashboard.listing import rows_of

SHOWN = 6


async def overview(ctx: PageContext) -> web.Response:
    node, repositories = ctx.node, await ctx.repositories()
    read, now, scope = node.database.read, node.clock.now(), ctx.narrowed(repositories)
    await rollup.bring_up_to_date(node)
    today = figures.day_of(now)
    days = await read(figures.by_day, scope, today - (charts.DAYS - 1) * figures.DAY)
    total = charts.total_of(days)

    async def newest(states: Sequence[State], most: int = SHOWN) -> list[Task]:
        return (await read(search.newest, scope, states, None, most)).tasks

    # A question holds up work, so it comes before a pull request that is finished.
    waiting = [task for state in activity.FOR_A_PERSON for task in await newest([state])]
    agents = {agent.task.id: agent for agent in await read(activity.agents_at_work, scope)}
    working = [agent.task for agent in agents.values()]
    working += [task for task in await newest(activity.WORKING) if task.id not in agents]
    failed, failed_count = await read(activity.failed_since, scope, now - figures.DAY, SHOWN)
    whole = scope.repositories is None
    covered = [pair for pair in repositories.items() if whole or pair[0] in (scope.repositories or ())]
    budgets = [
        each for source in node.plugins.supplied(Budgets) for each in await source.read(Service(node), covered, whole)
    ]
    # The overall caps hold every call, and each repository's cap holds only its own.
    reserved = [budget.reserved_usd for budget in budgets]
    return ctx.render(
        "overview.html",
        repositories=repositories,
        setup=await setup_steps.steps_for(Service(node), ctx.viewer),
        alerts=[reading for reading in await alerts.readings(node, scope) if reading.firing],
        waiting=await rows_of(node, waiting[:SHOWN]),
        working=await rows_of(node, working[: max(SHOWN, len(agents))]),
        failed=await rows_of(node, failed),
        failed_count=failed_count,
        agents=agents,
        waiting_count=await read(activity.count_tasks, scope, activity.FOR_A_PERSON),
        working_count=await read(activity.count_tasks, scope, activity.WORKING),
        many=activity.MANY,
        queue=await read(activity.queue, scope, now),
        budgets=budgets[:SHOWN],
        more_budgets=len(budgets) - SHOWN,
        reserved=max(reserved, default=0) if whole else sum(reserved),
        whole=whole,
        spent_today=days.get(today, {}).get("spent", 0),
        spent=total["spent"],
        days=charts.DAYS,
        charts=charts.charts_of(days, total, today),
        spreads=charts.spreads_of(total),
    )


async def check_setup(ctx: PageContext) -> web.Response:
    steps = await ctx.call("check_setup")
    for state, said in (("fails", "Still to do"), ("unchecked", "Left out")):
        if titles := [step["title"] for step in steps if step["state"] == state]:
            return ctx.redirect("/", f"Checked just now. {said}: {', '.join(titles)}.", "bad")
    return ctx.redirect("/", "Checked just now: nothing is left to set up.")
