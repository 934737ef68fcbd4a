"""The one step and the reply of every `CommandRole`, such as the answerer behind `/autodev ask`."""

from typing import Any
from urllib.parse import quote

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
from autodev.handlers.pipeline.single_step import base_checkout
from autodev.handlers.task.data import TaskData
from autodev.handlers.views.markdown import bullets, joined

# By command, which is also the kind of task.
COMMAND_ROLES: dict[str, CommandRole[Any]] = {
    role.command: role for role in ROLES.values() if isinstance(role, CommandRole)
}


async def run_command_role(ctx: StepContext) -> Outcome:
    role, checkout = COMMAND_ROLES[ctx.task.kind], await base_checkout(ctx)
    files = await checkout.mirror.files(checkout.commit)
    agent_input = role.agent_input(await describe_task(ctx), ctx.data.request.instruction, files)
    result = await run_role(ctx, ctx.name(role.command), role, agent_input, checkout)
    await ctx.storage.put(ctx.name("answer"), role.show(result).model_dump())
    return ctx.go(State.COMPLETED, wording.ANSWERED)


async def read_reply(service: Service, task: Task) -> TaskResult | None:
    repository = task.subject.repository
    if not (repository and (stored := await service.storage(task.id).get(f"{task.run}/answer"))):
        return None
    reply = Reply.model_validate(stored)
    files = f"{service.github.hosts.web}/{repository.name}/blob/{TaskData.of(task).branch.base}"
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
