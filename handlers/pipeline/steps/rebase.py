"""Moves a finished change onto a commit that appeared while it was being made, so that it is not paid for twice."""

from autodev.agents.workspace import Checkout
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.change import Cursor, Purpose
from autodev.handlers.views import objections


class HeadMoved(Exception):
    """Somebody pushed to the branch while a change was being made."""

    def __init__(self, head: str) -> None:
        self.head = head


class BaseMoved(Exception):
    """The base branch has changed so that the change cannot be pushed as it stands."""

    def __init__(self, tip: str) -> None:
        self.tip = tip


async def checkout_of(ctx: StepContext, cursor: Cursor) -> Checkout:
    """The change's files as they are stored."""
    if cursor.rebased_patch:
        await ctx.storage.put_blob(cursor.name, await ctx.storage.blob(cursor.rebased_patch) or b"")
        cursor.rebased_patch = None
        await ctx.save()
    return await _checkout(ctx, cursor, await ctx.storage.blob(cursor.name) or b"")


async def _checkout(ctx: StepContext, cursor: Cursor, patch: bytes = b"") -> Checkout:
    undo = ctx.data.branch.undo if cursor.purpose == Purpose.REVERT else None
    return await ctx.checkout(cursor.start, merge=cursor.merge, undo=undo, patch=patch)


async def onto_head(ctx: StepContext, cursor: Cursor, head: str) -> None:
    """Build on a person's push. If they changed the same lines, theirs stands and the task looks afresh."""
    rebased = None if cursor.merge else await _rebased(ctx, cursor, head)
    if head != ctx.data.branch.head:
        await ctx.adopt(head)
    ctx.data.cursor = None if rebased is None or rebased.conflicts else rebased


async def onto_base(ctx: StepContext, cursor: Cursor, tip: str) -> None:
    """Build on the base branch's new tip. Conflicts go back to the agent that made the change."""
    ctx.data.cursor = rebased = await _rebased(ctx, cursor, tip)
    if rebased.merge is None:
        ctx.begin_at(tip)
    if rebased.conflicts:
        rebased.stage = "produce"
        rebased.objections.append(objections.base_changed(ctx.data.branch.base_name, rebased.conflicts))


async def _rebased(ctx: StepContext, cursor: Cursor, onto: str) -> Cursor:
    """Cherry-pick the change. For a merge of the base, `onto` replaces the commit that is merged in."""
    fresh = {"merge" if cursor.merge else "start": onto, "stage": "verify", "commit": None}
    rebased, old = cursor.model_copy(update=fresh, deep=True), cursor.merge or cursor.start
    checkout = await checkout_of(ctx, cursor)
    if cursor.needs_no_agent(checkout.conflicts):  # git makes it again for nothing.
        return rebased.model_copy(update={"stage": "produce"})
    ours = await checkout.commit_to("ours", [old])
    # As a child of the old commit, so that history which was rewritten is not merged back in.
    theirs = await (await ctx.checkout(onto)).commit_to("theirs", [old])
    merged = await ctx.checkout(ours, merge=theirs)
    result = await merged.commit_to("result", [onto])
    origin = await (await _checkout(ctx, rebased)).commit_to("origin", [onto])
    rebased.conflicts, rebased.rebased_patch = merged.conflicts, f"{cursor.name}-on-{onto[:12]}"
    await ctx.storage.put_blob(rebased.rebased_patch, await ctx.mirror.patch(origin, result))
    return rebased
