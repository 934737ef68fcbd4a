"""Storing deliveries once and whole, and ignoring a backlog of them in batches."""

import asyncio
import json

import pytest

from autodev.app.core.delivery import Delivery
from autodev.app.store import bulk, deliveries, jobs, schema
from autodev.app.store.opening import open_database

pytestmark = pytest.mark.usefixtures("migrated")


def labelled(name, label="bug", repository=1, event="issues.labeled"):
    payload = {"label": {"name": label}, "repository": {"id": repository, "full_name": "acme/shop"}, "note": "żółć\0"}
    return Delivery(name, "github", event, json.dumps(payload, ensure_ascii=False).encode(), payload)


def arrival(event, handler="bot:start", at=1):
    return deliveries.arrival(event, {handler: event.id}, at)


async def test_many_are_stored_whole_and_a_repeat_gets_no_second_job(database):
    events = [labelled(str(number)) for number in range(2 * bulk.ROWS_AT_ONCE + 1)]
    assert await database.write(deliveries.add, [arrival(events[7])]) == [True]
    stored = await database.write(deliveries.add, [arrival(event) for event in (*events, events[0])])
    assert [number for number, is_new in enumerate(stored) if not is_new] == [7, len(events)]
    assert [await database.read(deliveries.get, event.id) for event in events] == events
    assert len(await database.read(jobs.describe)) == len(events)


async def test_two_nodes_that_get_the_same_deliveries_store_each_once(database, location):
    arrivals = [arrival(labelled(str(number))) for number in range(40)]
    async with open_database(location, attach=True) as other:
        ours, theirs = await asyncio.gather(
            database.write(deliveries.add, arrivals), other.write(deliveries.add, arrivals[::-1])
        )
    assert ours == [not is_new for is_new in reversed(theirs)]
    assert len(await database.read(jobs.describe)) == len(arrivals)


async def test_a_body_that_the_first_release_stored_is_read(database):
    event = labelled("old")
    await database.write(bulk.insert, schema.deliveries, [arrival(event).row | {"body": event.body}])
    assert await database.read(deliveries.get, "old") == event


async def test_only_what_is_alike_and_came_in_time_is_ignored_with_a_delivery(database):
    first = labelled("first")
    others = [
        arrival(labelled("another label", "auto-dev")),
        arrival(labelled("another repository", repository=2)),
        arrival(labelled("another event", event="issues.unlabeled")),
        arrival(labelled("another handler"), "plugin:count"),
        arrival(labelled("too late"), at=5),
        arrival(labelled("half done")),
    ]
    await database.write(deliveries.add, [arrival(first), arrival(labelled("alike", "BUG"), at=4), *others])
    await database.write(jobs.postpone, await database.read(jobs.due_for, "half done", 9), 2, 1, "502")

    job = await database.read(jobs.due_for, "first", 9)
    await database.write(deliveries.ignore_alike, job, first.topic, "Another label.", 5)

    ignored = await database.read(deliveries.select, deliveries.having("ignored"), limit=9)
    assert {each["id"]: each["reason"] for each in ignored} == {"first": "Another label.", "alike": "Another label."}
    assert len(await database.read(deliveries.select, deliveries.having("waiting"), limit=9)) == len(others)
