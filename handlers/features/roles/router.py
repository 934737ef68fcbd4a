"""These roles' commands, events and kinds of task."""

from typing import Any

from autodev.agents.roles.command import CommandRole
from autodev.app import Router
from autodev.app.framework.calls import command
from autodev.handlers.commands import directs, with_remark
from autodev.handlers.features.roles import metrics
from autodev.handlers.features.roles.command_roles import COMMAND_ROLES, publish_reply, read_reply, run_command_role
from autodev.handlers.features.roles.config import RolesConfig
from autodev.handlers.features.roles.examining import examine_on_request
from autodev.handlers.features.roles.hooks import can_browse, examine, read_result, research_report
from autodev.handlers.features.roles.memory import CHALLENGE, ISSUE, QA, RESEARCH, TRIAGE
from autodev.handlers.features.roles.publish import show_roles
from autodev.handlers.features.roles.research import research_on_request
from autodev.handlers.features.roles.triage import start_triage, triage
from autodev.handlers.features.roles.views import dashboard, words
from autodev.handlers.features.roles.writing import write_issue
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.hooks import AddSections, BeforePlan, BeforeReview, Publish, ReadResult, Specialist
from autodev.handlers.pipeline.starting import Order
from autodev.handlers.task.config.model import ConfigKeys
from autodev.handlers.views import replies

MAX_TEXT = 65_536

router = Router()
router.supply(ConfigKeys(RolesConfig), BeforePlan(research_report), BeforeReview(examine), Publish(show_roles))
router.supply(ReadResult(read_reply), ReadResult(read_result), AddSections(dashboard.sections), metrics.MEASURES)
router.supply(Specialist("researcher", RESEARCH), Specialist("qa", QA, can_browse))
router.on("issues.opened")(start_triage)


@command(router, "research [TEXT]")
@directs
async def research(order: Order) -> str | None:
    """Report the options for this issue, or for the question TEXT, and recommend one. It changes nothing."""
    question = with_remark(order.call, order.call.arguments)
    return await _start(order, RESEARCH, question) if question or order.call.seen else words.ASK_SOMETHING


@command(router, "challenge")
@directs
async def challenge(order: Order) -> str | None:
    """Try to break this pull request with tests, and check the docs against it."""
    return await _start_on_pull(order, CHALLENGE)


@command(router, "qa")
@directs
async def qa(order: Order) -> str | None:
    """Test this pull request in a browser."""
    return await _start_on_pull(order, QA) if order.effective.config.feature(RolesConfig).app else words.NO_APP


@command(router, "issue TEXT")
@directs
async def issue(order: Order) -> str | None:
    """Turn TEXT into a well-formed issue, and open it."""
    rough = with_remark(order.call, order.call.arguments)
    return await _start(order, ISSUE, rough) if rough else words.SAY_SOMETHING


async def _start_on_pull(order: Order, kind: str) -> str | None:
    seen = order.call.issue
    if not seen.pull_request or seen.state == "closed":
        return replies.ONLY_ON_PULLS
    return await order.start(kind, base=(await order.repo.pulls.get(seen.number)).base.ref)


async def _start(order: Order, kind: str, text: str) -> str | None:
    if order.call.subject.repository is None:
        return replies.NEEDS_REPOSITORY
    return words.too_long(MAX_TEXT) if len(text) > MAX_TEXT else await order.start(kind, instruction=text)


def _register(role: CommandRole[Any]) -> None:
    async def start(order: Order) -> str | None:
        question = with_remark(order.call, order.call.arguments)
        if not question and (role.needs_text or not order.call.seen):
            return words.needs_text(role.usage)
        return await _start(order, role.command, question)

    start.__doc__ = role.help
    command(router, role.usage)(directs(start))
    router.supply(kinds.single_step_kind(role.command, run_command_role, publish_reply))


for _role in COMMAND_ROLES.values():
    _register(_role)

router.supply(
    kinds.single_step_kind(RESEARCH, research_on_request),
    kinds.single_step_kind(CHALLENGE, examine_on_request),
    kinds.single_step_kind(QA, examine_on_request),
    kinds.single_step_kind(ISSUE, write_issue),
    kinds.single_step_kind(TRIAGE, triage, show_roles),
)
