"""Runs an agent for a task. Each turn is stored and paid for from the task's budget, so none is asked for twice."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial

from autodev.agents.loop.agent import AgentOptions, run_agent
from autodev.agents.loop.role import AgentInput, RequestComment, RequestContent, Result, Role, TaskDescription
from autodev.agents.models import Image
from autodev.agents.recipes import Trial, suites_of
from autodev.agents.roles.guidance import read_guidance
from autodev.agents.roles.registry import ROLES
from autodev.agents.roles.repository_facts import MAX_CHARS, read_instructions
from autodev.agents.tools import ToolContext
from autodev.agents.workspace import Checkout
from autodev.app import Storage
from autodev.app.core.task import AuditEvent, Json, State
from autodev.handlers.pipeline import request
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.engines import equipped
from autodev.handlers.pipeline.environment import environment, project
from autodev.handlers.pipeline.spending import WARNED, LedgerMeter, own_caps
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.data import RESOLVE
from autodev.handlers.task.policy import moved_up
from autodev.handlers.views import omissions
from autodev.handlers.views import recipe as recipe_view

IMAGES_EXPIRED = "The issue's images are no longer stored, so this run does not see them."


@dataclass(frozen=True)
class StoredJournal:
    """Keeps an agent's transcript, and its files as a patch, in the task's storage."""

    storage: Storage
    name: str

    async def load(self) -> list[Json]:
        return await self.storage.transcript(self.name)

    async def append(self, entry: Json, files: bytes | None = None) -> None:
        await self.storage.append(self.name, entry, files)

    async def files(self) -> bytes | None:
        return await self.storage.blob(self.name)


async def describe_task(ctx: StepContext, *, trial: Trial | None = None) -> TaskDescription:
    """What every role is told: the request and the repository's instructions. `trial` is for one that runs tests."""
    data, found = ctx.data, await project(ctx)
    packages = found.packages
    stored = [(kind, await ctx.storage.blob(f"image/{name}")) for name, kind in data.request.images.items()]
    images = [Image(kind, content) for kind, content in stored if content]
    if len(images) < len(stored):
        request.note(data, [IMAGES_EXPIRED])
    by_folder = [f"In {package.folder}/: {package.instructions}" for package in packages if package.instructions]
    notes = [data.config.instructions, *by_folder, recipe_view.for_agent(trial) if trial else ""]
    commands = [
        f"(cd {shlex.quote(each.folder)} && {each.command})" if each.folder else each.command
        for each in suites_of(found)[:20]
    ]
    commands = [f"({found.before_tests})", *commands] if found.before_tests else commands
    instructions = await read_instructions(ctx.mirror, data.branch.default_branch_sha)
    if len(instructions) > MAX_CHARS:
        request.note(data, [omissions.INSTRUCTIONS.format(MAX_CHARS)])
    guidance = await read_guidance(ctx.mirror, data.branch.default_branch_sha, await _at_hand(ctx), instructions)
    asked, comments = data.request, list(data.request.comments)
    if ctx.task.kind == RESOLVE and asked.instruction:  # For other kinds, those words are the plan or the question.
        comments.append(RequestComment("The maintainer who asked for this", asked.instruction))
    return TaskDescription(
        RequestContent(asked.title, asked.body, comments, images, ctx.task.subject.number, asked.author, asked.linked),
        repository_instructions="\n\n".join(filter(None, [instructions, guidance])),
        instructions="\n\n".join(filter(None, notes)),
        test_command="; ".join(commands) or None,
    )


async def _at_hand(ctx: StepContext) -> list[str]:
    """The files that the work is about: those of the plan and the feedback, or else of the pull request."""
    data = ctx.data
    if data.plan:
        amended = [amendment.path for amendment in data.work.amendments]
        return [*data.plan.files, *amended, *(piece.path for piece in data.review.feedback if piece.path)]
    if data.branch.head in ("", data.branch.base):
        return []
    return [file.path for file in (await ctx.mirror.diff(data.branch.base, data.branch.head)).files]


def _options(ctx: StepContext, role: str) -> AgentOptions:
    data, settings = ctx.data, ctx.runtime.settings
    if ROLES[role].edits_code and data.cursor:
        return settings.agent_options(role, data.cursor.tier, data.plan)
    if role == "planner":
        return settings.agent_options(role, moved_up("standard", data.terms.failed_runs))
    return settings.agent_options(role)


async def _warn(ctx: StepContext, cap: Cap) -> None:
    if cap.scope == "task" and await ctx.storage.get(WARNED) != cap.usd:
        await ctx.service.storage(ctx.task.id).put(WARNED, cap.usd)
        await ctx.publish()


async def run_role(
    ctx: StepContext,
    name: str,
    role: Role[Result],
    agent_input: AgentInput[Result],
    checkout: Checkout,
    objected: Sequence[str] = (),
    *,
    caps: Sequence[Cap] = (),
) -> Result:
    """Start or resume the conversation called `name`. If the agent comes to no result, the task fails."""
    runtime = ctx.runtime
    # A role that only reads needs no set-up, and for a fork's pull request none may run.
    sandbox = (await environment(ctx)).sandbox if any(tool.writes for tool in role.tools) else runtime.sandbox
    capped = [*caps, *await own_caps(ctx.service, ctx.task, name), *filter(None, [ctx.data.terms.backtest])]
    runtime.progress(f"The {role.name} is at work")
    meter = LedgerMeter(ctx.service, ctx.storage, role.name, ctx.task.subject.repository, capped, partial(_warn, ctx))
    context, options = ToolContext(checkout, sandbox, ctx.rules, runtime.progress), _options(ctx, role.name)
    journal = StoredJournal(ctx.storage, name)
    async with equipped(ctx.service, role, agent_input, context, options) as (role, told):
        ended = await run_agent(
            role, told, context, model=runtime.model, options=options, journal=journal, meter=meter, objections=objected
        )
    figures = {key: getattr(ended, key) for key in ("ending", "turns", "seconds", "input_hash", "output_hash")}
    summary = ended.reason or f"The {role.name} finished"
    ctx.events.append(AuditEvent(summary, role.name, {"conversation": name, **figures, **asdict(ended.usage)}))
    ctx.data.run.agent_broke_down = ended.broke_down
    if ended.result is None:
        raise StopStep(State.FAILED, ended.reason)
    return ended.result
