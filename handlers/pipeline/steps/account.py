"""Whether a task that waits for a spent account can go on. Its step is not run to find out, as that would show."""

from autodev.agents.models import Conversation, ModelError, ModelUnavailable, OverBudget, UserTurn, ask
from autodev.handlers.pipeline.budgets.account import PROBE
from autodev.handlers.pipeline.budgets.meter import LedgerMeter
from autodev.handlers.pipeline.context import StepContext

GREETING = Conversation("", (UserTurn("Hi"),))
PROBE_TOKENS = 16  # The least that OpenAI takes.
# An account may have enough left for a greeting and not for the work. That must not make a tight loop.
REST_SECONDS = 60


async def is_still_spent(ctx: StepContext, model_id: str) -> bool:
    if model_id not in ctx.runtime.settings.models_in_use():  # The operator has moved to another.
        return False
    if ctx.now - ctx.task.changed_at < REST_SECONDS:
        return True
    meter = LedgerMeter(ctx.service, ctx.storage, PROBE, ctx.task.subject.repository)
    try:
        await ask(ctx.runtime.model, meter, model_id, GREETING, max_tokens=PROBE_TOKENS, retry_waits=())
    except (ModelUnavailable, ModelError, OverBudget) as fault:
        return isinstance(fault, ModelUnavailable)  # The step itself deals with the others.
    return False
