"""The list of tasks, and searching it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from aiohttp import web

from autodev.app.core.spending import owner_account
from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.app.framework.page import TaskPage
from autodev.app.ops import rollup
from autodev.app.runtime.node import Node
from autodev.app.store import activity, ledger, search
from autodev.app.web.dashboard.visit import Problem, Visit

MOST_WORDS = 12
GROUPS = {"needs-a-person": activity.FOR_A_PERSON, "under-way": activity.WORKING}
FILTERS: dict[str, Sequence[State]] = {"": (), **GROUPS, **{state.lower(): (state,) for state in State}}


@dataclass(frozen=True)
class Row:
    task: Task
    page: TaskPage
    usd: float


async def rows_of(service: Node, tasks: Sequence[Task]) -> list[Row]:
    spent = await service.database.read(ledger.totals, [owner_account(task.id) for task in tasks])
    return [Row(task, await rollup.page_of(service, task), spent[owner_account(task.id)]) for task in tasks]


def wanted_by(query: str) -> set[str]:
    """`#12` is an issue or a pull request, and so is a number by itself."""
    query = f"#{query}" if query.isdecimal() else query
    return {f"#{int(number)}" for number in re.findall(r"#(\d{1,18})\b", query)} | search.words_of(
        re.sub(r"#\d{1,18}\b", " ", query)
    )


async def listing(visit: Visit) -> web.Response:
    service, query, repositories = visit.service, visit.asked("q"), await visit.repositories()
    read, scope = service.database.read, visit.narrowed(repositories)
    if (states := FILTERS.get(visit.asked("state").lower())) is None:
        raise Problem(400, f"`state` must be one of {', '.join(filter(None, FILTERS))}.")
    delivery = await read(activity.delivery, scope, query) if query else None
    wanted = {rollup.delivery_word(query)} if delivery else wanted_by(query[:500])
    if len(wanted) > MOST_WORDS:
        raise Problem(400, f"Search for at most {MOST_WORDS} words at a time.")
    if wanted:
        await rollup.bring_up_to_date(service)
        found = await read(search.matching, scope, wanted, states, visit.before)
    else:
        found = search.Found([]) if query else await read(search.newest, scope, states, visit.before)
    return visit.render(
        "tasks.html",
        rows=await rows_of(service, found.tasks),
        older=found.before,
        delivery=delivery[0] if delivery else None,
        repositories=repositories,
    )
