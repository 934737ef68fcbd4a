"""Where a task may have to wait for a person: after its plan, before its first line of code, and before each push."""

import hashlib
from collections import Counter

from autodev.agents.guards import check_plan, counted_lines
from autodev.agents.planner import Plan
from autodev.agents.workspace import Checkout
from autodev.app.tasks.states import State
from autodev.app.tasks.task import AuditEvent
from autodev.handlers.destinations.base import Halt
from autodev.handlers.governance import assessing, policy
from autodev.handlers.governance.budget import purse_of
from autodev.handlers.governance.record import record_of
from autodev.handlers.governance.slots import take_slot
from autodev.handlers.steps.guard import own_share, violations
from autodev.handlers.steps.run import Run
from autodev.handlers.views import asking, reasons
from autodev.handlers.work import RESOLVE, REVERT, Cursor


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()


def _note(run: Run, about: str, decision: policy.Decision) -> policy.Decision:
    run.events.append(AuditEvent(f"Scored the {about}", details={"decision": decision.model_dump()}))
    return decision


async def score_plan(run: Run, plan: Plan) -> policy.Decision:
    record, purse = await record_of(run.service, run.task.subject.repository), await purse_of(run.service, run.task)
    decision = policy.decide(assessing.of_plan(plan, run.work.config, record, purse.budget))
    run.work.governance.planned = _note(run, "plan", decision)
    return decision


def gate_plan(run: Run, plan: Plan) -> None:
    governance = run.work.governance
    assert governance.planned
    if broken := check_plan(plan.complexity, plan.files, run.widest_rules):
        raise Halt(State.FAILED, reasons.plan_refused(broken, may_split=bool(run.task.subject.number)))
    oversize = check_plan(plan.complexity, plan.files, run.rules)
    why = asking.about_plan(governance, oversize)
    if why and (shown := fingerprint(plan.model_dump_json())) not in governance.approved:
        raise run.pause("plan", asking.approve_plan(why), [shown])
    governance.raised |= bool(oversize)
    governance.cleared, governance.show_plan = governance.planned.facts, False


async def gate_slot(run: Run) -> None:
    """A revert does not wait: it is how people get out of trouble."""
    work = run.work
    if work.pushed or run.task.kind == REVERT or not run.opens_pull:
        return
    if not await take_slot(run.service, run.task):
        raise run.pause("queue", reasons.too_many_pulls(run.shop.settings.max_open_pulls))
    if work.pauses and run.task.kind == RESOLVE and not work.cursor:  # Days may have passed since the plan was made.
        [tip] = await run.destination.fetch(f"refs/heads/{work.base_branch}")
        run.begin_at(tip)


async def gate_diff(run: Run, cursor: Cursor, checkout: Checkout) -> None:
    governance = run.work.governance
    if broken := await violations(run, cursor, checkout, run.widest_rules):
        raise Halt(State.FAILED, reasons.diff_refused(broken))
    oversize = await violations(run, cursor, checkout, run.rules) if run.rules != run.widest_rules else []
    by_git = cursor.needs_no_agent(checkout.conflicts)
    real = None if by_git else await _score_diff(run, cursor, checkout)
    why = asking.about_diff(governance, real, oversize, pushes=run.opens_pull)
    if why and (shown := fingerprint(cursor.start, await checkout.snapshot())) not in governance.approved:
        diff = await checkout.diff(checkout.origin if cursor.merge else cursor.start)
        raise run.pause("diff", asking.approve_diff(why), [shown], shown=asking.in_full(diff, run.rules))
    governance.raised |= bool(oversize)
    governance.show_diff = False
    if real and (governance.cleared is None or policy.escalates(real, governance.cleared)):
        governance.cleared = real.facts


async def _score_diff(run: Run, cursor: Cursor, checkout: Checkout) -> policy.Decision:
    work, governance = run.work, run.work.governance
    assert work.plan
    planned = governance.planned or await score_plan(run, work.plan)
    own = await own_share(run, cursor, merged=checkout.origin)
    diff = await checkout.diff(own.since)
    counted = Counter(own.earlier)
    counted.update(counted_lines(diff, run.rules))
    decision = policy.decide(assessing.of_diff(planned.facts, diff, counted, list(own.earlier), work.config))
    if decision != governance.real:
        governance.real = _note(run, "diff", decision)
    return decision
