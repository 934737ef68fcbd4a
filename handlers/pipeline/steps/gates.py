"""The gates: checks that let a task pass, pause it for a writer's approval, or fail it.

There is one after the plan, one before the first line of code, and one before each push.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from autodev.agents.guards import check_plan, counted_lines
from autodev.agents.roles.planner import Plan
from autodev.agents.workspace import Checkout, MissingRef
from autodev.app.core.task import AuditEvent, State
from autodev.handlers.destinations.exposure.survey import Trees, files_in, survey
from autodev.handlers.destinations.exposure.triggers import Push
from autodev.handlers.destinations.github import present_pull
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.per_repository import history_of, take_slot
from autodev.handlers.pipeline.spending import spending_of
from autodev.handlers.pipeline.steps.rebase import checkout_of
from autodev.handlers.pipeline.steps.verify import own_share, violations
from autodev.handlers.task import policy, risk
from autodev.handlers.task.change import Cursor
from autodev.handlers.task.data import RESOLVE, REVERT
from autodev.handlers.task.decisions import fingerprint, grounds_for_diff, grounds_for_plan
from autodev.handlers.task.decisions import unaccepted as unaccepted_tests
from autodev.handlers.task.exposure import Exposure, names_of, unaccepted
from autodev.handlers.task.foreign import Route
from autodev.handlers.views import asking, exposure, reasons
from autodev.handlers.views.verdict import MOST_SHOWN

# What changes in a patch when other lines of its files do: blob ids and line numbers.
_POSITIONS = re.compile(rb"^(index \S+|@@ [^@]+ @@)", re.MULTILINE)


class Tips(NamedTuple):
    """The commits that the base branch and the default branch are at."""

    base: str
    default: str


async def present_tips(ctx: StepContext) -> Tips:
    try:
        return Tips(*await ctx.destination.fetch(f"refs/heads/{ctx.data.branch.base_name}", "HEAD"))
    except MissingRef:  # The base branch may have a successor.
        return Tips(await ctx.base_tip(), *await ctx.destination.fetch("HEAD"))


def _audit(ctx: StepContext, about: str, decision: policy.PolicyDecision) -> policy.PolicyDecision:
    ctx.events.append(AuditEvent(f"Scored the {about}", details={"decision": decision.model_dump()}))
    return decision


async def score_plan(ctx: StepContext, plan: Plan) -> policy.PolicyDecision:
    history = await history_of(ctx.service, ctx.task.subject.repository)
    budget = (await spending_of(ctx.service, ctx.task)).budget
    decision = policy.decide(risk.facts_of_plan(plan, ctx.data.config, history, budget))
    ctx.data.governance.planned = _audit(ctx, "plan", decision)
    return decision


def gate_plan(ctx: StepContext, plan: Plan) -> None:
    """Fail a plan that breaks the rules, and pause one that needs approval."""
    governance = ctx.data.governance
    assert governance.planned
    if broken := check_plan(plan.complexity, plan.files, ctx.widest_rules):
        raise StopStep(State.FAILED, reasons.plan_refused(broken, may_split=bool(ctx.task.subject.number)))
    oversize = check_plan(plan.complexity, plan.files, ctx.rules)
    why = grounds_for_plan(ctx.data, oversize=bool(oversize))
    if why and (shown := fingerprint(plan.model_dump_json())) not in governance.approved:
        raise ctx.pause("plan", asking.approve_plan(ctx.data, why, oversize), [shown])
    governance.raised |= bool(oversize)
    governance.cleared, ctx.data.terms.show_plan = governance.planned.facts, False


async def gate_slot(ctx: StepContext) -> None:
    """Wait until the repository has room for another pull request. A revert is urgent, and does not wait."""
    data = ctx.data
    if data.pull_number or ctx.task.kind == REVERT or not ctx.opens_pull:
        return
    if not await take_slot(ctx.service, ctx.task):
        raise ctx.pause("queue", reasons.too_many_pulls(ctx.runtime.settings.max_open_pulls))
    # Days may have passed since the plan was made.
    if data.work.pauses and ctx.task.kind == RESOLVE and not (data.cursor or data.branch.commits):
        ctx.begin_at(await ctx.base_tip())


async def gate_diff(ctx: StepContext, cursor: Cursor, checkout: Checkout, tips: Tips | None) -> None:
    """Fail a change that breaks the rules. Pause one that is risky, or that CI would run unread with secrets."""
    data, governance = ctx.data, ctx.data.governance
    if broken := await violations(ctx, cursor, checkout, ctx.widest_rules):
        raise StopStep(State.FAILED, reasons.diff_refused(broken))
    oversize = await violations(ctx, cursor, checkout, ctx.rules) if ctx.rules != ctx.widest_rules else []
    by_git = cursor.needs_no_agent(checkout.conflicts)
    real = None if by_git else await _score_diff(ctx, cursor, checkout)
    why = grounds_for_diff(data, real, oversize=bool(oversize), pushes=ctx.opens_pull)
    # What git made alone needs no reading, but pushing it runs the branch's earlier commits too.
    reached = await exposed(ctx, cursor, checkout, tips) if data.branch.commits or not by_git else []
    names = names_of(reached)
    unread = bool(data.branch.commits) and not set(names) <= set(governance.read_under)
    if by_git and not unread:
        reached, names = [], []
    governance.held_for_ci = False
    cursor.approved_by = await _approver(ctx, checkout)
    # The request lists a few held tests in full, so that one approval does for them too.
    held = (
        unaccepted_tests(data, cursor.proof) if cursor.proof and len(cursor.proof.evidence.held) <= MOST_SHOWN else []
    )
    if (why or reached) and not set(shown := await _approvable(ctx, checkout, names)) <= set(governance.approved):
        own = checkout.origin if cursor.merge else cursor.start
        diff = await checkout.diff(cursor.merge or data.branch.base if unread else own)
        governance.held_for_ci = not why or shown[0] in governance.approved
        request = asking.approve_diff(data, why, oversize, reached, whole=unread, approved_by=cursor.approved_by)
        raise ctx.pause("diff", asking.warned(request, diff), shown + held, shown=asking.in_full(diff, ctx.rules))
    governance.accepted_weakenings += [key for key in held if key in governance.approved]
    if reached or not by_git:
        governance.read_under = names
    governance.raised |= bool(oversize)
    ctx.data.terms.show_diff = False
    if real and (governance.cleared is None or policy.escalates(real, governance.cleared)):
        governance.cleared = real.facts


async def _approvable(ctx: StepContext, checkout: Checkout, exposures: Sequence[str]) -> list[str]:
    """What an approval covers: hashes of the patch, alone and with each exposure. They outlast a rebase."""
    patch = hashlib.sha256(_POSITIONS.sub(b"", await checkout.patch())).hexdigest()
    return [fingerprint(str(len(ctx.data.branch.commits)), patch, name) for name in ["", *exposures]]


async def _approver(ctx: StepContext, checkout: Checkout) -> str:
    """The writer who has approved this very patch, or ""."""
    governance = ctx.data.governance
    approvers = [ruling.by for ruling in governance.rulings if ruling.approved and ruling.about == "diff"]
    return approvers[-1] if approvers and (await _approvable(ctx, checkout, []))[0] in governance.approved else ""


async def is_released(ctx: StepContext) -> bool:
    """Whether the diff that waits has nothing left to wait for: CI has changed, or `ci_secrets` accepts it."""
    cursor = ctx.data.cursor
    if not (cursor and ctx.data.governance.held_for_ci):
        return False
    return not await exposed(ctx, cursor, await checkout_of(ctx, cursor))


async def _score_diff(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> policy.PolicyDecision:
    data, governance = ctx.data, ctx.data.governance
    assert data.plan
    planned = governance.planned or await score_plan(ctx, data.plan)
    own = await own_share(ctx, cursor, merged=checkout.origin)
    diff = await checkout.diff(own.since)
    counted = Counter(own.earlier)
    counted.update(counted_lines(diff, ctx.rules))
    decision = policy.decide(risk.facts_of_diff(planned.facts, diff, counted, list(own.earlier), data.config))
    if decision != governance.real:
        governance.real = _audit(ctx, "diff", decision)
    return decision


async def gate_late_pull(ctx: StepContext) -> None:
    """Fail if CI has gained a secret since the branch was pushed: opening the pull request would start it."""
    data = ctx.data
    pushed = Cursor(purpose=data.work.first_purpose, name="", start=data.branch.head)
    reached = await exposed(ctx, pushed, await ctx.checkout(data.branch.head))
    gained = unaccepted(reached, data.governance.read_under)
    if gained and ctx.repo and not await present_pull(ctx.repo, data):
        raise StopStep(State.FAILED, exposure.gained(gained, data.config.ci_secrets))


async def exposed(ctx: StepContext, cursor: Cursor, checkout: Checkout, tips: Tips | None = None) -> list[Exposure]:
    """What CI would give to the change, by the workflows as they are now, less what `ci_secrets` accepts now."""
    branch = ctx.data.branch
    if not (ctx.repo and ctx.opens_pull):
        return []
    base, default = tips or await present_tips(ctx)
    foreign = ctx.data.foreign_by(Route.PUSH)  # Its own changes to workflows run too.
    fork_point = foreign.fork_point if foreign else cursor.merge or branch.base
    versions = (await checkout.snapshot(), fork_point, base, default)
    files = {version: await files_in(checkout, version) for version in set(versions)}
    trees = Trees(*(files[version] for version in versions))
    # A commit that has only just arrived has no checks yet.
    if found := await survey(ctx.repo, trees, Push(branch.name, branch.base_name), checked={base, branch.base}):
        await ctx.reread("ci_secrets")
    return unaccepted(found, ctx.data.config.ci_secrets)


async def gate_public(ctx: StepContext, what: str, question: str, *, shown: str = "") -> None:
    """Pause unless the repository is private now, or this very text is confirmed."""
    version = fingerprint("public", what)
    if ctx.repo and version not in ctx.data.governance.approved and not (await ctx.repo.info()).private:
        raise ctx.pause("public", f"`{ctx.repo.ref.name}` is public. {question}", [version], shown=shown)
