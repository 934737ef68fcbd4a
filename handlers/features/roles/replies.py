"""`ask`: a question about a repository, answered from its code by an agent that can only read."""

from urllib.parse import quote

from autodev.agents.roles.answerer import ANSWERER, Answer, Source, answerer_brief
from autodev.app import Router
from autodev.app.core.states import State
from autodev.app.core.task import Outcome, Task
from autodev.app.framework.calls import command
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Publication
from autodev.app.github import text
from autodev.app.github.issues import MOVED_OR_GONE, unless
from autodev.handlers.commands import directs, with_remark
from autodev.handlers.features.chat import words
from autodev.handlers.features.chat.targets import name_of
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.agent import assignment, consult
from autodev.handlers.pipeline.context import StepContext, step
from autodev.handlers.pipeline.publish import publish_single_step
from autodev.handlers.pipeline.single_step import base_checkout
from autodev.handlers.pipeline.starting import Order
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import replies

ASK = "ask"

router = Router()


@command(router, "ask QUESTION")
@directs
async def ask(order: Order) -> str | None:
    """Answer QUESTION from the code on the default branch. It changes nothing."""
    if order.call.subject.repository is None:
        return replies.NEEDS_REPOSITORY
    question = with_remark(order.call, order.call.arguments)
    return await order.start(ASK, instruction=question) if question else words.ASK_SOMETHING


@step
async def answer_question(ctx: StepContext) -> Outcome:
    checkout = await base_checkout(ctx)
    files = await checkout.mirror.files(checkout.commit)
    brief = answerer_brief(await assignment(ctx), ctx.data.request.instruction, files)
    found = await consult(ctx, ctx.name(ASK), ANSWERER, brief, checkout)
    await ctx.storage.put(ctx.name("answer"), found.model_dump())
    return ctx.go(State.COMPLETED, words.ANSWERED)


async def answer_of(service: Service, task: Task) -> Answer | None:
    stored = await service.storage(task.id).get(f"{task.run}/answer")
    return Answer.model_validate(stored) if stored else None


def url_of(source: Source, task: Task, web: str) -> str:
    return f"{web}/{name_of(task.subject)}/blob/{TaskData.of(task).branch.base}/{quote(source.path)}#L{source.line}"


async def show_answer(publication: Publication) -> None:
    """A question that was asked on GitHub is answered there."""
    service, task = publication.service, publication.task
    repository, number = task.subject.repository, task.subject.number
    if repository and number and task.state == State.COMPLETED and (found := await answer_of(service, task)):
        repo, key = service.github.repository(repository), f"answer:{task.id}"
        cited = (f"- [{text.code(str(each))}]({url_of(each, task, repo.hosts.web)})" for each in found.sources)
        body = "\n".join([text.block(found.answer), "", *cited])
        with unless(*MOVED_OR_GONE):
            await publication.show(key, True, lambda _: repo.issues.comment_once(number, key, body))
    await publish_single_step(publication)


router.supply(kinds.single_step_kind(ASK, answer_question, show_answer))
