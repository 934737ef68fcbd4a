"""The list of tasks, and searching it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from aiohttp import web

from autodev.app.core.spending import owner_account
from autodev.app.core.task import State, Task
from autodev.app.framework.endpoints import Refusal
from autodev.app.framework.page import TaskPage
from autodev.app.ops import rollup
from autodev.app.runtime.node import Node
from autodev.app.store import activity, ledger, reports, search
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


def wanted_by(query: str) -> set[str]:
    """The words to search for. `#12` is an issue or a pull request, and so is a number by itself."""
    query = f"#{query}" if query.isdecimal() else query
    numbers = {f"#{int(number)}" for number in re.findall(r"#(\d{1,18})\b", query)}
    return numbers | search.words_of(re.sub(r"#\d{1,18}\b", " ", query))


async def listing(ctx: PageContext) -> web.Response:
    node, query, repositories = ctx.node, ctx.query("q"), await ctx.repositories()
    read, scope = node.database.read, ctx.narrowed(repositories)
    if (states := FILTERS.get(ctx.query("state").lower())) is None:
        raise Refusal(400, f"`state` must be one of {', '.join(filter(None, FILTERS))}.")
    delivery = await read(reports.describe_delivery, scope, query) if query else None
    wanted = {rollup.delivery_word(query)} if delivery else wanted_by(query[:500])
    if len(wanted) > MOST_WORDS:
        raise Refusal(400, f"Search for at most {MOST_WORDS} words at a time.")
    if wanted:
        await rollup.bring_up_to_date(node)
        found = await read(search.matching, scope, wanted, states, ctx.before)
    else:
        found = search.Found([]) if query else await read(search.newest, scope, states, ctx.before)
    rows = await rows_of(node, found.tasks)
    return ctx.render("tasks.html", rows=rows, older=found.before, delivery=delivery, repositories=repositories)
