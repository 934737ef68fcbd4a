"""The one step of a split: propose parts, wait for approval, open them, and start each when its turn comes."""

from autodev.agents.splitter import SPLITTER, splitter_brief
from autodev.app.commands import OPERATOR, Call
from autodev.app.github.models import Issue, User
from autodev.app.github.repository import Repository
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome, Subject
from autodev.handlers.config.file import ConfigError
from autodev.handlers.decisions import WATCH_SECONDS
from autodev.handlers.destinations.base import Halt
from autodev.handlers.governance.memory import Part
from autodev.handlers.starting import Order, config_of, outside_teams, repo_of, task_at
from autodev.handlers.steps.agent import assignment, consult
from autodev.handlers.steps.gates import fingerprint
from autodev.handlers.steps.run import Run, step
from autodev.handlers.views import asking, reasons
from autodev.handlers.views import split as view
from autodev.handlers.work import RESOLVE


@step
async def split(run: Run) -> Outcome:
    governance, repo = run.work.governance, repo_of(run.service, run.task.subject)
    await run.destination.look()
    if not governance.parts:
        await _propose(run)
    shown = fingerprint(*(part.model_dump_json(include={"title", "body", "after"}) for part in governance.parts))
    if shown not in governance.approved:
        raise run.pause("split", asking.APPROVE_SPLIT, [shown])
    for position, part in enumerate(governance.parts, 1):
        if part.number is None:
            title, body = view.issue(run.task, run.work, position)
            part.number = await repo.issues.open_once(f"split:{run.task.id}:{shown}:{position}", title, body)
            await run.save()
    for part in governance.parts:  # Each comes after all that it waits for.
        await _follow(run, repo, part)
    if all(part.merged or part.dropped for part in governance.parts):
        run.work.notify(f"split-done:{run.task.run}", view.done(governance.parts))
        return run.go(State.COMPLETED, view.done(governance.parts))
    return run.go(State.RUNNING, wait=WATCH_SECONDS)


async def _propose(run: Run) -> None:
    work = run.work
    if not work.base:
        await run.destination.prepare()
        await run.save()
    checkout = await run.checkout(work.base)
    brief = splitter_brief(await assignment(run), await checkout.mirror.files(work.base))
    proposed = await consult(run, run.name(f"{work.conversations}-split"), SPLITTER, brief, checkout)
    work.conversations += 1
    work.governance.parts = [Part(**part.model_dump()) for part in proposed.parts]


async def _follow(run: Run, repo: Repository, part: Part) -> None:
    assert part.number
    earlier = [run.work.governance.parts[position - 1] for position in part.after]
    if part.merged or not (part.started or all(other.merged or other.dropped for other in earlier)):
        return
    subject = Subject.issue(repo.ref, part.number)
    task, issue = await task_at(run.service, subject), await repo.issues.get(part.number)
    if task and task.reason == reasons.MERGED:
        part.merged, part.dropped = True, False
    elif issue is None or issue.state == "closed":
        # A person may have done it by hand.
        part.merged = bool(issue and issue.state_reason == "completed" and not (task and task.state.live))
        part.dropped = not part.merged and not (task and task.state.live)
    else:
        part.dropped = not part.started and any(other.dropped for other in earlier)
        if not (part.started or part.dropped):
            if task is None:
                await _start(run, repo, part, issue)
            part.started = True


async def _start(run: Run, repo: Repository, part: Part, issue: Issue) -> None:
    """In the approver's name, with the text that they approved, whatever the issue says now."""
    governance = run.work.governance
    approver = governance.rulings[-1].by
    try:
        effective = await config_of(run.service, repo)
    except ConfigError as error:
        raise Halt(State.FAILED, view.bad_config(error)) from error
    allowed = approver == OPERATOR or await repo.can_write(approver)
    if not allowed or await outside_teams(repo, effective.config, approver):
        raise Halt(State.FAILED, view.approver_gone(approver))
    # A part of an outsider's request is still an outsider's.
    author = User() if governance.outsider else User(login=approver)
    approved = issue.model_copy(update={"title": part.title, "body": part.body, "user": author})
    subject, cause = Subject.issue(repo.ref, issue.number), f"split:{run.task.id}:{issue.number}"
    call = Call(run.service, approver, subject, "", cause, approved, run.work.private)
    await Order(call, effective).start(RESOLVE, parent=run.task.id)
