"""Registers each tracker's webhook and events, and comments a task's progress on its ticket."""

from datetime import timedelta

from autodev.app import Context, Request, Response, Router
from autodev.app.core.logs import logger
from autodev.app.core.retention import SubjectRecords
from autodev.app.framework.service import Resource
from autodev.app.framework.settings import DeclaredSettings
from autodev.app.github import text
from autodev.handlers.features.trackers import events, wording
from autodev.handlers.features.trackers.catch_up import catch_up
from autodev.handlers.features.trackers.events import gate_ticket
from autodev.handlers.features.trackers.interface import Tracker, TrackerSettings
from autodev.handlers.features.trackers.registry import TRACKERS, trackers
from autodev.handlers.features.trackers.session import TicketSession
from autodev.handlers.pipeline.hooks import BeforeWork
from autodev.handlers.pipeline.lookup import notice_url
from autodev.handlers.pipeline.publish import news
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.endings import ReasonCode

PAUSES = ("approval", "budget", "attention")
NEWS = ("opened", "ready", "completed", "failed", "cancelled")
CHECK_SECONDS = 900

router = Router(settings=TrackerSettings)
router.supply(SubjectRecords("tickets", also=["tickets-labelled"]))
router.supply(Resource(trackers), BeforeWork(gate_ticket))


def _register(tracker: type[Tracker]) -> None:
    @router.source(tracker.name, secret=tracker.secret_variable())
    async def receive_webhook(ctx: Context, request: Request) -> Response:
        return Response(ctx.service.resource(trackers)[tracker.name].receive(request, ctx.now.timestamp()))

    router.supply(DeclaredSettings(tracker.settings))
    router.on(f"{tracker.name}:labelled")(events.start_ticket)
    router.on(f"{tracker.name}:changed")(events.check_ticket)
    router.on(f"{tracker.name}:commanded")(events.run_ticket_command)


for _tracker in TRACKERS:
    _register(_tracker)


@router.on(*(f"autodev.task_{kind}" for kind in (*PAUSES, *NEWS)))
async def notify_ticket(ctx: Context) -> None:
    """Comment on the ticket when its task opens a pull request, needs a person, or ends."""
    kind = ctx.event.removeprefix("autodev.task_")
    if (session := TicketSession.of(ctx.service, ctx.payload["subject"])) is None:
        return
    task = await ctx.service.tasks.get(ctx.payload["task_id"])
    data = TaskData.of(task)
    if kind == "opened" and data.pull and (link := await session.link()):
        await ctx.repo.comments.once(data.pull.number, f"ticket:{task.id}", wording.ticket_link(link.key, link.url))
    if task.reason_code == wording.GONE.code:
        return
    quoting, url = await session.may_quote(task.subject.repository), await notice_url(ctx.service, task, data)
    if kind in NEWS:
        # The reasons for cancelling are AutoDev's own words.
        quoting |= kind == "cancelled" or (kind == "completed" and task.reason_code == ReasonCode.MERGED)
        reason = text.block(ctx.payload["reason"]) if quoting else wording.details(task, url)
        await session.comment(ctx.delivery_id, wording.news(kind, ctx.payload, reason))
    elif ctx.delivery_id.endswith(f":{task.id}:{news(task, data).get(kind)}"):  # Or else it has been answered.
        await session.comment(
            ctx.delivery_id, wording.pause(task, data.redacted(ctx.service.redact), url, quoting=quoting)
        )


@router.every(lambda ctx: timedelta(seconds=CHECK_SECONDS) if ctx.service.resource(trackers) else None)
async def look_at_tickets(ctx: Context) -> None:
    """Catch up with the trackers, since a webhook may never come."""
    service = ctx.service
    for tracker in service.resource(trackers).values():
        try:
            await catch_up(service, tracker)
        except Exception as error:  # The next pass reads back as far.
            logger(__name__).warning("a tracker's history could not be read", tracker=tracker.name, cause=str(error))
    for task in await service.tasks.live():
        session, repository = TicketSession.of(service, task.subject.key), task.subject.repository
        if session and repository and not await service.is_paused(repository.id):
            try:
                await session.end_if_over()
            except Exception as error:  # One tracker's outage must not hide the other's tickets.
                logger(__name__).warning("a ticket could not be looked at", task_id=task.id, cause=str(error))
