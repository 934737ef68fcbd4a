"""What people do on a ticket: add the label, take it off, and give commands."""

from autodev.app import commands
from autodev.app.commands import Call
from autodev.app.context import Context
from autodev.app.github.models import Issue, User
from autodev.app.logs import logger
from autodev.app.tasks.task import Task
from autodev.handlers.config.file import ConfigError
from autodev.handlers.starting import Order, config_of, outside_teams
from autodev.handlers.trackers import words
from autodev.handlers.trackers.base import Commanded, Labelled, Ticket
from autodev.handlers.trackers.desk import Desk, Link, trackers, why_over
from autodev.handlers.views import replies
from autodev.handlers.work import RESOLVE, Work

MAX_TITLE, MAX_BODY = 256, 65_536


def _desk(ctx: Context, ticket_id: str) -> Desk:
    name = ctx.event.partition(":")[0]
    if (tracker := ctx.service.resource(trackers).get(name)) is None:
        raise LookupError(f"AUTODEV_{name.upper()}_WEBHOOK_SECRET is no longer set.")
    return Desk(ctx.service, tracker, ticket_id)


async def start_ticket(ctx: Context) -> None:
    event = Labelled.model_validate(ctx.payload)
    desk = _desk(ctx, event.ticket.id)
    why = why_over(await desk.tracker.standing(desk.ticket_id), desk.label)
    if why is None:
        await desk.say(ctx.delivery_id, await _start(ctx, desk, event))
        await desk.look(afresh=True)  # The label may have come off before there was a task to cancel.
    elif why == words.CLOSED:
        await desk.say(ctx.delivery_id, words.IS_CLOSED)
    else:
        logger(__name__).warning("no task was started for a ticket", ticket=event.ticket.key, cause=why)


async def _start(ctx: Context, desk: Desk, event: Labelled) -> str:
    """Returns what to say."""
    service, tracker, ticket = ctx.service, desk.tracker, event.ticket
    if (login := desk.login(event.actor)) is None:
        return words.unmapped_user(tracker.name, event.actor)
    name = next(filter(None, (tracker.repositories.get(place.casefold()) for place in ticket.places)), None)
    if name is None:
        return words.unmapped_place(tracker.name, ticket.places[-1])
    if (ref := await service.github.named(name)) is None:
        return words.not_served(name)
    repo, subject = (await ctx.at(name)).repo, desk.subject(ref)  # It waits while the repository is paused.
    if not await repo.can_write(login):
        return words.needs_write(login, ref.name)
    try:
        effective = await config_of(service, repo)
    except ConfigError as error:
        return replies.bad_config(error)
    if refusal := await outside_teams(repo, effective.config, login):
        return refusal
    if (earlier := await desk.task()) and earlier.state.live and earlier.subject.key != subject.key:
        return replies.already_live(earlier)
    await desk.keep(Link(subject=subject.key, key=ticket.key, url=ticket.url))
    call = Call(service, login, subject, "", ctx.delivery_id, _as_issue(desk, ticket), (await repo.info()).private)
    return await Order(call, effective).start(RESOLVE) or words.started(ref.name, login)


def _as_issue(desk: Desk, ticket: Ticket) -> Issue:
    """The key in the title reaches the branch's name, by which the trackers' own GitHub integrations link it.

    An author without a login is an outsider.
    """
    author = User(login=login) if (login := desk.login(ticket.author)) else User()
    title = f"{ticket.key} {ticket.title}"[:MAX_TITLE]
    return Issue(id=0, number=0, title=title, body=ticket.body[:MAX_BODY], user=author)


async def look_at_ticket(ctx: Context) -> None:
    await _desk(ctx, ctx.payload["ticket_id"]).look()


async def obey_ticket(ctx: Context) -> None:
    given = Commanded.model_validate(ctx.payload)
    desk = _desk(ctx, given.ticket_id)
    login, task = desk.login(given.actor), await desk.task()
    if login and task:
        reply = await _obey(ctx, task, login, given)
    elif login:
        reply = words.no_task(desk.label)
    else:  # A stranger must not make the bot talk on just any ticket.
        reply = words.unmapped_user(desk.tracker.name, given.actor) if task else None
    if reply:
        await desk.say(ctx.delivery_id, reply)


async def _obey(ctx: Context, task: Task, login: str, given: Commanded) -> str | None:
    assert task.subject.repository
    if given.name not in words.COMMANDS:
        return words.HELP
    if given.name == "answer" and not (task.state.live and Work.of(task).question):
        return words.NO_QUESTION
    if given.name == "answer" and not given.arguments:
        return words.SAY_THE_ANSWER
    name = "fix" if given.name == "answer" else given.name  # A task that has asked takes any request for the answer.
    return await commands.give(ctx.service, login, task.subject, name, given.arguments, cause=ctx.delivery_id)
