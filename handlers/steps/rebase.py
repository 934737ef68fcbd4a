"""Moving a finished change onto a commit that appeared while it was being made, so that it is not paid for twice."""

from datetime import UTC, datetime

from autodev.agents.workspace import Author, Checkout
from autodev.handlers.steps.run import Run
from autodev.handlers.views import objections
from autodev.handlers.work import Cursor, Purpose

_NOBODY = Author("AutoDev", "autodev@localhost", datetime.fromtimestamp(10**9, UTC))


async def checkout_of(run: Run, cursor: Cursor) -> Checkout:
    """The change's files as they are stored."""
    if cursor.rebased_patch:
        await run.storage.put_blob(cursor.name, await run.storage.blob(cursor.rebased_patch) or b"")
        cursor.rebased_patch = None
        await run.save()
    return await _checkout(run, cursor, await run.storage.blob(cursor.name) or b"")


async def _checkout(run: Run, cursor: Cursor, patch: bytes = b"") -> Checkout:
    undo = run.work.undo if cursor.purpose == Purpose.REVERT else None
    return await run.checkout(cursor.start, merge=cursor.merge, undo=undo, patch=patch)


async def onto_head(run: Run, cursor: Cursor, head: str) -> None:
    """Build on a person's push. If they changed the same lines, theirs stands and the task looks afresh."""
    rebased = None if cursor.merge else await _rebased(run, cursor, head)
    if head != run.work.head:
        await run.adopt(head)
    run.work.cursor = None if rebased is None or rebased.conflicts else rebased


async def onto_base(run: Run, cursor: Cursor, tip: str) -> None:
    """Build on the base branch's new tip. Conflicts go back to the agent that made the change."""
    run.work.cursor = rebased = await _rebased(run, cursor, tip)
    if rebased.merge is None:
        run.begin_at(tip)
    if rebased.conflicts:
        rebased.stage = "produce"
        rebased.objections.append(objections.base_changed(run.work.base_branch, rebased.conflicts))


async def _rebased(run: Run, cursor: Cursor, onto: str) -> Cursor:
    """A cherry-pick. For a merge of the base, `onto` replaces the commit that is merged in."""
    fresh = {"merge" if cursor.merge else "start": onto, "stage": "verify", "commit": None}
    rebased, old = cursor.model_copy(update=fresh, deep=True), cursor.merge or cursor.start
    checkout = await checkout_of(run, cursor)
    if cursor.needs_no_agent(checkout.conflicts):  # git makes it again for nothing.
        return rebased.model_copy(update={"stage": "produce"})
    ours = await checkout.commit_to("ours", [old], _NOBODY)
    # As a child of the old commit, so that history which was rewritten is not merged back in.
    theirs = await (await run.checkout(onto)).commit_to("theirs", [old], _NOBODY)
    merged = await run.checkout(ours, merge=theirs)
    result = await merged.commit_to("result", [onto], _NOBODY)
    origin = await (await _checkout(run, rebased)).commit_to("origin", [onto], _NOBODY)
    rebased.conflicts, rebased.rebased_patch = merged.conflicts, f"{cursor.name}-on-{onto[:12]}"
    await run.storage.put_blob(rebased.rebased_patch, await run.destination.mirror.patch(origin, result))
    return rebased
