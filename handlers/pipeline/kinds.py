"""Which step runs in which state, for each kind of task. Start reading the pipeline here.

This router is all that `autodev run` loads, so it listens to no event and notifies nobody.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from autodev.app import Router
from autodev.app.core.task import ENDED, Json, State, Task
from autodev.app.framework.page import Question, TaskPage
from autodev.app.framework.service import Resource, Service
from autodev.app.framework.steps import Kind, Publication
from autodev.handlers.pipeline.agent_runtime import agent_runtime
from autodev.handlers.pipeline.context import StepFunction, run_step
from autodev.handlers.pipeline.engines import engines
from autodev.handlers.pipeline.hooks import Describe
from autodev.handlers.pipeline.publish import publish
from autodev.handlers.pipeline.steps.change import code, fix, revise
from autodev.handlers.pipeline.steps.end import abandon, clean_up
from autodev.handlers.pipeline.steps.foreign import plan_repair
from autodev.handlers.pipeline.steps.plan import plan
from autodev.handlers.pipeline.steps.review import review, review_on_request
from autodev.handlers.pipeline.steps.watch import watch
from autodev.handlers.task.data import REPAIR, RESOLVE, REVIEW, TaskData
from autodev.handlers.task.replying import queued_reply
from autodev.handlers.views import replies

Publisher = Callable[[Publication], Awaitable[None]]


async def describe(service: Service, task: Task) -> TaskPage:
    for hook in service.supplied(Describe):
        return await hook.run(service, task)
    return TaskPage(TaskData.of(task).request.title)


def _kind(name: str, steps: Mapping[State, StepFunction], publisher: Publisher) -> Kind:
    given = {**steps, State.PAUSED: watch, **dict.fromkeys(ENDED, clean_up)}
    every = {state: partial(run_step, function) for state, function in given.items()}
    return Kind(name, every, publisher, abandon, describe, first=next(iter(steps)), question=_question)


def _question(task: Task, unread: Sequence[Json]) -> Question | None:
    if (pause := TaskData.of(task).pause) is None:
        return None
    reply = queued_reply(pause, unread)
    queued = replies.deed(reply, pause) if reply else ""
    return Question(pause.text, pause.version if pause.approvable else "", pause.shown, pause.version, queued)


def patch_kind(name: str, plan: StepFunction) -> Kind:
    """A kind that leads to a patch."""
    steps = {
        State.NEW: plan,
        State.PLANNING_DONE: code,
        State.WAITING_TESTS: watch,
        State.TESTS_FAILED: fix,
        State.READY_FOR_REVIEW: review,
        State.CHANGES_REQUESTED: revise,
        State.WAITING_HUMAN_REVIEW: watch,
    }
    return _kind(name, steps, publish)


async def unpublished(_publication: Publication) -> None:
    """The publisher of a kind that shows on the dashboard alone."""


def single_step_kind(name: str, step: StepFunction, publisher: Publisher = publish) -> Kind:
    """A kind of one step, which changes no code and has no status comment or label of its own."""
    return _kind(name, {State.RUNNING: step}, publisher)


router = Router()
router.supply(Resource(agent_runtime), Resource(engines))
router.supply(patch_kind(RESOLVE, plan), patch_kind(REPAIR, plan_repair), single_step_kind(REVIEW, review_on_request))
