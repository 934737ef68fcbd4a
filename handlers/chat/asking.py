"""`ask`: a question about a repository, answered from its code by an agent that can only read."""

from urllib.parse import quote

from autodev.agents.answerer import ANSWERER, Answer, Source, answerer_brief
from autodev.app.github import text
from autodev.app.github.issues import MOVED_OR_GONE, unless
from autodev.app.routing import Router
from autodev.app.service import Service
from autodev.app.tasks.states import State
from autodev.app.tasks.steps import Publication
from autodev.app.tasks.task import Outcome, Task
from autodev.handlers import kinds
from autodev.handlers.chat import words
from autodev.handlers.chat.targets import name_of
from autodev.handlers.commands import directs, with_remark
from autodev.handlers.publish import publish_aside
from autodev.handlers.roles.common import base_checkout
from autodev.handlers.starting import Order
from autodev.handlers.steps.agent import assignment, consult
from autodev.handlers.steps.run import Run, step
from autodev.handlers.views import replies
from autodev.handlers.work import Work

ASK = "ask"

router = Router()


@router.command("ask QUESTION")
@directs
async def ask(order: Order) -> str | None:
    """Answer QUESTION from the code on the default branch. It changes nothing."""
    if order.call.subject.repository is None:
        return replies.NEEDS_REPOSITORY
    question = with_remark(order.call, order.call.arguments)
    return await order.start(ASK, instruction=question) if question else words.ASK_SOMETHING


@step
async def answer_question(run: Run) -> Outcome:
    checkout = await base_checkout(run)
    files = await checkout.mirror.files(checkout.commit)
    brief = answerer_brief(await assignment(run), run.work.asked.instruction, files)
    found = await consult(run, run.name(ASK), ANSWERER, brief, checkout)
    await run.storage.put(run.name("answer"), found.model_dump())
    return run.go(State.COMPLETED, words.ANSWERED)


async def answer_of(service: Service, task: Task) -> Answer | None:
    stored = await service.storage(task.id).get(f"{task.run}/answer")
    return Answer.model_validate(stored) if stored else None


def url_of(source: Source, task: Task, web: str) -> str:
    return f"{web}/{name_of(task.subject)}/blob/{Work.of(task).base}/{quote(source.path)}#L{source.line}"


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
    await publish_aside(publication)


router.kinds.append(kinds.aside(ASK, answer_question, show_answer))
