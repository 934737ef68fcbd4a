"""What people do on a ticket: add the label, take it off, and give commands."""

from autodev.app import Context
from autodev.app.core.errors import Declined
from autodev.app.core.logs import logger
from autodev.app.core.task import Subject, Task
from autodev.app.framework import commands
from autodev.app.framework.errors import ConfigError
from autodev.app.github.legible import legible
from autodev.app.github.models import User
from autodev.handlers.features.trackers import words
from autodev.handlers.features.trackers.base import Commanded, Labelled, Ticket
from autodev.handlers.features.trackers.registry import trackers
from autodev.handlers.features.trackers.session import Link, TicketSession, why_over
from autodev.handlers.pipeline.lookup import notice_url
from autodev.handlers.pipeline.starting import TaskRequest, authorise, is_outsider, start_task
from autodev.handlers.task.data import RESOLVE, AuthorisedRequest, TaskData
from autodev.handlers.views import replies

# GitHub's, for a pull request.
MAX_TITLE = 256


def _desk(ctx: Context, ticket_id: str) -> TicketSession:
    name = ctx.event.partition(":")[0]
    if (tracker := ctx.service.resource(trackers).get(name)) is None:
        raise LookupError(f"AUTODEV_{name.upper()}_WEBHOOK_SECRET is no longer set.")
    return TicketSession(ctx.service, tracker, ticket_id)


async def start_ticket(ctx: Context) -> None:
    event = Labelled.model_validate(ctx.payload)
    session = _desk(ctx, event.ticket.id)
    if not await session.is_new(event):
        return
    why = why_over(await session.tracker.standing(session.ticket_id), session.label)
    if why is None:
        await session.say(ctx.delivery_id, await _start(ctx, session, event))
        await session.look(afresh=True)  # The label may have come off before there was a task to cancel.
    elif why.code == words.CLOSED.code:
        await session.say(ctx.delivery_id, words.IS_CLOSED)
    else:
        logger(__name__).warning("no task was started for a ticket", ticket=event.ticket.key, cause=why.text)


async def _start(ctx: Context, session: TicketSession, event: Labelled) -> str:
    """Returns what to say."""
    service, tracker, ticket = ctx.service, session.tracker, event.ticket
    if (login := session.login(event.actor)) is None:
        return words.unmapped_user(tracker.name, event.actor)
    if (name := tracker.repository_of(ticket)) is None:
        return words.unmapped_place(tracker.name, ticket.places[-1])
    if (ref := await service.github.named(name)) is None:
        return words.not_served(name)
    await ctx.at(name)  # It waits while the repository is paused.
    if event.edited:
        return words.LABEL_MISSED
    subject = session.subject(ref)
    if (earlier := await session.task()) and earlier.state.live and earlier.subject.key != subject.key:
        return replies.already_live(earlier)
    link = Link(subject=subject.key, key=ticket.key, url=ticket.url)
    if earlier is None:  # Before the task, whose first news needs it.
        await session.keep(link)
    repo = service.github.repository(ref)
    try:
        allowed = await authorise(service, repo, login)
        author = session.login(ticket.author)
        outsider = not author or await is_outsider(repo, User(login=author), login)
        text, private = _text_of(ticket), (await repo.info()).private
        request = TaskRequest(RESOLVE, subject, allowed, ctx.delivery_id, text, private, outsider=outsider)
        await start_task(service, request)
    except Declined as refusal:
        return await _fit_to_show(session, subject, refusal)
    await session.keep(link)
    return words.started(ref.name, login)


async def _fit_to_show(session: TicketSession, subject: Subject, refusal: Declined) -> str:
    """A complaint about the configuration quotes the repository's file."""
    withheld = isinstance(refusal, ConfigError) and not await session.may_quote(subject.repository)
    return words.BAD_CONFIG if withheld else str(refusal)


def _text_of(ticket: Ticket) -> AuthorisedRequest:
    """The key in the title reaches the branch's name, by which the trackers' own GitHub integrations link it."""
    title = f"{ticket.key} {ticket.title}"
    body = ticket.body if len(title) <= MAX_TITLE else f"{ticket.title}\n\n{ticket.body}"
    return AuthorisedRequest(title=legible(title[:MAX_TITLE]), body=legible(body))


async def look_at_ticket(ctx: Context) -> None:
    await _desk(ctx, ctx.payload["ticket_id"]).look()


async def obey_ticket(ctx: Context) -> None:
    given = Commanded.model_validate(ctx.payload)
    session = _desk(ctx, given.ticket_id)
    login, task = session.login(given.actor), await session.task()
    if login and task:
        reply = await _obey(ctx, session, task, login, given)
    elif login:
        reply = words.no_task(session.label)
    else:  # A stranger must not make the bot talk on just any ticket.
        reply = words.unmapped_user(session.tracker.name, given.actor) if task else None
    if reply:
        await session.say(ctx.delivery_id, reply)


async def _obey(ctx: Context, session: TicketSession, task: Task, login: str, given: Commanded) -> str | None:
    assert task.subject.repository
    if given.edited:
        return words.COMMAND_MISSED
    if given.name not in words.COMMANDS:
        return words.HELP
    if given.name == "answer" and not (task.state.live and TaskData.of(task).work.question):
        return words.NO_QUESTION
    if given.name == "answer" and not given.arguments:
        return words.SAY_THE_ANSWER
    name = "fix" if given.name == "answer" else given.name  # A task that has asked takes any request for the answer.
    service, subject = ctx.service, task.subject
    try:
        reply = await commands.give(service, login, subject, name, given.arguments, cause=ctx.delivery_id)
    except Declined as refusal:
        return await _fit_to_show(session, subject, refusal)
    if name == "status" and not await session.may_quote(subject.repository):  # It has the plan and the costs.
        data = TaskData.of(task)
        return words.standing(task, data, await notice_url(service, task, data))
    return reply
