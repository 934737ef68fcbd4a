"""The part of the bot that turns a request into a patch. `autodev run` loads no more, so it hears and tells nobody."""

from autodev.app.routing import Router
from autodev.handlers import engines, kinds
from autodev.handlers.steps.plan import plan
from autodev.handlers.work import RESOLVE
from autodev.handlers.workshop import workshop

router = Router()
router.resources.append(workshop)
router.include(engines.router)
router.kinds.append(kinds.changing(RESOLVE, plan))
