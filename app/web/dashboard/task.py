"""One task: its summary, timeline, changes and transcripts."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from aiohttp import web

from autodev.app.core.states import State
from autodev.app.core.task import MOVED, Json, Task
from autodev.app.framework.page import Tone
from autodev.app.ops import rollup
from autodev.app.store import activity, reports
from autodev.app.web.dashboard import words
from autodev.app.web.dashboard.visit import Visit, missing

PNG = b"\x89PNG\r\n\x1a\n"
MOST_PATCH_BYTES = 2_000_000


@dataclass
class Conversation:
    name: str
    agent: str
    tone: Tone
    # Of the event that ended it.
    details: Json = field(default_factory=dict)
    summary: str = ""

    @property
    def run(self) -> str:
        return self.name.partition("/")[0]


def conversations_of(task: Task, record: activity.Record) -> list[Conversation]:
    """Those that have ended are known from events, which outlast the transcripts."""
    found = {
        name: Conversation(
            name, event.agent, words.ENDINGS.get(event.details.get("ending"), "idle"), event.details, event.summary
        )
        for event in record.events
        if event.agent and (name := event.details.get("conversation"))
    }
    for name in record.conversations:
        found.setdefault(name, Conversation(name, name.rpartition("/")[2].lstrip("0123456789-"), "stopped"))
    call = record.last_call
    if record.conversations and call and task.state in activity.WORKING and call.at > record.events[-1].at:
        found[record.conversations[-1]] = Conversation(record.conversations[-1], call.agent, "busy")
    return list(found.values())


def timeline_of(task: Task, record: activity.Record, now: float) -> list[Json]:
    """Each stay in a state, with the events in it."""
    stays: list[Json] = []
    for event in record.events:
        if not stays or (stays[-1]["run"], stays[-1]["state"]) != (event.run, event.state):
            stays.append({"run": event.run, "state": event.state, "at": event.at, "events": [], "seconds": None})
        if event.code != MOVED:
            stays[-1]["events"].append(event)
    for stay, following in pairwise([*stays, None]):
        assert stay
        stay["tone"] = words.STATES[stay["state"]][1]
        if following and following["run"] == stay["run"] and stay["tone"] in ("busy", "waiting"):
            after = "bad" if following["state"] == State.TESTS_FAILED else words.STATES[following["state"]][1]
            stay |= {"seconds": following["at"] - stay["at"], "tone": after if after in ("bad", "stopped") else "good"}
        elif not following and task.state.live:
            stay["seconds"] = now - stay["at"]
    return stays


async def _task(visit: Visit) -> Task:
    if task := await visit.service.database.read(reports.find_task, visit.viewer, visit.request.match_info["id"]):
        return task
    raise missing("task")


async def _frame(visit: Visit) -> dict[str, Any]:
    task = await _task(visit)
    page = await rollup.page_of(visit.service, task)
    record = await visit.service.database.read(activity.record_of, task.id)
    return {
        "task": task,
        "page": page,
        "detail": await page.detail(),
        "record": record,
        "conversations": conversations_of(task, record),
        "stays": timeline_of(task, record, visit.service.clock.now()),
    }


async def summary(visit: Visit) -> web.Response:
    return visit.render("task_summary.html", **await _frame(visit))


async def timeline(visit: Visit) -> web.Response:
    return visit.render("task_timeline.html", **await _frame(visit))


async def changes(visit: Visit) -> web.Response:
    frame = await _frame(visit)
    patches = frame["detail"].patches
    stored = await visit.service.database.read(
        activity.blobs_named, frame["task"].id, [patch.blob for patch in patches]
    )
    contents = [stored.get(patch.blob) or patch.text.encode(errors="replace") for patch in patches]
    texts = [content.decode(errors="replace") if len(content) <= MOST_PATCH_BYTES else None for content in contents]
    return visit.render("task_changes.html", patches=list(zip(patches, texts, strict=True)), **frame)


async def raw_patch(visit: Visit) -> web.Response:
    frame = await _frame(visit)
    for patch in frame["detail"].patches[int(visit.request.match_info["number"]) :][:1]:
        stored = await visit.service.storage(frame["task"].id).blob(patch.blob)
        return web.Response(
            body=stored or patch.text.encode(errors="replace"), content_type="text/plain", charset="utf-8"
        )
    raise missing("patch")


async def transcript(visit: Visit) -> web.Response:
    frame, name = await _frame(visit), visit.request.match_info["name"]
    shown = next((each for each in frame["conversations"] if each.name == name), None)
    if shown is None:
        raise missing("transcript")
    entries = await visit.service.storage(frame["task"].id).transcript(name)
    blocks = frame["detail"].read(visit.service.redact.within(entries))
    return visit.render("task_transcript.html", shown=shown, blocks=blocks, **frame)


async def picture(visit: Visit) -> web.Response:
    content = await visit.service.storage((await _task(visit)).id).blob(visit.request.match_info["name"])
    if not (content and content.startswith(PNG)):
        raise missing("picture")
    return web.Response(body=content, content_type="image/png")


async def act(visit: Visit) -> web.Response:
    task = await _task(visit)
    return await visit.act(f"{visit.request.match_info['operation']}_task", task.id, back=f"/tasks/{task.id}")
