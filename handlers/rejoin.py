"""After a restore, a task takes up what it had pushed since the backup, instead of doing it again."""

from autodev.app.housekeeping.restored import may_be_behind
from autodev.app.tasks.states import State
from autodev.handlers import decisions
from autodev.handlers.destinations.base import Halt
from autodev.handlers.steps.prove import prove_push
from autodev.handlers.steps.run import Run
from autodev.handlers.views import reasons
from autodev.handlers.work import Commit, Own, PullRef, Purpose


async def rejoin(run: Run) -> None:
    """Call it before planning or writing code. Raises `Halt` if there is nothing left to write."""
    task, work = run.task, run.work
    if task.subject.repository is None or not await may_be_behind(run.service, task):
        return
    repo = run.service.github.repository(task.subject.repository)
    branch = work.branch or decisions.branch_name(task.subject.number, work.asked.title, task.id, task.run)
    head = await repo.git.head(branch)
    moved = head not in (None, work.head, work.cursor and work.cursor.commit)
    if work.pull:
        if moved and work.cursor:  # The change under way is probably the one that was pushed.
            await run.look()
        return
    pull = await repo.pulls.from_branch(branch)
    if pull and pull.state == "closed":
        raise Halt(State.COMPLETED, reasons.MERGED) if pull.merged else Halt(State.CANCELLED, reasons.PULL_CLOSED)
    if task.state != State.PLANNING_DONE or head is None or not (moved or pull):
        return
    if head != work.head:
        await _take_up(run, head)
    if pull:
        work.pull, work.steps_done = PullRef(number=pull.number), work.steps
        raise Halt(State.WAITING_TESTS)
    await run.save()


async def _take_up(run: Run, head: str) -> None:
    """The commits count as AutoDev's own. Their evidence was lost, so it is made again."""
    work, mirror = run.work, run.destination.mirror
    tip, *_ = await run.destination.fetch(f"refs/heads/{work.base_branch}", head, work.head)
    base = await mirror.merge_base(tip, head) or work.base
    known, commits = {commit.id: commit for commit in work.commits}, []
    for number, (commit, message) in enumerate(await mirror.log(base, head)):
        name = run.name(f"rejoined-{commit[:12]}")
        if commit not in known:
            await run.storage.put_blob(name, await mirror.patch(f"{commit}^", commit))
        purpose = work.first_purpose if number < work.steps else Purpose.FIX
        commits.append(known.get(commit) or Commit(purpose=purpose, id=commit, patch=name, message=message))
    # A copy, so that a step that stops while the tests run stores no commit without its evidence.
    run.work = work.model_copy(update={"base": base, "head": head, "cursor": None}, deep=True)
    try:
        proof = await prove_push(run)
    finally:
        run.work = work
    work.base, work.own, work.commits, work.proof = base, Own(since=base), commits, proof
    work.cursor, work.unreviewed, work.steps_done = None, True, min(len(commits), work.steps)
    work.fixes = len(commits) - work.steps_done
    run.moved_to(head)
