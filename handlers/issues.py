"""Issues: the label starts a task. Taking it off or closing the issue ends the task."""

import contextlib
import math
from typing import NamedTuple

from cachetools import LRUCache

from autodev.app import Context, Router
from autodev.app.core.errors import ConfigError, Ignored, IgnoredAlike
from autodev.app.framework.service import Resource, Service
from autodev.app.github.models import Issue
from autodev.handlers.pipeline import stale_reads
from autodev.handlers.pipeline.lookup import end_if_over, own_tasks
from autodev.handlers.pipeline.starting import (
    TaskRequest,
    authorise_labeller,
    config_of,
    declining_silently,
    start_task,
)
from autodev.handlers.task import decisions
from autodev.handlers.task.config.model import Config, EffectiveConfig
from autodev.handlers.task.data import RESOLVE, TaskData
from autodev.handlers.views import ignored, replies
from autodev.handlers.views.status import LABELS

# After this many ignored events in a row, one reading of the configuration also answers the next seconds' events.
BURST, BURST_SECONDS = 10, 2

router = Router()


class IgnoredLabel(NamedTuple):
    """When the configuration last said that a label starts no task, and how many times in quick succession."""

    read_at: float = -math.inf
    in_a_row: int = 0

    @property
    def until(self) -> float:
        """That reading of the configuration also answers the events that came before this time."""
        return self.read_at + (BURST_SECONDS if self.in_a_row >= BURST else 0)

    def again(self, now: float) -> "IgnoredLabel":
        return IgnoredLabel(now, self.in_a_row + 1 if now - self.read_at < 2 * BURST_SECONDS else 1)


def ignored_labels(_: Service) -> contextlib.nullcontext[LRUCache[tuple[int, str], IgnoredLabel]]:
    """Remember labels that start no task, so that bulk labelling costs no requests."""
    return contextlib.nullcontext(LRUCache(10_000))


router.supply(Resource(ignored_labels), Resource(stale_reads.delays))


@router.on("issues.labeled", "issues.opened")
async def start(ctx: Context) -> None:
    """Start a task when a writer adds the label, or opens an issue where `trigger` is `opened`."""
    label = ctx.payload.get("label", {}).get("name", "").casefold()
    if label in LABELS:
        raise Ignored(ignored.STATUS_LABEL)
    if ctx.sender is None:
        raise Ignored(ignored.FROM_BOT)
    effective = await _require_trigger(ctx, label)
    allowed = await authorise_labeller(ctx, replies.NEEDS_WRITE, effective)
    await stale_reads.require_current(
        ctx, lambda now: now.state == "open" and (not label or now.has_label(label)), "start"
    )
    issue, cause = Issue.model_validate(ctx.payload["issue"]), f"delivery:{ctx.delivery_id}"
    with declining_silently():  # The status comment already shows the task that is live.
        await start_task(ctx.service, TaskRequest(RESOLVE, ctx.subject, allowed, cause, issue, ctx.private))


async def _require_trigger(ctx: Context, label: str) -> EffectiveConfig:
    """The configuration, if it says that this event starts a task. Without a label, the issue has been opened."""
    known, key, now = ctx.service.resource(ignored_labels), (ctx.repo.ref.id, label), ctx.service.clock.now()
    reason = ignored.other_label(label) if label else ignored.NOT_ON_OPENING
    if ctx.due_at < (until := known.get(key, IgnoredLabel()).until):
        raise IgnoredAlike(reason, until)
    try:
        effective = await config_of(ctx.service, ctx.repo)
    except ConfigError as error:
        # A file that cannot be read cannot say which label it wants; it may at least mention this one.
        meant = label and (label == Config().label or label.encode() in error.content.lower())
        if meant and ctx.sender and await ctx.repo.can_write(ctx.sender):
            await ctx.comment(str(error))
        raise Ignored(str(error)) from None
    if label == effective.config.label.casefold() if label else effective.config.trigger == "opened":
        return effective
    known[key] = known.get(key, IgnoredLabel()).again(now)
    raise IgnoredAlike(reason, known[key].until)


@router.on("issues.unlabeled", "issues.closed", "issues.deleted", "issues.transferred")
async def stop(ctx: Context) -> None:
    """End the task if its label is off, or its issue is closed or gone."""
    if ctx.payload.get("label", {}).get("name") in LABELS:
        raise Ignored(ignored.STATUS_LABEL)
    over = await end_if_over(ctx, ctx.subject.key)
    live = [task for task in await own_tasks(ctx.service, ctx.subject) if task.state.live]
    if any(decisions.ending(task.kind, TaskData.of(task), stale_reads.issue_in_event(ctx), None) for task in live):
        stale_reads.wait_for_github(ctx, "stop")
    if not over:
        raise Ignored(ignored.ENDS_NO_TASK)
