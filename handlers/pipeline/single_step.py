"""Helpers for kinds of task that have one step and change no code, such as a review or research."""

from collections.abc import Sequence

from autodev.agents.roles.repository_facts import RepositoryFacts
from autodev.agents.workspace import Checkout
from autodev.app.core.task import State
from autodev.app.github import text
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.hooks import ReservedLabel
from autodev.handlers.views import reasons

MOST_ISSUES = 100
MOST_PEOPLE = 100


async def base_checkout(ctx: StepContext) -> Checkout:
    if not ctx.data.branch.base:
        await ctx.find_base()
        await ctx.save()
    return await ctx.checkout(ctx.data.branch.base)


async def begin_on_pull(ctx: StepContext) -> None:
    """Find the head of the pull request that is the task's subject, and where it left its base."""
    data = ctx.data
    await ctx.look()
    if data.branch.head:
        return
    await ctx.find_base()
    [data.branch.head] = await ctx.destination.fetch(f"refs/pull/{ctx.task.subject.number}/head")
    base = await ctx.mirror.merge_base(data.branch.base, data.branch.head)
    if base is None:
        raise StopStep(State.FAILED, reasons.UNRELATED)
    data.branch.base = base
    await ctx.save()


async def repository_facts(
    ctx: StepContext, *, labels: bool = False, people: bool = False, own_issues: bool = False
) -> RepositoryFacts:
    """The issues, labels and people that a role may name. Labels that start work or show a state are left out."""
    if (repo := ctx.repo) is None:
        return RepositoryFacts()
    issues, login = await repo.issues.latest(MOST_ISSUES), (await repo.identity()).login
    issues = [issue for issue in issues if issue.user.login == login or not own_issues]
    reserved = {ctx.data.config.label.casefold(), *(hook.name for hook in ctx.service.supplied(ReservedLabel))}
    return RepositoryFacts(
        {
            label.name: label.description
            for label in (await repo.issues.labels() if labels else [])
            if label.name.casefold() not in reserved and not label.name.startswith("autodev:")
        },
        {issue.number: issue.title for issue in issues if issue.number != ctx.task.subject.number},
        (await repo.issues.assignable())[:MOST_PEOPLE] if people else [],
    )


async def announce(
    ctx: StepContext, name: str, key: str, *, kind: str, title: str, summary: str, number: int | None
) -> None:
    """Raise the event `autodev.NAME`. `number` is the issue or pull request where there is more to read."""
    repo = ctx.repo
    payload = {
        "task_id": ctx.task.id,
        "subject": ctx.task.subject.key,
        "kind": kind,
        "title": title,
        "summary": ctx.service.redact(summary)[:1000],
        "number": number,
        "url": f"{repo.hosts.web}/{repo.ref.name}/issues/{number}" if repo and number else None,
    }
    await ctx.service.announce(name, key, payload, ctx.task.subject.repository)


async def open_issue(
    ctx: StepContext, key: str, title: str, body: str, labels: Sequence[str], *, kind: str, summary: str
) -> int:
    """Open an issue once for each key, and announce it."""
    assert ctx.repo
    number = await ctx.repo.issues.open_once(key, text.plain(title), body, labels)
    cause = f"{ctx.repo.ref.id}/{key}"
    await announce(ctx, "issue_opened", cause, kind=kind, title=title, summary=summary, number=number)
    return number
