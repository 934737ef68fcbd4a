"""Deliveries and dead letters, and replaying them."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from aiohttp import web

from autodev.app.core.logs import Redactor
from autodev.app.store import activity
from autodev.app.web.dashboard import words
from autodev.app.web.dashboard.visit import Visit, missing

MOST_PAYLOAD_CHARACTERS = 200_000


def status_of(jobs: Sequence[Any]) -> str:
    return next((status for status in words.JOBS if any(job.status == status for job in jobs)), "done")


async def listing(visit: Visit) -> web.Response:
    repositories = await visit.repositories()
    found = await visit.service.database.read(activity.recent_deliveries, visit.narrowed(repositories), visit.before)
    rows = [(row, status_of(jobs)) for row, jobs in found[: activity.PAGE]]
    older = rows[-1][0].received_at if len(found) > activity.PAGE else None
    return visit.render("deliveries.html", rows=rows, older=older, repositories=repositories)


async def delivery(visit: Visit) -> web.Response:
    found = await visit.service.database.read(activity.delivery, visit.scope, visit.request.match_info["id"])
    if found is None:
        raise missing("delivery")
    row, jobs = found
    payload = _readable(row.body, visit.service.redact)[:MOST_PAYLOAD_CHARACTERS]
    return visit.render("delivery.html", row=row, jobs=jobs, standing=status_of(jobs), payload=payload)


def _readable(body: bytes, redact: Redactor) -> str:
    """Redacted before it is escaped or cut, either of which would hide a secret from the redactor."""
    try:
        return json.dumps(redact.within(json.loads(body)), indent=2, ensure_ascii=False)
    except ValueError:
        return redact(body.decode(errors="replace"))


async def dead_letters(visit: Visit) -> web.Response:
    repositories = await visit.repositories()
    found = await visit.service.database.read(activity.dead_letters, visit.narrowed(repositories), visit.before)
    rows = found[: activity.PAGE]
    older = rows[-1].due_at if len(found) > activity.PAGE else None
    return visit.render("dead_letters.html", rows=rows, older=older, repositories=repositories)


async def replay(visit: Visit) -> web.Response:
    delivery_id = visit.request.match_info["id"]
    return await visit.act("replay_delivery", delivery_id, back=f"/deliveries/{quote(delivery_id, safe='')}")


async def replay_dead_letter(visit: Visit) -> web.Response:
    return await visit.act("replay_dead_letter", visit.request.match_info["id"], back="/dead-letters")
