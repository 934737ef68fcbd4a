"""The guards, applied to AutoDev's own cumulative diff: neither the base's commits nor people's."""

import re

from autodev.agents.guards import Rules, Violation, check_diff, check_path, counted_lines
from autodev.agents.workspace import Checkout
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.data import BotDiffStats, Cursor, Purpose
from autodev.handlers.views import objections

_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)


async def own_share(ctx: StepContext, cursor: Cursor, *, merged: str) -> BotDiffStats:
    """What counts as AutoDev's once the cursor's merge or revert, if any, has been made at `merged`."""
    own = ctx.data.branch.bot_diff
    await ctx.destination.fetch(own.since)
    if cursor.purpose == Purpose.REVERT:  # A revert is as large as what it undoes; only what is done to it counts.
        return BotDiffStats(since=merged)
    if cursor.merge is None:
        return own
    if own.since == ctx.data.branch.base:  # Nobody else has pushed, so all that differs from the base is AutoDev's.
        return own.closed({}, since=cursor.merge)
    return own.closed(
        counted_lines(await ctx.destination.mirror.diff(own.since, cursor.start), ctx.rules), since=merged
    )


async def violations(ctx: StepContext, cursor: Cursor, checkout: Checkout, rules: Rules) -> list[Violation]:
    data = ctx.data
    assert data.plan
    own = await own_share(ctx, cursor, merged=checkout.origin)
    undone = data.plan.files if cursor.purpose == Purpose.REVERT else []
    conflicts = list(dict.fromkeys([*checkout.conflicts, *cursor.conflicts]))
    planned = [*data.plan.files, *(amendment.path for amendment in data.work.amendments), *conflicts]
    unresolved = [path for path in conflicts if _is_unresolved(checkout, path)]
    return [
        *(Violation("conflict", path, objections.unresolved(path)) for path in unresolved),
        *filter(None, (check_path(path, rules) for path in undone)),
        *check_diff(await checkout.diff(own.since), rules, planned=planned, earlier=own.earlier),
    ]


def _is_unresolved(checkout: Checkout, path: str) -> bool:
    file = checkout.path / path
    return file.resolve() == file and file.is_file() and bool(_CONFLICT_MARKER.search(file.read_bytes()))
