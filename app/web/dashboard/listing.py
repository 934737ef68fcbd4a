"""The list of tasks, and searching it."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiohttp import web

from autodev.app.core.scope import Scope
from autodev.app.core.spending import owner_account
from autodev.app.core.task import State, Task
from autodev.app.framework.endpoints import Refusal
from autodev.app.framework.page import TaskPage
from autodev.app.ops import rollup
from autodev.app.runtime.node import Node
from autodev.app.store import activity, ledger, reports, search
from autodev.app.web.dashboard import queries
from autodev.app.web.dashboard.context import PageContext

MOST_WORDS = 12
GROUPS = {"needs-a-person": activity.FOR_A_PERSON, "under-way": activity.WORKING}
FILTERS: dict[str, Sequence[State]] = {"": (), **GROUPS, **{state.lower(): (state,) for state in State}}


@dataclass(frozen=True)
class Row:
    task: Task
    page: TaskPage
    usd: float


async def rows_of(node: Node, tasks: Sequence[Task]) -> list[Row]:
    spent = await node.database.read(ledger.totals, [owner_account(task.id) for task in tasks])
    return [Row(task, await rollup.page_of(node, task), spent[owner_account(task.id)]) for task in tasks]


async def _ids_meant(node: Node, scope: Scope, query: str) -> set[str]:
    """The words under which the index would have the query, were it an id or the start of one."""
    meant = {rollup.delivery_word(query)}
    if start := queries.id_start(query):
        for word in (str, rollup.delivery_word):
            completed = await node.database.read(search.words_beginning, scope, word(start))
            meant |= {each for each in completed if each.startswith(word(query.lower()))}
    return meant


async def listing(ctx: PageContext) -> web.Response:
    node, query, repositories = ctx.node, queries.plain(ctx.query("q")[:500]), await ctx.repositories()
    read, scope = node.database.read, ctx.narrowed(repositories)
    if (states := FILTERS.get(ctx.query("state").lower())) is None:
        raise Refusal(400, f"`state` must be one of {', '.join(filter(None, FILTERS))}.")
    deliveries = []
    if ctx.query("q"):
        deliveries = await read(reports.deliveries_named, scope, query, queries.id_start(query))
        if len(queries.wanted_by(query)) > MOST_WORDS and not deliveries:
            raise Refusal(400, f"Search for at most {MOST_WORDS} words at a time.")
        await rollup.bring_up_to_date(node)
        readings = [search.Reading(scope, {word}) for word in await _ids_meant(node, scope, query)]
        readings += [each for each in queries.readings(query, scope, repositories) if len(each.words) <= MOST_WORDS]
        found = await read(search.matching, readings, states, ctx.before)
    else:
        found = await read(search.newest, scope, states, ctx.before)
    rows = await rows_of(node, found.tasks)
    return ctx.render("tasks.html", rows=rows, older=found.before, deliveries=deliveries, repositories=repositories)
