"""The one step and the reply of every `CommandRole`, such as the answerer behind `/autodev ask`."""

from typing import Any
from urllib.parse import quote

from autodev.agents.roles.coder import Feedback
from autodev.agents.roles.command import CommandRole, Reply
from autodev.agents.roles.registry import ROLES
from autodev.app.core.task import Outcome, State, Task
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Publication
from autodev.app.github import text
from autodev.app.github.api import unless
from autodev.app.github.issues import MOVED_OR_GONE
from autodev.handlers.features.roles import wording
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.hooks import TaskResult
from autodev.handlers.pipeline.publish import answer_requester, publish
from autodev.handlers.pipeline.single_step import base_checkout, begin_on_pull
from autodev.handlers.pipeline.threads import waiting_threads
from autodev.handlers.task.data import TaskData
from autodev.handlers.views.markdown import bullets, joined

# By command, which is also the kind of task.
COMMAND_ROLES: dict[str, CommandRole[Any]] = {
    role.command: role for role in ROLES.values() if isinstance(role, CommandRole)
}


async def run_command_role(ctx: StepContext) -> Outcome:
    role, branch, diff, thread = COMMAND_ROLES[ctx.task.kind], ctx.data.branch, "", None
    # A role that can run commands would need the pull request's set-up, which may be a stranger's.
    if not any(tool.writes for tool in role.tools) and (base := await _base_of_open_pull(ctx)):
        branch.base_name = base
        await begin_on_pull(ctx)
        checkout, thread = await ctx.checkout(branch.head), await _thread(ctx)
        diff = (await ctx.mirror.diff(branch.base, branch.head)).text
    else:
        checkout = await base_checkout(ctx)
    files = await checkout.mirror.files(checkout.commit)
    agent_input = role.agent_input(await describe_task(ctx), ctx.data.request.instruction, files, diff, thread)
    result = await run_role(ctx, ctx.name(role.command), role, agent_input, checkout)
    await ctx.storage.put(ctx.name("answer"), role.show(result).model_dump())
    return ctx.go(State.COMPLETED, wording.ANSWERED)


async def _base_of_open_pull(ctx: StepContext) -> str | None:
    issue = ctx.repo and ctx.task.subject.number and await ctx.repo.issues.get(ctx.task.subject.number)
    if not (ctx.repo and issue and issue.pull_request and issue.state == "open"):
        return None
    return (await ctx.repo.pulls.get(issue.number)).base.ref


async def _thread(ctx: StepContext) -> Feedback | None:
    if not (ctx.repo and ctx.task.subject.number and (asked := ctx.data.terms.thread)):
        return None
    threads = [each for each in await ctx.repo.pulls.threads(ctx.task.subject.number) if each.holds(asked)]
    return next(iter(await waiting_threads(ctx.repo, threads, ctx.data.config, asked=asked)), None)


async def read_reply(service: Service, task: Task) -> TaskResult | None:
    repository = task.subject.repository
    if not (repository and (stored := await service.storage(task.id).get(f"{task.run}/answer"))):
        return None
    reply = Reply.model_validate(stored)
    branch = TaskData.of(task).branch
    files = f"{service.github.hosts.web}/{repository.name}/blob/{branch.head or branch.base}"
    links = {str(source): f"{files}/{quote(source.path)}#L{source.line}" for source in reply.sources}
    return TaskResult(text.block(service.redact(reply.answer)), links)


async def publish_reply(publication: Publication) -> None:
    """Reply on GitHub, if the command was given there."""
    service, task = publication.service, publication.task
    if task.subject.number and task.state == State.COMPLETED and (reply := await read_reply(service, task)):
        sources = bullets(f"[{text.code(label)}]({url})" for label, url in reply.links.items())
        with unless(*MOVED_OR_GONE):
            await answer_requester(publication, f"answer:{task.id}", joined(reply.markdown, sources))
    await publish(publication)
