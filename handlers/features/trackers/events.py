"""Handlers for what people do on a ticket: add the label, take it off, and give commands."""

from autodev.app import Context
from autodev.app.core.errors import ConfigError, Declined, Ignored
from autodev.app.core.logs import logger
from autodev.app.core.task import State, Subject, Task
from autodev.app.framework.context import give
from autodev.app.framework.ignoring import RefusalText, ignore_if_refused
from autodev.app.github.invisible import strip_invisible
from autodev.app.github.models import User
from autodev.app.github.text import MAX_TITLE
from autodev.handlers.features.trackers import wording
from autodev.handlers.features.trackers.interface import LabelAdded, Ticket, TicketCommand
from autodev.handlers.features.trackers.registry import trackers
from autodev.handlers.features.trackers.session import TICKET, TicketLink, TicketSession
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.lookup import notice_url
from autodev.handlers.pipeline.starting import TaskRequest, authorise, is_outsider, start_task
from autodev.handlers.pipeline.steps.gates import gate_public
from autodev.handlers.task.data import RESOLVE, AuthorisedRequest, TaskData
from autodev.handlers.task.replying import open_pause
from autodev.handlers.views import ignored, replies

KEPT_PRIVATE = "The ticket's text is not to be published. Edit it and add the label again, or open an issue on GitHub."


def _session(ctx: Context, ticket_id: str) -> TicketSession:
    name = ctx.event.partition(":")[0]
    if (tracker := ctx.service.resource(trackers).get(name)) is None:
        raise LookupError(f"AUTODEV_{name.upper()}_WEBHOOK_SECRET is no longer set.")
    return TicketSession(ctx.service, tracker, ticket_id)


async def start_ticket(ctx: Context) -> None:
    """Start a task for a ticket that has got the label, or say why not."""
    event = LabelAdded.model_validate(ctx.payload)
    session = _session(ctx, event.ticket.id)
    if not await session.is_new(event):
        raise Ignored("This labelling has been seen before.")
    if (why := await session.reason_to_end()) is None:
        await session.comment(ctx.delivery_id, said := await _start(ctx, session, event))
        await session.end_if_over(even_if_seen=True)  # The label may have come off before there was a task to cancel.
        return ignore_if_refused(said)
    if why.code == wording.CLOSED.code:
        await session.comment(ctx.delivery_id, wording.IS_CLOSED)
    else:
        logger(__name__).warning("no task was started for a ticket", ticket=event.ticket.key, cause=why.text)
    raise Ignored(why.text)


async def _start(ctx: Context, session: TicketSession, event: LabelAdded) -> str:
    """Start the task if the person may, and return the comment to write."""
    service, tracker, ticket = ctx.service, session.tracker, event.ticket
    if (login := session.login(event.actor)) is None:
        return RefusalText(wording.unmapped_user(tracker.name, event.actor))
    if (name := tracker.repository_of(ticket)) is None:
        return RefusalText(wording.unmapped_place(tracker.name, ticket.places[-1]))
    if (ref := await service.github.named(name)) is None:
        return RefusalText(wording.not_installed(name))
    await ctx.at(name)  # It waits while the repository is paused.
    if event.edited:
        return RefusalText(wording.LABEL_MISSED)
    subject = session.subject(ref)
    if (earlier := await session.task()) and earlier.state.live and earlier.subject.key != subject.key:
        return RefusalText(replies.already_live(earlier))
    link = TicketLink(subject=subject.key, key=ticket.key, url=ticket.url)
    if earlier is None:  # Before the task, whose first news needs it.
        await session.save_link(link)
    repo = service.github.repository(ref)
    try:
        allowed = await authorise(service, repo, login)
        author = session.login(ticket.author)
        outsider = not author or await is_outsider(repo, User(login=author), login)
        text, private = _text_of(ticket), (await repo.info()).private
        request = TaskRequest(RESOLVE, subject, allowed, ctx.delivery_id, text, private, outsider=outsider)
        await start_task(service, request)
    except Declined as refusal:
        return await _refusal_text(session, subject, refusal)
    await session.save_link(link)
    return wording.started(ref.name, login)


async def _refusal_text(session: TicketSession, subject: Subject, refusal: Declined) -> str:
    """Word a refusal for the ticket's readers. An error in the configuration would quote the repository's file."""
    withheld = isinstance(refusal, ConfigError) and not await session.may_quote(subject.repository)
    return RefusalText(wording.BAD_CONFIG if withheld else refusal)


def _text_of(ticket: Ticket) -> AuthorisedRequest:
    """Make the request. The key in its title reaches the branch's name, by which the trackers link to GitHub."""
    title = f"{ticket.key} {ticket.title}"
    body = ticket.body if len(title) <= MAX_TITLE else f"{ticket.title}\n\n{ticket.body}"
    return AuthorisedRequest(title=strip_invisible(title[:MAX_TITLE]), body=strip_invisible(body))


async def check_ticket(ctx: Context) -> None:
    if not await _session(ctx, ctx.payload["ticket_id"]).end_if_over():
        raise Ignored(ignored.ENDS_NO_TASK)


async def run_ticket_command(ctx: Context) -> None:
    """Run a command as the GitHub login that its author is mapped to, and comment the reply."""
    command = TicketCommand.model_validate(ctx.payload)
    session = _session(ctx, command.ticket_id)
    login, task = session.login(command.actor), await session.task()
    if login and task:
        reply = await _run(ctx, session, task, login, command)
    elif login:
        reply = RefusalText(wording.no_task(session.tracker.label))
    else:
        reply = RefusalText(wording.unmapped_user(session.tracker.name, command.actor))
    if reply and (login or task):  # A stranger must not make the bot talk on just any ticket.
        await session.comment(ctx.delivery_id, reply)
    ignore_if_refused(reply)


async def _run(ctx: Context, session: TicketSession, task: Task, login: str, command: TicketCommand) -> str | None:
    if command.edited:
        return RefusalText(wording.COMMAND_MISSED)
    if command.name not in wording.COMMANDS:
        return wording.HELP
    pause = open_pause(task)
    if command.name == "answer" and not (pause and pause.kind == "question"):
        return RefusalText(wording.NO_QUESTION)
    if command.name == "answer" and not command.arguments:
        return RefusalText(wording.SAY_THE_ANSWER)
    # A task that has asked takes any request for the answer.
    name = "fix" if command.name == "answer" else command.name
    service, subject, at = ctx.service, task.subject, command.at or ctx.due_at
    # So that it cannot turn into a revision if somebody else answers first.
    version = pause.version if pause and command.name == "answer" else ""
    try:
        reply = await give(
            service, login, subject, name, command.arguments, cause=ctx.delivery_id, version=version, at=at
        )
    except Declined as refusal:
        return await _refusal_text(session, subject, refusal)
    if name == "status" and not await session.may_quote(subject.repository):  # It has the plan and the costs.
        data = TaskData.of(task)
        return wording.short_status(task, data, await notice_url(service, task, data))
    return reply


async def gate_ticket(ctx: StepContext) -> None:
    """It comes before the plan, since all that a model writes from then on may repeat the ticket."""
    data = ctx.data
    if not (ctx.task.subject.key.startswith(f"{TICKET}:") and ctx.opens_pull):
        return
    rulings = [each for each in data.governance.rulings if each.about == "public" and each.at >= ctx.task.started_at]
    if rulings and not rulings[-1].approved:
        raise StopStep(State.CANCELLED, KEPT_PRIVATE)
    await gate_public(
        ctx,
        f"{data.request.title}\0{data.request.body}",
        "The branch's name, the commits, the pull request and its comments will show the ticket's key, title and "
        "address. They may repeat any of its text, and of the commands that follow. Approve if that may be public. "
        "Rejecting cancels the task.",
    )
