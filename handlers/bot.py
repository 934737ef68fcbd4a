"""AutoDev's own bot, loaded through the entry point `autodev.plugins` like anybody's."""

from autodev.app.routing import Router
from autodev.handlers import (
    approval,
    check_run,
    cleanup,
    commands,
    core,
    installation,
    issues,
    kinds,
    measures,
    pull_request,
)
from autodev.handlers.chat import routes as chat
from autodev.handlers.exposure import routes as exposure
from autodev.handlers.goals import routes as goals
from autodev.handlers.governance import commands as governing
from autodev.handlers.jobs import routes as jobs
from autodev.handlers.page import budgets
from autodev.handlers.roles import routes as roles
from autodev.handlers.steps.pull_kinds import plan_repair, plan_revert
from autodev.handlers.steps.review import review_on_request
from autodev.handlers.steps.split import split
from autodev.handlers.trackers import routes as trackers
from autodev.handlers.work import REPAIR, REVERT, REVIEW, SPLIT

router = Router()
router.include(core.router, issues.router, pull_request.router, check_run.router, installation.router, approval.router)
router.include(commands.router, governing.router, roles.router, jobs.router, goals.router, exposure.router)
router.include(chat.router, trackers.router, budgets.router, measures.router, cleanup.router)
router.kinds += [
    kinds.changing(REPAIR, plan_repair),
    kinds.changing(REVERT, plan_revert),
    kinds.aside(REVIEW, review_on_request),
    kinds.aside(SPLIT, split),
]
