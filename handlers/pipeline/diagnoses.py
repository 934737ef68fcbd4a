"""Checks that the agents have what they need: their models, and a sandbox."""

import shutil
from collections.abc import Mapping

from autodev.agents.models import ModelError, ModelUnavailable
from autodev.agents.sandbox import SandboxUnavailable
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.framework.diagnosis import Diagnosis
from autodev.handlers.pipeline.agent_runtime import start_sandbox
from autodev.handlers.pipeline.back_ends import missing_credential, open_model
from autodev.handlers.task.settings import BotSettings

KEY_PAGES = {
    "ANTHROPIC_API_KEY": "https://console.anthropic.com/settings/keys",
    "OPENAI_API_KEY": "https://platform.openai.com/api-keys",
}


async def diagnose_models(environ: Mapping[str, str]) -> list[Diagnosis]:
    try:
        model = open_model(environ)
    except SetupError as error:
        return [Diagnosis("model", "is not set up", str(error))]
    found, link = [], KEY_PAGES.get(missing_credential(environ) or "", "")
    try:
        for name in BotSettings.load(environ).models_in_use():
            try:
                found.append(Diagnosis(f"model {name}", await model.check(name)))
            except (ModelError, ModelUnavailable) as error:
                found.append(Diagnosis(f"model {name}", "cannot be used", str(error), link))
    finally:
        await model.close()
    return found


async def diagnose_sandbox(bot: BotSettings, settings: ServiceSettings) -> Diagnosis:
    if not shutil.which("git"):
        return Diagnosis("sandbox", "git is not on PATH", "Install git.")
    try:
        sandbox = await start_sandbox(bot, settings)
    except SandboxUnavailable as error:
        return Diagnosis("sandbox", f"{bot.sandbox} does not start", str(error))
    return Diagnosis("sandbox", f"{bot.sandbox} starts" if sandbox.executes else "none: only CI will run tests")
