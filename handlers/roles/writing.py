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
from autodev.handlers.steps.run import Run, step

ISSUES_TURNED_OFF = 410


@step
async def write_issue(run: Run) -> Outcome:
    repo, memory, rough = repository(run), run.work.roles, run.work.asked.instruction
    assert repo
    if memory.draft is None:
        checkout = await base_checkout(run)
        files = await checkout.mirror.files(checkout.commit)
        brief = writer_brief(await assignment(run), rough, files, await tracker(run, labels=True))
        memory.draft = await consult(run, run.name(ISSUE), WRITER, brief, checkout)
        await run.save()
    # Not by run: a new run of a failed task may ask for the issue that the last one opened unawares.
    draft, key = memory.draft, f"{run.task.id}/{fingerprint(rough)}"
    try:
        number = await repo.issues.open_once(
            key, text.plain(draft.title), issues.written(draft, run.task), draft.labels
        )
    except Refused as refusal:
        if refusal.status != ISSUES_TURNED_OFF:
            raise
        return run.go(State.FAILED, words.NO_ISSUES)
    memory.opened = number
    await announce(run, "issue_opened", key, kind=ISSUE, title=draft.title, summary=draft.problem, number=number)
    return run.go(State.COMPLETED, words.opened(number))
