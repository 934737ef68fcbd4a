"""The part of the bot that turns a request into a patch. `autodev run` loads no more, so it hears and tells nobody."""

from autodev.app import Router
from autodev.app.framework.service import Resource
from autodev.handlers.pipeline import engines, kinds
from autodev.handlers.pipeline.runtime import agent_runtime
from autodev.handlers.pipeline.steps.plan import plan
from autodev.handlers.task.data import RESOLVE

router = Router()
router.supply(Resource(agent_runtime))
router.include(engines.router)
router.supply(kinds.patch_kind(RESOLVE, plan))
