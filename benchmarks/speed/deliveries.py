"""Signed `issues.labeled` deliveries of 12 KB, with a label that starts no task."""

import json
import sqlite3
from contextlib import closing

from autodev.app.testing.github.webhooks import Event
from support.world import create_repository

from .rig import Rig

BYTES = 12 * 1024
REPOSITORIES, ISSUES = 10, 20
BACKLOG = "jobs WHERE status = 'waiting' AND lane = 'short' AND kind = 'handle'"


def prepare(rig: Rig) -> list[tuple[dict[str, str], bytes]]:
    """Headers and body for each of 200 issues that the stand-in really has. The sender adds the delivery's id."""
    webhooks = rig.github.webhooks
    webhooks.hold()
    for number in range(REPOSITORIES):
        repo = create_repository(rig.github, f"busy-{number}", ci=False)
        for _ in range(ISSUES):
            repo.open_issue("The export is slow", "").label("bug")
    events = [_padded(event) for event in webhooks.named("issues.labeled")]
    webhooks.held.clear()
    webhooks.resume()
    return [(_without_id(webhooks.headers(event)), event.body) for event in events]


def _padded(event: Event) -> Event:
    """GitHub's payloads are large from their many links, which cost more to parse than one long text."""
    payload = event.payload
    while len(body := json.dumps(payload).encode()) < BYTES:
        holder = min(payload["issue"], payload["repository"], payload["sender"], key=len)
        holder[f"link_{len(holder)}_url"] = f"{payload['repository']['html_url']}/{len(holder)}"
    return Event(event.guid, event.type, event.action, body)


def _without_id(headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name != "X-GitHub-Delivery"}


def count(rig: Rig, query: str) -> int:
    with closing(sqlite3.connect(f"file:{rig.folder}/data/autodev.db?mode=ro", uri=True)) as db:
        return db.execute(f"SELECT count(*) FROM {query}").fetchone()[0]


def backlog(rig: Rig) -> int:
    return count(rig, BACKLOG)
