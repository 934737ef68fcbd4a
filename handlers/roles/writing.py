"""The one step of `/autodev issue`."""

from autodev.agents.issue_writer import WRITER, writer_brief
from autodev.app.errors import Refused
from autodev.app.github import text
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome
from autodev.handlers.roles.common import announce, base_checkout, fingerprint, repository, tracker
from autodev.handlers.roles.memory import ISSUE
from autodev.handlers.roles.views import issues, words
from autodev.handlers.steps.agent import assignment, consult
from autodev.handlers.steps.publishing import gate_public
from autodev.handlers.steps.run import Run, step

ISSUES_TURNED_OFF = 410
PREVIEW = "Approve to open this issue there, for anybody to read. Reject it with a reason to have it rewritten."


@step
async def write_issue(run: Run) -> Outcome:
    repo, work, memory = repository(run), run.work, run.work.roles
    assert repo
    if work.feedback:  # The preview was turned down.
        asked = "\n".join(each.text for each in work.feedback)
        work.asked.instruction += f"\n\nA draft of this issue was turned down. Write it anew, and heed this:\n{asked}"
        work.feedback, work.conversations, memory.draft = [], work.conversations + 1, None
        await run.save()
    rough = work.asked.instruction
    if memory.draft is None:
        checkout = await base_checkout(run)
        files = await checkout.mirror.files(checkout.commit)
        brief = writer_brief(await assignment(run), rough, files, await tracker(run, labels=True))
        name = f"{work.conversations}-{ISSUE}" if work.conversations else ISSUE
        memory.draft = await consult(run, run.name(name), WRITER, brief, checkout)
        await run.save()
    # Not by run: a new run of a failed task may ask for the issue that the last one opened unawares.
    draft, key = memory.draft, f"{run.task.id}/{fingerprint(rough)}"
    title, body = text.plain(draft.title), issues.written(draft, run.task)
    if run.task.subject.number is None:  # It was not asked for in the repository, so its words are not there yet.
        await gate_public(run, whole := f"{title}\n\n{body}", PREVIEW, shown=whole)
    try:
        number = await repo.issues.open_once(key, title, body, draft.labels)
    except Refused as refusal:
        if refusal.status != ISSUES_TURNED_OFF:
            raise
        return run.go(State.FAILED, words.NO_ISSUES)
    memory.opened = number
    await announce(run, "issue_opened", key, kind=ISSUE, title=draft.title, summary=draft.problem, number=number)
    return run.go(State.COMPLETED, words.opened(number))
