"""Run cases one after another within a total budget, going on from whatever the output file holds."""

import asyncio
import base64
import contextlib
import hashlib
import math
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from autodev.agents.models import ContextFull, Model, ModelError, ModelRequest, ModelUnavailable, Reply
from autodev.agents.workspace import GitError, Mirror, Workspaces
from autodev.agents.workspace.folders import delete
from autodev.agents.workspace.locks import try_lock
from autodev.app.cli.terminal import say
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.core.task import State, Task
from autodev.handlers.cli import local
from autodev.handlers.cli.evaluation.results import EvaluationReport, Results, make_report
from autodev.handlers.cli.local import LocalTask
from autodev.handlers.destinations.local import mirror_of
from autodev.handlers.pipeline.agent_runtime import agent_runtime, open_environments, start_sandbox
from autodev.handlers.pipeline.back_ends import at_vendors
from autodev.handlers.pipeline.grading import CaseStatus, Grader, GradingCriteria, Ungradable
from autodev.handlers.task.change import Tries
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.endings import ReasonCode, gave_up
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import local as view

OUT_OF_BUDGET = "What is left of the budget is too little for the next case. Go on with a larger --budget."


@dataclass(frozen=True)
class Case:
    """One task with a known answer. The agents are given `request` and `base`, and nothing else."""

    id: str
    request: str
    source: str
    base: str
    criteria: Callable[[], Awaitable[GradingCriteria]]


class AgentFolder:
    """The agents' data folder, which holds nothing later than the base of the case at hand."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._last: tuple[Mirror, str] | None = None

    async def clear_for(self, mirror: Mirror, base: str) -> None:
        """Empty the folder for a case. Set-up and the index hold a commit's code, so only its descendants keep them."""
        last, self._last = self._last, (mirror, base)
        goes_on = last and last[0] is mirror and await mirror.is_ancestor(last[1], base)
        for stale in [self.folder / "mirrors", self.folder / "checkouts"] if goes_on else [self.folder]:
            await asyncio.to_thread(delete, stale)


class _WatchedModel:
    """A model that notes its API's faults, since a task ends as failed whether the agents or the API were to blame."""

    def __init__(self, model: Model, before_call: Callable[[], Awaitable[None]]) -> None:
        self.model, self.before_call = model, before_call
        self.price, self.check, self.close = model.price, model.check, model.close
        self.fault, self.answered = "", False

    async def respond(self, request: ModelRequest) -> Reply:
        await self.before_call()
        if not self.answered:
            self.fault = self.fault or "The model's API did not answer."
        try:
            reply = await self.model.respond(request)
        except (ModelError, ModelUnavailable) as error:
            self.fault = "" if isinstance(error, ContextFull) else str(error)
            raise
        self.fault, self.answered = "", True
        return reply


class _Stop(Exception):
    """No later case would fare better."""


@dataclass(frozen=True)
class CaseRunner:
    environ: Mapping[str, str]
    grader: Grader
    agent_folder: AgentFolder
    results: Results
    budget: float
    cap: float

    async def fetch(self, source: str, ref: str) -> tuple[Mirror, str]:
        """Fetch a commit into the grader's own mirror of a repository, and return both."""
        mirror = mirror_of(self.grader.workspaces, source)
        [commit] = await mirror.fetch(source, [ref])
        return mirror, commit

    async def run(self, cases: Sequence[Case]) -> EvaluationReport:
        """Run the unfinished cases, and report on all."""
        stopped = ""
        for number, case in enumerate(cases, 1):
            if self.results.of(case.id).finished:
                continue
            say(f"Case {number} of {len(cases)}: {case.id}")
            try:
                if self.results.of(case.id).status == CaseStatus.NOT_ATTEMPTED:
                    await self._attempt(case)
            except _Stop as stop:
                stopped = str(stop)
                break
            if self.results.of(case.id).status == CaseStatus.TO_GRADE:
                await self._grade(case)
            say(f"{case.id}: {self.results.of(case.id).status}. ${self.results.spent:.2f} spent in all")
        return make_report(self.results, [case.id for case in cases], self.budget, stopped)

    async def _attempt(self, case: Case) -> None:
        """Have the agents try a case. Unless the attempt breaks down, their patch is stored for grading."""
        earlier, cap = self.results.of(case.id), min(self.cap, self.budget - self.results.spent)
        if cap <= 0 or (cap < self.cap and cap <= earlier.outgrew_usd):
            raise _Stop(OUT_OF_BUDGET)
        update = partial(self.results.update, case.id)
        try:
            mirror, _ = await self.fetch(case.source, case.base)
        except GitError as error:
            update(reason=f"Cannot fetch {case.base[:12]}: {error}")
            return
        await self.agent_folder.clear_for(mirror, case.base)
        started = time.monotonic()

        def charge(usd: float) -> None:
            seconds = earlier.seconds + time.monotonic() - started
            update(cost_usd=earlier.cost_usd + usd, seconds=seconds, reason="Interrupted.")

        charge(0)  # An output file that cannot be written is found out before anything is paid.
        task, patch, fault = await self._run_agents(case, mirror, cap, charge)
        if patch is not None:
            self.results.keep_patch(case.id, patch)
        elif fault:
            update(reason=fault)
            raise _Stop(fault)
        elif task.reason_code == ReasonCode.OVER_BUDGET and cap < self.cap:
            update(reason="Stopped by the total budget.", outgrew_usd=cap)
            raise _Stop(OUT_OF_BUDGET)
        elif task.reason_code == ReasonCode.OVER_BUDGET:
            self.results.keep_patch(case.id, b"", f"The next model call could pass the cap of ${cap:.2f}.")
        elif task.state == State.FAILED and not gave_up(task):
            update(reason=task.reason)
        else:
            self.results.keep_patch(case.id, b"", task.reason)

    async def _run_agents(
        self, case: Case, source: Mirror, cap: float, charge: Callable[[float], None]
    ) -> tuple[Task, bytes | None, str]:
        """Return the ended task, its patch if it was finished, and the last fault of the model's API.

        `charge` is told the cost so far before each model call, with its worst case, and at the end.
        """
        wanted = LocalTask(case.request, source.path, start=case.base)
        environ = {**self.environ, "AUTODEV_MAX_COST_USD": str(cap)}
        async with local.open_local(environ, self.agent_folder.folder) as service:
            runtime = service.resource(agent_runtime)

            async def account() -> None:
                charge(await service.storage(task.id).spent())

            runtime.model = model = _WatchedModel(runtime.model, account)
            task = await local.start(service, wanted, self.grader.config)
            try:
                task = await local.ended(service, task)
            finally:
                await account()
            data, mirror = TaskData.of(task), mirror_of(runtime.workspaces, str(wanted.repository))
            patch = await mirror.patch(data.branch.base, data.branch.head) if view.finished(task, data) else None
            tries = data.work.tries or Tries(made=1, kept=1, first="")
            first = await service.storage(task.id).blob(tries.first) if tries.kept > 1 else None
            self.results.update(case.id, tries=tries.made, first_patch_base64=base64.b64encode(first or b"").decode())
            return task, patch, service.redact(model.fault)

    async def _grade(self, case: Case) -> None:
        """Grade a patch. An empty one is unsolved only where the case can be graded, or the rate would lean one way."""
        patch, reason = self.results.of(case.id).patch, self.results.of(case.id).reason
        first, first_solves = base64.b64decode(self.results.of(case.id).first_patch_base64), None
        try:
            hidden, required = await case.criteria()
            status, failing = await self.grader.grade(hidden, required, patch)
            reason = failing or reason
            if first:
                first_solves = not await self.grader.unmet(hidden, required, first)
        except (Ungradable, GitError) as error:
            status, reason = CaseStatus.NOT_GRADED, f"Tests: {error}. {reason}".strip()
        self.results.update(case.id, status=status, reason=reason, first_solves=first_solves)


@dataclass(frozen=True)
class Options:
    output: Path
    budget: float
    max_cost: float | None = None
    limit: int | None = None
    test_command: str | None = None
    tries: int | None = None

    def __post_init__(self) -> None:
        for name, amount in {"--budget": self.budget, "--max-cost": self.max_cost}.items():
            if amount is not None and not 0 < amount < math.inf:
                raise SetupError(f"{name} must be an amount above 0.")


def evaluations_folder() -> Path:
    return local.cache_folder() / "trials"


def name_for(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


@contextlib.asynccontextmanager
async def open_runner(
    options: Options, config_file: Path | None, environ: Mapping[str, str]
) -> AsyncIterator[CaseRunner]:
    name, workspaces = name_for(options.output), Workspaces(evaluations_folder())
    environ = await local.with_local_sandbox(environ)
    settings = BotSettings.load(environ)
    config = local.config_for_run(config_file, settings, options.test_command)
    if options.tries:
        config = config.model_copy(update={"tries": options.tries, "max_tries": options.tries})
    sandbox = await start_sandbox(settings, ServiceSettings.load(environ))
    environments = open_environments(settings, environ, sandbox, workspaces)
    grader = Grader(workspaces, environments, config, name, settings.test_seconds, say)
    model = "+".join(settings.models_in_use())
    agent_folder = AgentFolder(workspaces.root / "stages" / name)
    agent_folder.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with agent_folder.folder.with_suffix(".lock").open("w") as lock:
        if not try_lock(lock.fileno()):  # Two runs on one output file would each spend the whole budget.
            raise SetupError(f"Another run is writing {options.output}. Wait for it, or give another --output.")
        results = Results(options.output, model, at_vendors(environ))
        cap = options.max_cost or settings.max_cost_usd
        try:
            yield CaseRunner(environ, grader, agent_folder, results, options.budget, cap)
        finally:
            await asyncio.to_thread(delete, agent_folder.folder)
            await workspaces.remove(name)
