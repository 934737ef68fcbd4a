"""Notifications, to each channel that the operator has given the repository."""

from collections.abc import Awaitable, Callable

from autodev.app.context import Context
from autodev.app.github import text
from autodev.app.routing import Router
from autodev.app.service import Service
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Task
from autodev.handlers.chat import words
from autodev.handlers.chat.conversation import SUBJECT
from autodev.handlers.chat.notes import Note, bold, fill, from_markdown, line, link, note
from autodev.handlers.chat.sending import post, remembered, to_each
from autodev.handlers.chat.settings import EVERYTHING, ChatSettings, Topic
from autodev.handlers.publish import comment_id
from autodev.handlers.starting import is_aside
from autodev.handlers.views import governance
from autodev.handlers.views.status import pause_key
from autodev.handlers.work import Work

# An outage can bury hundreds of jobs.
DEAD_LETTER_SECONDS = 600
MOST_REASON = 1000
HEADLINES = {
    "attention": "Needs a person",
    "ready": "Ready for review",
    "failed": "Failed",
    "budget": "Stopped at a spending cap",
    "completed": "Done",
}

router = Router()


async def approval(service: Service, task: Task) -> Note:
    work, web = Work.of(task), service.github.hosts.web
    assert work.pause
    comment = await comment_id(service, task, pause_key(task, work.pause))
    page = words.where(task, web, None if task.subject.number else work).url
    return words.approval(service.redact, task, work, web, f"{page}#issuecomment-{comment}" if comment else None)


async def _about_task(ctx: Context) -> Note:
    """Empty if the task has moved on, since news can be late."""
    service, payload, news = ctx.service, ctx.payload, ctx.event.removeprefix("autodev.task_")
    task = await service.tasks.get(payload["task_id"])
    work = Work.of(task)
    if task.state != payload["state"] or (task.state == State.COMPLETED and is_aside(service, task)):
        return note()
    if news == "approval":
        current = work.pause and work.pause.version == payload["version"]
        return await approval(service, task) if current else note()
    parts = words.heading(service.redact, HEADLINES[news], task, work, service.github.hosts.web)
    if news != "ready" and payload["reason"]:
        reason, rest = fill(from_markdown(text.block(service.redact(payload["reason"]))), MOST_REASON)
        parts += ["\n\n", *reason, "…" * bool(rest)]
    if work.pull:
        parts += ["\n", link(f"Pull request {work.pull.number}", payload["pull_url"])]
    return note(*parts)


async def _about_budget(ctx: Context) -> Note:
    payload = ctx.payload
    whose = f"{ctx.repository}'s cap for the day" if payload["scope"] == "repository" else f"the {payload['scope']} cap"
    spent = f"${payload['spent_usd']:.2f} of ${payload['cap_usd']:.2f} is spent"
    return note(bold("Budget"), f"\nOf {whose}, {spent}. It renews at {governance.when(payload['renews_at'])}.")


async def _about_alert(ctx: Context) -> Note:
    return note(bold("Alert"), f"\n{line(ctx.service.redact, ctx.payload['text'], MOST_REASON)}")


async def _about_dead_letter(ctx: Context) -> Note:
    now, letter = ctx.now.timestamp(), ctx.payload
    mine = {"delivery": ctx.delivery_id, "at": now}
    last = await ctx.storage.update(
        "chat:dead-letter", lambda last: last if last and now - last["at"] < DEAD_LETTER_SECONDS else mine
    )
    if last["delivery"] != ctx.delivery_id:
        return note()
    return note(
        bold("A job was given up"),
        f"\n{letter['kind']} {letter['name']}: {line(ctx.service.redact, letter['error'], 500)}",
        "\nThe dashboard lists it under dead letters, with any that follow in the next ten minutes.",
    )


async def _about_finding(ctx: Context) -> Note:
    payload = ctx.payload
    headline = f"Finding ({payload['kind']})" if ctx.event == "autodev.finding" else "Issue opened"
    place = ("\n", link(f"{ctx.repository}#{payload['number']}", payload["url"])) if payload["url"] else ()
    title, summary = line(ctx.service.redact, payload["title"]), line(ctx.service.redact, payload["summary"], 500)
    return note(bold(headline), f"\n{title}\n{summary}", *place)


NEWS: dict[str, tuple[Topic, Callable[[Context], Awaitable[Note]]]] = {
    "autodev.task_approval": ("approval", _about_task),
    "autodev.task_attention": ("attention", _about_task),
    "autodev.task_ready": ("ready", _about_task),
    "autodev.task_failed": ("failed", _about_task),
    "autodev.task_budget": ("budget", _about_task),
    "autodev.task_completed": ("completed", _about_task),
    "autodev.budget": ("budget", _about_budget),
    "autodev.alert": ("alert", _about_alert),
    "autodev.dead_letter": ("alert", _about_dead_letter),
    "autodev.finding": ("finding", _about_finding),
    "autodev.issue_opened": ("issue", _about_finding),
}


@router.on(*NEWS)
async def notify_chat(ctx: Context) -> None:
    settings, (topic, write) = ctx.settings(ChatSettings), NEWS[ctx.event]
    channels = settings.channels_for(ctx.repository if "repository" in ctx.payload else EVERYTHING)
    # Whoever asked in chat is told there.
    if channels and topic in settings.chat_topics and not ctx.payload.get("subject", "").startswith(SUBJECT):
        written = await remembered(ctx, "news", Note, lambda: write(ctx))
        await to_each(channels, lambda channel: post(ctx, channel, written))
