"""Alerts the operator when their account with a model's vendor runs out of credit or reaches its limit."""

from autodev.agents.models import AccountSpent
from autodev.agents.models.interface import split_id
from autodev.app.core.logs import logger
from autodev.app.framework.service import Service

RETRY_SECONDS = 900
# The ledger's name for a call that only asks whether there is money again.
PROBE = "account-check"
# Holds, for each back end whose account is spent, when that was first seen.
SPENT = "spent-accounts"
# Holds, for a task, the run and the number of its last pause for this cause.
PAUSED = "account-pause"

# For anybody to read, so without the vendor's words, which may name the account.
REFUSED = "The operator's account with the model's vendor is out of credit or at its spending limit."
WAITING = (
    f"{REFUSED} The operator has been alerted, and the work so far is kept. "
    f"I check every {RETRY_SECONDS // 60} minutes, and go on when the model answers again."
)


async def alert_operator(service: Service, spent: AccountSpent) -> None:
    """Raise one alert, however many calls are refused, until one is answered again."""
    back_end, now = split_id(spent.model_id)[0], service.clock.now()
    since = await service.storage(SPENT).update(back_end, lambda known: known or now)
    text = f"{service.redact(str(spent)).rstrip('.')}. Work waits until you add credit or raise the limit."
    if since == now:
        logger(__name__).error(text)
    await service.announce("alert", f"account:{back_end}:{since}", {"name": "account_spent", "text": text})


async def note_answer(service: Service, model_id: str, asked_at: float) -> None:
    """Note that the account has money again. A call that began before it ran out does not show that."""
    accounts, back_end = service.storage(SPENT), split_id(model_id)[0]
    if (since := await accounts.get(back_end)) and since < asked_at:
        await accounts.delete(back_end)
