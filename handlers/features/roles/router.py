"""These roles' commands, events and kinds of task."""

from typing import Any

from autodev.agents.roles.command import CommandRole
from autodev.app import Context, Router
from autodev.app.core.errors import Declined
from autodev.app.core.metrics import Measures
from autodev.handlers.features.roles import examinations, publish, wording
from autodev.handlers.features.roles.command_roles import COMMAND_ROLES, publish_reply, read_reply, run_command_role
from autodev.handlers.features.roles.data import CHALLENGE, ISSUE, QA, RESEARCH, TRIAGE
from autodev.handlers.features.roles.issue_command import write_issue
from autodev.handlers.features.roles.research import research_before_plan, research_on_request
from autodev.handlers.features.roles.settings import RolesConfig
from autodev.handlers.features.roles.triage import start_triage, triage
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.command_support import authorise_command, instruction_of, require_open_pull, start_here
from autodev.handlers.pipeline.hooks import AddSections, BeforePlan, BeforeReview, Publish, ReadResult, Specialist
from autodev.handlers.task.config.model import ConfigKeys
from autodev.handlers.views import replies

MAX_TEXT = 65_536

router = Router()
router.supply(ConfigKeys(RolesConfig), BeforePlan(research_before_plan), BeforeReview(examinations.examine))
router.supply(Publish(publish.show_roles), AddSections(publish.sections))
router.supply(ReadResult(read_reply), ReadResult(publish.read_result))
router.supply(Measures((), (examinations.FINDINGS,), examinations.count_findings))
router.supply(Specialist("researcher", RESEARCH), Specialist("qa", QA, examinations.can_browse))
router.on("issues.opened")(start_triage)


@router.command("research [TEXT]", role="write")
async def research(ctx: Context, arguments: str) -> None:
    """Report the options for this issue, or for the question TEXT, and recommend one. It changes nothing."""
    await _start(ctx, RESEARCH, wording.RESEARCH_NEEDS_TEXT, needs_text=False)


@router.command("challenge", role="write")
async def challenge(ctx: Context, arguments: str) -> None:
    """Try to break this pull request with tests, and check the docs against it."""
    allowed, pull = await authorise_command(ctx), await require_open_pull(ctx)
    await start_here(ctx, allowed, CHALLENGE, base_branch=pull.base.ref)


@router.command("qa", role="write")
async def qa(ctx: Context, arguments: str) -> None:
    """Test this pull request in a browser."""
    allowed = await authorise_command(ctx)
    if not allowed.effective.config.feature(RolesConfig).app:
        raise Declined(wording.NO_APP)
    await start_here(ctx, allowed, QA, base_branch=(await require_open_pull(ctx)).base.ref)


@router.command("issue TEXT", role="write")
async def issue(ctx: Context, arguments: str) -> None:
    """Turn TEXT into a well-formed issue, and open it."""
    await _start(ctx, ISSUE, wording.ISSUE_NEEDS_TEXT, needs_text=True)


async def _start(ctx: Context, kind: str, if_missing: str, *, needs_text: bool) -> None:
    """Start a task with the command's text. Unless it `needs_text`, the issue can stand in for that."""
    allowed, text = await authorise_command(ctx), instruction_of(ctx)
    if not text and (needs_text or not ctx.invocation.issue):
        raise Declined(if_missing)
    if len(text) > MAX_TEXT:
        raise Declined(replies.too_long(MAX_TEXT))
    await start_here(ctx, allowed, kind, instruction=text)


def _register(role: CommandRole[Any]) -> None:
    async def start(ctx: Context, arguments: str) -> None:
        await _start(ctx, role.command, wording.needs_text(role.usage), needs_text=role.needs_text)

    start.__doc__ = role.help
    router.command(role.usage, role="write")(start)
    router.supply(kinds.single_step_kind(role.command, run_command_role, publish_reply))


for _role in COMMAND_ROLES.values():
    _register(_role)

router.supply(
    kinds.single_step_kind(RESEARCH, research_on_request),
    kinds.single_step_kind(CHALLENGE, examinations.examine_on_request),
    kinds.single_step_kind(QA, examinations.examine_on_request),
    kinds.single_step_kind(ISSUE, write_issue),
    kinds.single_step_kind(TRIAGE, triage, publish.show_roles),
)
