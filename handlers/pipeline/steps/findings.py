"""For the review of anybody's pull request: what is new since the last one, and the tests that show its findings."""

import re

from autodev.agents.evidence.reproduction import Reproduction, ReproductionRun
from autodev.agents.prompts import encodable
from autodev.agents.roles.challenger import Claim, ClaimTrial
from autodev.agents.roles.reviewer import Finding
from autodev.agents.workspace import MissingRef
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.environment import changed_dependencies, environment
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.foreign import is_forked
from autodev.handlers.task.suggestions import by_file

MAX_TESTS = 5
OUTPUT_CHARS = 1500
# What changes in a diff when its base does: blob ids, line numbers and the lines around.
_CONTEXT = re.compile(r"(?m)^(index |@@ | ).*\n")


async def last_reviewed(ctx: StepContext, number: int) -> str | None:
    """The commit of the pull request that any task reviewed last."""
    assert ctx.repo
    tasks = await ctx.service.tasks.about(ctx.repo.ref.link("number", number))
    others = [TaskData.of(task) for task in sorted(tasks, key=lambda task: -task.changed_at) if task.id != ctx.task.id]
    # A repair's review is of its own commits only.
    reviewed = (data.review.history for data in (ctx.data, *others) if not data.foreign)
    return next((history[-1].commit for history in reviewed if history), None)


async def unreviewed(ctx: StepContext, last: str | None) -> str | None:
    """The diff of what the head adds to the reviewed commit, without what the base has brought. None if unknown."""
    branch, mirror = ctx.data.branch, ctx.mirror
    if last is None:
        return None
    try:
        await ctx.destination.fetch(last, branch.base, branch.head)
    except MissingRef:
        return None
    if (old_base := await mirror.merge_base(branch.base, last)) in (branch.base, None):
        return (await mirror.diff(last, branch.head)).text if old_base else None
    assert old_base
    return changed_parts((await mirror.diff(old_base, last)).text, (await mirror.diff(branch.base, branch.head)).text)


def changed_parts(before: str, now: str) -> str:
    """After a rebase or a merge: the files of a pull request's diff in which it no longer does the same."""
    known = {_CONTEXT.sub("", part) for part in by_file(before)}
    return "".join(part for part in by_file(now) if _CONTEXT.sub("", part) not in known)


async def may_run(ctx: StepContext) -> bool:
    """Whether tests may be run on the head: it is no fork's, and needs only what the base installs."""
    branch, number = ctx.data.branch, ctx.task.subject.number
    if not (ctx.runs_tests and ctx.repo and number) or is_forked(await ctx.repo.pulls.get(number)):
        return False
    await ctx.destination.fetch(branch.base, branch.head, branch.default_branch_sha)
    changed, _ = await changed_dependencies(ctx, branch.base, branch.head)
    return not (changed or (await environment(ctx)).problem)


async def try_tests(ctx: StepContext, findings: list[Finding]) -> dict[int, Reproduction]:
    """Run the findings' tests as the challenger's are run, by each finding's position."""
    branch, tried = ctx.data.branch, {}
    files = set(await ctx.mirror.files(branch.head))
    for position, found, test in [(n, each, each.test) for n, each in enumerate(findings) if each.test][:MAX_TESTS]:
        if test.path in files or found.path not in files:
            tried[position] = Reproduction([ReproductionRun("void", "It must be a new file, about one that exists.")])
            continue
        about = {"path": found.path, "test_file": test.path, "command": test.command}
        claim = Claim(title="A finding", severity="major", expected=found.text[:600], **about)
        trial = ClaimTrial(claim, test.content, (await environment(ctx)).sandbox, ctx.checkout)
        tried[position] = await trial.reproduce(base=branch.base, head=branch.head)
    return tried


def failure_of(ran: Reproduction | None) -> str | None:
    """How the test failed, if it shows its finding."""
    return encodable(ran.on_head[0].output.strip()[-OUTPUT_CHARS:]) if ran and ran.reproduces else None
