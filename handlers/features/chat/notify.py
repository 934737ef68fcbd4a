"""Notifications, to each channel that the operator has given the repository."""

from collections.abc import Awaitable, Callable

from autodev.app import Context, Router
from autodev.app.core.task import State, Task
from autodev.app.framework.service import Service
from autodev.app.framework.steps import is_single_step
from autodev.app.github import text
from autodev.handlers.features.chat import wording
from autodev.handlers.features.chat.messages import ChatMessage, bold, fill, from_markdown, line, link, message
from autodev.handlers.features.chat.sending import once_per_delivery, post, send_to_each
from autodev.handlers.features.chat.settings import EVERYTHING, ChatSettings, Topic
from autodev.handlers.pipeline.lookup import is_public, notice_url
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import governance, outside

# An outage can bury hundreds of jobs.
DEAD_LETTER_SECONDS = 600
MOST_REASON = 1000
SENDERS = ("autodev:notify_chat", "autodev:send_briefing")
HEADLINES = {
    "attention": "Needs a person",
    "ready": "Ready for review",
    "failed": "Failed",
    "budget": "Stopped at a spending cap",
    "completed": "Done",
}

router = Router()


async def approval(service: Service, task: Task, *, quoting: bool) -> ChatMessage:
    data = TaskData.of(task)
    whole = await notice_url(service, task, data)
    return wording.approval(service.redact, task, data, service.github.hosts.web, whole, quoting=quoting)


async def _about_task(ctx: Context) -> ChatMessage:
    """The notification for a task's news. It is empty if the task has moved on, since news can be late."""
    service, payload, news = ctx.service, ctx.payload, ctx.event.removeprefix("autodev.task_")
    task = await service.tasks.get(payload["task_id"])
    data = TaskData.of(task)
    if task.state != payload["state"] or (task.state == State.COMPLETED and is_single_step(service, task)):
        return message()
    if news == "approval" and not (data.pause and data.pause.version == payload["version"]):
        return message()
    public = await is_public(service, task.subject.repository)
    if news == "approval":
        return await approval(service, task, quoting=public and payload["awaits"] != "public")
    parts = wording.heading(service.redact, HEADLINES[news], task, data, service.github.hosts.web)
    if news != "ready" and not public:
        parts += ["\n\n", *from_markdown(text.block(outside.outline(task, data)))]
        if news != "completed":
            url = await notice_url(service, task, data)
            parts += ["\n", *([link("Read the details", url)] if url else from_markdown(outside.without_link(task)))]
    elif news != "ready" and payload["reason"]:
        reason, rest = fill(from_markdown(text.block(service.redact(payload["reason"]))), MOST_REASON)
        parts += ["\n\n", *reason, "…" * bool(rest)]
    if data.pull:
        parts += ["\n", link(f"Pull request {data.pull.number}", payload["pull_url"])]
    return message(*parts)


async def _about_budget(ctx: Context) -> ChatMessage:
    payload = ctx.payload
    whose = f"{ctx.repository}'s cap for the day" if payload["scope"] == "repository" else f"the {payload['scope']} cap"
    spent = f"${payload['spent_usd']:.2f} of ${payload['cap_usd']:.2f} is spent"
    return message(bold("Budget"), f"\nOf {whose}, {spent}. It renews at {governance.when(payload['renews_at'])}.")


async def _about_alert(ctx: Context) -> ChatMessage:
    return message(bold("Alert"), f"\n{line(ctx.service.redact, ctx.payload['text'], MOST_REASON)}")


async def _about_dead_letter(ctx: Context) -> ChatMessage:
    now, letter = ctx.now.timestamp(), ctx.payload
    mine = {"delivery": ctx.delivery_id, "at": now}
    last = await ctx.storage.update(
        "chat:dead-letter", lambda last: last if last and now - last["at"] < DEAD_LETTER_SECONDS else mine
    )
    if last["delivery"] != ctx.delivery_id:
        return message()
    # Any other job's error may quote a repository's code or logs.
    cause = f": {line(ctx.service.redact, letter['error'], 500)}" if letter["name"] in SENDERS else ""
    return message(
        bold("A job was given up"),
        f"\n{letter['kind']} {letter['name']}{cause}",
        "\nThe dashboard lists it under dead letters, with any that follow in the next ten minutes.",
    )


async def _about_finding(ctx: Context) -> ChatMessage:
    """A link to a finding. Its text is a model's, and may tell of a security hole, so it is not quoted."""
    payload = ctx.payload
    headline = f"Finding ({payload['kind']})" if ctx.event == "autodev.finding" else "Issue opened"
    return message(bold(headline), "\n", wording.finding(payload))


NEWS: dict[str, tuple[Topic, Callable[[Context], Awaitable[ChatMessage]]]] = {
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
    if channels and topic in settings.chat_topics and not ctx.payload.get("subject", "").startswith(wording.SUBJECT):
        written = await once_per_delivery(ctx, "news", ChatMessage, lambda: write(ctx))
        await send_to_each(channels, lambda channel: post(ctx, channel, written))
