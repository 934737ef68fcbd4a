"""The steps of the set-up that only the bot knows: the model's key and the sandbox."""

from autodev.agents.models import split_id
from autodev.app.framework.diagnosis import Diagnosis, Findings, SetupCheck
from autodev.app.framework.service import Service
from autodev.handlers.pipeline.back_ends import missing_credential, model_variables
from autodev.handlers.pipeline.diagnoses import diagnose_models, diagnose_sandbox
from autodev.handlers.pipeline.spending import SPENT
from autodev.handlers.task.settings import BotSettings

KEY, CREDIT, SANDBOX = "Model key", "Model credit", "Sandbox"
# A node that only receives needs neither a key nor a sandbox.
ELSEWHERE = [Diagnosis("workers", "not checked on this node: run `autodev doctor` on a worker")]


async def check_key(service: Service) -> Findings:
    variables = model_variables(service)
    if not service.works:
        return {KEY: ELSEWHERE}
    # Some vendors can only be checked by a call, and a pause promises that there is none.
    if await service.is_paused(None) and not missing_credential(variables):
        return {}
    return {KEY: await diagnose_models(variables)}


async def check_credit(service: Service) -> Findings:
    """A key passes its check with no money behind it, so this goes by the calls that were refused."""
    in_use = {split_id(name)[0] for name in service.settings_of(BotSettings).models_in_use()}
    spent = sorted(in_use & set(await service.storage(SPENT).items()))
    cure = "Add credit, or raise the account's limit. Work then goes on, and this holds once a model has answered."
    faults = [Diagnosis(f"account at {name}", "refused its last call for want of credit", cure) for name in spent]
    return {CREDIT: faults or [Diagnosis("account", "has refused no call for want of credit", is_tried=False)]}


async def check_sandbox(service: Service) -> Findings:
    if not service.works:
        return {SANDBOX: ELSEWHERE}
    return {SANDBOX: [await diagnose_sandbox(service.settings_of(BotSettings), service.settings)]}


SETUP_CHECKS = (
    SetupCheck([KEY], check_key, seconds=600, costly=True),
    SetupCheck([CREDIT], check_credit),
    SetupCheck([SANDBOX], check_sandbox, seconds=600),
)
