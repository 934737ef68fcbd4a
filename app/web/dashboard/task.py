"""One task: its summary, timeline, changes and transcripts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from aiohttp import web

from autodev.app.core.task import MOVED, REPLIED, Json, State, Task
from autodev.app.framework.page import Patch, Tone
from autodev.app.ops import rollup
from autodev.app.store import activity, reports
from autodev.app.web.dashboard import formatting
from autodev.app.web.dashboard.context import PageContext, missing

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


def conversations_of(task: Task, record: activity.TaskLog) -> list[Conversation]:
    """The task's agent runs. Those that have ended are known from events, which outlast the transcripts."""
    found = {
        name: Conversation(
            name, event.agent, formatting.ENDINGS.get(event.details.get("ending"), "idle"), event.details, event.summary
        )
        for event in record.events
        if event.agent and (name := event.details.get("conversation"))
    }
    for name in record.conversations:
        found.setdefault(name, Conversation(name, name.rpartition("/")[2].lstrip("0123456789-"), "stopped"))
    call, last = record.last_call, max((each.at for each in record.events if each.code != REPLIED), default=0)
    if record.conversations and call and task.state in activity.WORKING and call.at > last:
        found[record.conversations[-1]] = Conversation(record.conversations[-1], call.agent, "busy")
    return list(found.values())


def timeline_of(task: Task, record: activity.TaskLog, now: float) -> list[Json]:
    """Each stay in a state, with the events in it."""
    stays: list[Json] = []
    for event in record.events:
        if not stays or (stays[-1]["run"], stays[-1]["state"]) != (event.run, event.state):
            stays.append({"run": event.run, "state": event.state, "at": event.at, "events": [], "seconds": None})
        if event.code != MOVED:
            stays[-1]["events"].append(event)
    for stay, following in zip(stays, [*stays[1:], None], strict=False):
        stay["tone"] = formatting.STATES[stay["state"]][1]
        if following and following["run"] == stay["run"] and stay["tone"] in ("busy", "waiting"):
            after = "bad" if following["state"] == State.TESTS_FAILED else formatting.STATES[following["state"]][1]
            stay |= {"seconds": following["at"] - stay["at"], "tone": after if after in ("bad", "stopped") else "good"}
        elif not following and task.state.live:
            stay["seconds"] = now - stay["at"]
    return stays


async def _task(ctx: PageContext) -> Task:
    if task := await ctx.node.database.read(reports.find_task, ctx.viewer, ctx.request.match_info["id"]):
        return task
    raise missing("task")


async def _frame(ctx: PageContext) -> dict[str, Any]:
    task = await _task(ctx)
    page = await rollup.page_of(ctx.node, task)
    record = await ctx.node.database.read(activity.log_of, task.id)
    frame: dict[str, Any] = {
        "task": task,
        "page": page,
        "detail": await page.detail(),
        "record": record,
        "conversations": conversations_of(task, record),
        "stays": timeline_of(task, record, ctx.node.clock.now()),
    }
    return frame | _at_rest(frame) if ctx.is_held(task) else frame


def _at_rest(frame: dict[str, Any]) -> dict[str, Any]:
    """The parts of a paused task's page that would otherwise spin."""

    def still(parts: Sequence[Any]) -> list[Any]:
        return [replace(part, tone="waiting") if part.tone == "busy" else part for part in parts]

    return {
        "detail": replace(frame["detail"], stages=still(frame["detail"].stages)),
        "conversations": still(frame["conversations"]),
        "stays": [stay | {"tone": "waiting"} if stay["tone"] == "busy" else stay for stay in frame["stays"]],
    }


async def summary(ctx: PageContext) -> web.Response:
    frame = await _frame(ctx)
    # From its account, which also has the calls of tasks that work for it.
    return ctx.render("task_summary.html", spent=await ctx.node.storage(frame["task"].id).spent(), **frame)


async def timeline(ctx: PageContext) -> web.Response:
    return ctx.render("task_timeline.html", **await _frame(ctx))


async def _content(ctx: PageContext, task: Task, patch: Patch) -> bytes:
    return await ctx.node.storage(task.id).blob(patch.blob) or patch.text.encode(errors="replace")


async def changes(ctx: PageContext) -> web.Response:
    frame = await _frame(ctx)
    contents = [(patch, await _content(ctx, frame["task"], patch)) for patch in frame["detail"].patches]
    texts = [(patch, raw.decode(errors="replace") if len(raw) <= MOST_PATCH_BYTES else None) for patch, raw in contents]
    return ctx.render("task_changes.html", patches=texts, **frame)


async def raw_patch(ctx: PageContext) -> web.Response:
    frame = await _frame(ctx)
    for patch in frame["detail"].patches[int(ctx.request.match_info["number"]) :][:1]:
        return web.Response(body=await _content(ctx, frame["task"], patch), content_type="text/plain", charset="utf-8")
    raise missing("patch")


async def transcript(ctx: PageContext) -> web.Response:
    frame, name = await _frame(ctx), ctx.request.match_info["name"]
    shown = next((each for each in frame["conversations"] if each.name == name), None)
    if shown is None:
        raise missing("transcript")
    entries = await ctx.node.storage(frame["task"].id).transcript(name)
    blocks = frame["detail"].read(ctx.node.redact.within(entries))
    return ctx.render("task_transcript.html", shown=shown, blocks=blocks, **frame)


async def picture(ctx: PageContext) -> web.Response:
    content = await ctx.node.storage((await _task(ctx)).id).blob(ctx.request.match_info["name"])
    if not (content and content.startswith(PNG)):
        raise missing("picture")
    return web.Response(body=content, content_type="image/png")


async def act(ctx: PageContext) -> web.Response:
    task = await _task(ctx)
    return await ctx.act(f"{ctx.request.match_info['operation']}_task", task.id, back=f"/tasks/{task.id}")
