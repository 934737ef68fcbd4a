"""Delivers a change to a fork's pull request, to which AutoDev cannot push, as a review."""

from typing import NoReturn

from autodev.agents.workspace import Checkout
from autodev.app.core.task import State
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.task.change import Cursor
from autodev.handlers.task.suggestions import MAX_SUGGESTIONS, SuggestedChange, Suggestion, by_file, for_file, heading
from autodev.handlers.views import foreign as view
from autodev.handlers.views.markdown import joined

LARGEST_FILE = 2**20


async def suggest(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> NoReturn:
    data, mirror = ctx.data, ctx.mirror
    assert data.foreign and cursor.change
    changed = await checkout.commit_to("suggested", [cursor.start])
    parts = by_file((await mirror.patch(cursor.start, changed)).decode(errors="replace"))
    suggestions: list[Suggestion] = []
    for file in (await mirror.diff(data.foreign.fork_point, cursor.start)).files:
        part = next((part for part in parts if part.startswith(heading(file.path))), None)
        if part is None or file.symlink_target:
            continue
        before, after = [
            await mirror.read(commit, file.path, LARGEST_FILE) or b"" for commit in (cursor.start, changed)
        ]
        whole = max(len(before), len(after)) < LARGEST_FILE
        found = for_file(file.path, before, after, file.commentable_lines) if whole else []
        if found and len(suggestions) + len(found) <= MAX_SUGGESTIONS:
            suggestions += found
            parts.remove(part)
    data.proof, data.cursor, data.work.steps_done = cursor.proof, None, data.steps
    data.review.replies += cursor.change.replies
    data.review.suggested = SuggestedChange(
        key=f"{ctx.task.id}/{ctx.name('suggested')}",
        commit=cursor.start,
        summary=joined(cursor.change.cause, cursor.change.notes or cursor.change.message, *cursor.change.risks),
        suggestions=suggestions,
        patch="".join(parts),
    )
    raise StopStep(State.COMPLETED, view.SUGGESTED)
