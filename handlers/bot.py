"""AutoDev's own bot, loaded through the entry point `autodev.plugins` like anybody's."""

from autodev.app import Router
from autodev.app.tasks.states import ENDED, State
from autodev.app.tasks.steps import Kind
from autodev.handlers import approval, check_run, commands, installation, issues, pull_request
from autodev.handlers.publish import publish
from autodev.handlers.steps.plan import plan
from autodev.handlers.steps.pull_kinds import plan_repair, plan_revert
from autodev.handlers.steps.review import review, review_on_request
from autodev.handlers.steps.tidy import discard, tidy
from autodev.handlers.steps.watch import watch
from autodev.handlers.steps.write import code, fix, revise
from autodev.handlers.work import REPAIR, RESOLVE, REVERT, REVIEW
from autodev.handlers.workshop import workshop

_ENDING = dict.fromkeys(ENDED, tidy)
_TO_A_PULL_REQUEST = {
    State.PLANNING_DONE: code,
    State.WAITING_TESTS: watch,
    State.TESTS_FAILED: fix,
    State.READY_FOR_REVIEW: review,
    State.CHANGES_REQUESTED: revise,
    State.WAITING_HUMAN_REVIEW: watch,
    State.PAUSED: watch,
    **_ENDING,
}

router = Router()
router.include(issues.router, pull_request.router, check_run.router, commands.router)
router.include(installation.router, approval.router)
router.resources.append(workshop)
router.kinds += [
    Kind(RESOLVE, {State.NEW: plan, **_TO_A_PULL_REQUEST}, publish, discard),
    Kind(REPAIR, {State.NEW: plan_repair, **_TO_A_PULL_REQUEST}, publish, discard),
    Kind(REVERT, {State.NEW: plan_revert, **_TO_A_PULL_REQUEST}, publish, discard),
    Kind(REVIEW, {State.RUNNING: review_on_request, **_ENDING}, publish, discard, first=State.RUNNING),
]
