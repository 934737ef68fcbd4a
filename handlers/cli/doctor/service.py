"""Whether this machine can run the service."""

from collections.abc import Mapping

from autodev.app.core.clock import Clock
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings, database_file
from autodev.app.framework.diagnosis import Diagnosis
from autodev.app.github.app import open_app
from autodev.app.ops.doctor import diagnose_github, diagnose_machine
from autodev.handlers.pipeline.diagnoses import diagnose_models, diagnose_sandbox
from autodev.handlers.task.settings import BotSettings


async def check_service(environ: Mapping[str, str]) -> list[Diagnosis]:
    settings, bot = ServiceSettings.load(environ), BotSettings.load(environ)
    return [
        *await _github(settings),
        *await diagnose_models(environ),
        await diagnose_sandbox(bot, settings),
        *diagnose_machine(environ),
    ]


async def _github(settings: ServiceSettings) -> list[Diagnosis]:
    started, clock = (database_file(settings) or settings.data_dir.expanduser()).exists(), Clock()
    try:
        async with open_app(settings, clock) as app:
            found = await diagnose_github(app, settings, clock, started=started)
    except SetupError as error:
        return [Diagnosis("credentials", "not usable", str(error))]
    return [each for step in found.values() for each in step]
