"""Opens what agents need, once, when the service starts: the models, the sandbox and the folder of checkouts."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cachetools import LRUCache

from autodev.agents.environment import Environments, Network
from autodev.agents.locate.hints import Locator
from autodev.agents.models import Model
from autodev.agents.projects import Project
from autodev.agents.sandbox import Limits, Sandbox, SandboxUnavailable
from autodev.agents.sandbox.selection import open_sandbox
from autodev.agents.workspace import Workspaces
from autodev.app.core.errors import SetupError
from autodev.app.core.logs import logger
from autodev.app.core.settings import ServiceSettings, database_file
from autodev.app.framework.service import Service
from autodev.handlers.pipeline.back_ends import missing_credential, model_variables, open_model
from autodev.handlers.task.settings import BotSettings


@dataclass
class AgentRuntime:
    settings: BotSettings
    model: Model
    sandbox: Sandbox
    workspaces: Workspaces
    environments: Environments
    progress: Callable[[str], None] = field(default_factory=lambda: logger(__name__).debug)
    locator: Locator = field(default_factory=Locator)
    # The recipes that a tree suggests, by its id and the configuration. Every step asks for them.
    projects: LRUCache[tuple[str, str], list[Project]] = field(default_factory=lambda: LRUCache(32))


async def start_sandbox(settings: BotSettings, service_settings: ServiceSettings) -> Sandbox:
    private = [service_settings.data_dir, database_file(service_settings), service_settings.private_key_file]
    return await open_sandbox(
        settings.sandbox,
        mounts=[Path(mount).expanduser() for mount in settings.sandbox_mounts],
        env=settings.sandbox_env,
        image=settings.sandbox_image,
        limits=Limits(memory=settings.sandbox_memory_mb * 2**20, processes=settings.sandbox_processes),
        private=[path.expanduser() for path in private if path],
    )


def open_environments(
    settings: BotSettings, environ: Mapping[str, str], sandbox: Sandbox, workspaces: Workspaces
) -> Environments:
    try:
        return Environments(
            workspaces.root / "environments",
            sandbox,
            workspaces,
            Network.from_environment(environ, settings.setup_hosts),
            {name: value.get_secret_value() for name, value in settings.setup_credentials.items()},
            settings.setup_seconds,
            settings=settings.setup_env,
            channel=None if settings.toolchain_channel == "off" else settings.toolchain_channel,
        )
    except ValueError as error:
        raise SetupError(f"Check the AUTODEV_SETUP_ settings: {error}") from error


@contextlib.asynccontextmanager
async def agent_runtime(service: Service) -> AsyncIterator[AgentRuntime]:
    settings = service.settings_of(BotSettings)
    without_sandbox = settings.model_copy(update={"sandbox": "none"})  # A web node runs no step.
    try:
        sandbox = await start_sandbox(settings if service.works else without_sandbox, service.settings)
    except SandboxUnavailable as error:
        raise SetupError(str(error)) from error
    if service.works and (missing := missing_credential(model_variables(service))):
        logger(__name__).warning(f"{missing} is not set: webhooks are handled, but every task will fail")
    workspaces = Workspaces(service.settings.data_dir.expanduser())
    workspaces.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    environments = open_environments(settings, service.variables(*Network.VARIABLES), sandbox, workspaces)
    model = open_model(model_variables(service))
    try:
        yield AgentRuntime(settings, model, sandbox, workspaces, environments)
    finally:
        await model.close()
