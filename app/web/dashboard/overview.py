"""The first page: what needs a person, what is going on, and how it has been going."""

from aiohttp import web

from autodev.app.core.states import State
from autodev.app.framework.page import Budgets
from autodev.app.framework.service import Service
from autodev.app.ops import alerts, rollup
from autodev.app.store import activity, figures, search, switch
from autodev.app.web.dashboard import charts
from autodev.app.web.dashboard.listing import rows_of
from autodev.app.web.dashboard.visit import Visit

SHOWN = 6


async def overview(visit: Visit) -> web.Response:
    service, repositories = visit.service, await visit.repositories()
    read, now, scope = service.database.read, service.clock.now(), visit.narrowed(repositories)
    await rollup.bring_up_to_date(service)
    today = figures.day_of(now)
    days = await read(figures.by_day, scope, today - (charts.DAYS - 1) * figures.DAY)
    total = charts.total_of(days)
    # A question holds up work, so it comes before a pull request that is finished.
    waiting = [
        task
        for state in activity.FOR_A_PERSON
        for task in (await read(search.newest, scope, [state], None, SHOWN)).tasks
    ]
    agents = {agent.task.id: agent for agent in await read(activity.agents_at_work, scope)}
    working = [agent.task for agent in agents.values()]
    working += [
        task
        for task in (await read(search.newest, scope, activity.WORKING, None, SHOWN)).tasks
        if task.id not in agents
    ]
    failed = (await read(search.newest, scope, [State.FAILED], None, SHOWN // 2)).tasks
    whole = scope.repositories is None
    covered = [pair for pair in repositories.items() if whole or pair[0] in (scope.repositories or ())]
    budgets = [
        each
        for source in service.plugins.supplied(Budgets)
        for each in await source.read(Service(service), covered, whole)
    ]
    held = await read(switch.paused)
    return visit.render(
        "overview.html",
        repositories=repositories,
        alerts=[reading for reading in await alerts.readings(service, scope) if reading.firing],
        held=[name for number, name in held.items() if number == switch.EVERYTHING or visit.viewer.may_see(number)],
        waiting=await rows_of(service, waiting[:SHOWN]),
        working=await rows_of(service, working[: max(SHOWN, len(agents))]),
        failed=await rows_of(service, [task for task in failed if task.changed_at > now - figures.DAY]),
        agents=agents,
        waiting_count=await read(activity.count_tasks, scope, activity.FOR_A_PERSON),
        working_count=await read(activity.count_tasks, scope, activity.WORKING),
        many=activity.MANY,
        queue=await read(activity.queue, scope, now),
        budgets=budgets[:SHOWN],
        days=charts.DAYS,
        charts=charts.charts_of(days, total, today),
        spreads=charts.spreads_of(total),
    )
