"""The one step of `/autodev issue`."""

from autodev.agents.roles.issue_writer import WRITER, writer_input
from autodev.app.core.errors import Refused
from autodev.app.core.task import Outcome, State
from autodev.app.github import text
from autodev.handlers.features.roles import wording
from autodev.handlers.features.roles.data import ISSUE, RolesData
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.single_step import base_checkout, open_issue, repository_facts
from autodev.handlers.pipeline.steps.gates import gate_public
from autodev.handlers.task.decisions import short_fingerprint

ISSUES_TURNED_OFF = 410
PREVIEW = "Approve to open this issue there, for anybody to read. Reject it with a reason to have it rewritten."


async def write_issue(ctx: StepContext) -> Outcome:
    data, roles = ctx.data, ctx.data.feature(RolesData)
    if data.review.feedback:  # The preview was turned down.
        asked = "\n".join(each.text for each in data.review.feedback)
        data.request.instruction += f"\n\nA draft of this issue was turned down. Write it anew, and heed this:\n{asked}"
        data.review.feedback, data.work.conversations, roles.draft = [], data.work.conversations + 1, None
        await ctx.save()
    rough = data.request.instruction
    if roles.draft is None:
        checkout = await base_checkout(ctx)
        files = await checkout.mirror.files(checkout.commit)
        agent_input = writer_input(await describe_task(ctx), rough, files, await repository_facts(ctx, labels=True))
        name = f"{data.work.conversations}-{ISSUE}" if data.work.conversations else ISSUE
        roles.draft = await run_role(ctx, ctx.name(name), WRITER, agent_input, checkout)
        await ctx.save()
    # Not by run: a new run of a failed task may ask for the issue that the last one opened unawares.
    draft, key = roles.draft, f"{ctx.task.id}/{short_fingerprint(rough)}"
    title, body = text.plain(draft.title), wording.written_issue(draft, ctx.task)
    if ctx.task.subject.number is None:  # It was not asked for in the repository, so its words are not there yet.
        await gate_public(ctx, whole := f"{title}\n\n{body}", PREVIEW, shown=whole)
    try:
        roles.opened = await open_issue(ctx, key, draft.title, body, draft.labels, kind=ISSUE, summary=draft.problem)
    except Refused as refusal:
        if refusal.status != ISSUES_TURNED_OFF:
            raise
        return ctx.go(State.FAILED, wording.NO_ISSUES)
    return ctx.go(State.COMPLETED, wording.opened(roles.opened))
