"""From the command line's options to a trial that is ready to run."""

import asyncio
import contextlib
import fcntl
import hashlib
import math
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.workspace import Workspaces
from autodev.agents.workspace.folders import delete
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.handlers.cli import local
from autodev.handlers.cli.trials.attempt import Stage
from autodev.handlers.cli.trials.examiner import Examiner
from autodev.handlers.cli.trials.results import Results
from autodev.handlers.cli.trials.trial import Trial
from autodev.handlers.pipeline.models import at_vendors
from autodev.handlers.pipeline.runtime import open_environments, start_sandbox
from autodev.handlers.task.settings import BotSettings


@dataclass(frozen=True)
class Options:
    output: Path
    budget: float
    max_cost: float | None = None
    limit: int | None = None
    test_command: str | None = None

    def __post_init__(self) -> None:
        for name, amount in {"--budget": self.budget, "--max-cost": self.max_cost}.items():
            if amount is not None and not 0 < amount < math.inf:
                raise SetupError(f"{name} must be an amount above 0.")


def trials_folder() -> Path:
    return local.cache_folder() / "trials"


def name_for(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


@contextlib.asynccontextmanager
async def open_trial(
    options: Options, config_file: Path | None, environ: Mapping[str, str], say: Callable[[str], None]
) -> AsyncIterator[Trial]:
    name, workspaces = name_for(options.output), Workspaces(trials_folder())
    environ = await local.with_local_sandbox(environ, say)
    settings = BotSettings.load(environ)
    config = local.read_config(config_file, settings, options.test_command, say)
    sandbox = await start_sandbox(settings, ServiceSettings.load(environ))
    environments = open_environments(settings, environ, sandbox, workspaces)
    examiner = Examiner(workspaces, environments, config, name, settings.test_seconds, say)
    model = "+".join(settings.models_in_use())
    stage = Stage(workspaces.root / "stages" / name)
    with _alone(stage.folder.with_suffix(".lock"), options.output):
        results = Results(options.output, model, at_vendors(environ))
        try:
            yield Trial(
                environ, examiner, stage, results, options.budget, options.max_cost or settings.max_cost_usd, say
            )
        finally:
            await asyncio.to_thread(delete, stage.folder)
            await workspaces.remove(name)


@contextlib.contextmanager
def _alone(lock: Path, output: Path) -> Iterator[None]:
    """Two runs on one output file would each spend the whole budget."""
    lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with lock.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"Another run is writing {output}. Wait for it, or give another --output.") from None
        yield
