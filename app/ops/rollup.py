"""Rolls events up into the daily figures, the totals and the search index, so that no page has to read them all."""

from autodev.app.core.logs import logger
from autodev.app.core.metrics import Measures
from autodev.app.core.task import MOVED, Task
from autodev.app.framework.page import TaskPage
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Kind
from autodev.app.ops.counting import count_events
from autodev.app.runtime.node import Node
from autodev.app.store import figures, search, totals
from autodev.app.store.figures import Tally, TaskEvents
from autodev.app.store.scopes import filed_under

log = logger(__name__)

MOST_WORDS_CHARACTERS = 2000


async def page_of(node: Node, task: Task) -> TaskPage:
    """What a task shows on the dashboard. A plain page if its plugin is gone or fails, so that no list breaks."""
    try:
        return await node.plugins.named(Kind)[task.kind].describe(Service(node), task)
    except Exception as error:
        log.warning("cannot describe a task", task_id=task.id, cause=repr(error))
        return TaskPage(f"{task.kind} {task.id}")


def words_of(history: TaskEvents, page: TaskPage) -> set[str]:
    task, repository = history.task, history.task.subject.repository
    texts = [page.title, task.id, task.kind, task.authorised_by, repository.name if repository else ""]
    texts += [event.summary for event in history.events if not event.counted and event.code != MOVED]
    numbers = {link.name.rpartition(":")[2] for link in history.links if link.name.startswith("number:")}
    found = search.words_of(" ".join(text[:MOST_WORDS_CHARACTERS] for text in texts))
    return (
        found
        | {f"#{number}" for number in numbers}
        | ({delivery_word(task.delivery_id)} if task.delivery_id else set())
    )


def delivery_word(delivery_id: str) -> str:
    return f"delivery:{delivery_id[:200]}"


async def _roll_up_batch(node: Node) -> bool:
    """Count and index one batch of deliveries and events. False if there was none."""
    database = node.database
    if deliveries_due := await database.read(figures.deliveries_due):
        await database.write(figures.count_deliveries)
    histories = await database.read(figures.uncounted)
    tally = Tally()
    entries = []
    for history in histories:
        task, page = history.task, await page_of(node, history.task)
        scopes = filed_under(task.subject.repository.id if task.subject.repository else None, task.authorised_by)
        count_events(tally, scopes, history, page, node.plugins.supplied(Measures))
        entries.append((task.id, history.created_at, scopes, words_of(history, page)))
    if ids := [event.id for history in histories for event in history.events if not event.counted]:
        await database.write(figures.store, ids, tally, entries)
    return deliveries_due or bool(ids)


async def roll_up_figures(node: Node) -> None:
    while await _roll_up_batch(node):
        pass
    if await node.database.read(totals.uncounted_calls, now := node.clock.now()):
        await node.database.write(totals.count_calls, now)


async def bring_up_to_date(node: Node) -> None:
    """Roll up one batch for a page, which must still show when nothing can be written, as on a full disk."""
    try:
        await _roll_up_batch(node)
    except Exception:
        log.exception("cannot roll up the figures")
