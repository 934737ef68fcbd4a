"""Where a task may have to wait for a person: after its plan, before its first line of code, and before each push."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from autodev.agents.guards import check_plan, counted_lines
from autodev.agents.planner import Plan
from autodev.agents.workspace import Checkout
from autodev.app.tasks.states import State
from autodev.app.tasks.task import AuditEvent
from autodev.handlers.destinations.base import Halt
from autodev.handlers.exposure import names_of
from autodev.handlers.governance import assessing, policy
from autodev.handlers.governance.budget import purse_of
from autodev.handlers.governance.record import record_of
from autodev.handlers.governance.slots import take_slot
from autodev.handlers.steps.exposed import exposed
from autodev.handlers.steps.guard import own_share, violations
from autodev.handlers.steps.rebase import checkout_of
from autodev.handlers.steps.run import Run
from autodev.handlers.views import asking, reasons
from autodev.handlers.work import RESOLVE, REVERT, Cursor

# What changes in a patch when other lines of its files do: blob ids and line numbers.
_POSITIONS = re.compile(rb"^(index \S+|@@ [^@]+ @@)", re.MULTILINE)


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
        raise run.pause("plan", asking.approve_plan(run.work, why), [shown])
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
        run.begin_at(await run.destination.base_tip())


async def gate_diff(run: Run, cursor: Cursor, checkout: Checkout) -> None:
    work, governance = run.work, run.work.governance
    if broken := await violations(run, cursor, checkout, run.widest_rules):
        raise Halt(State.FAILED, reasons.diff_refused(broken))
    oversize = await violations(run, cursor, checkout, run.rules) if run.rules != run.widest_rules else []
    by_git = cursor.needs_no_agent(checkout.conflicts)
    real = None if by_git else await _score_diff(run, cursor, checkout)
    why = asking.about_diff(governance, real, oversize, pushes=run.opens_pull)
    # What git made alone needs no reading, but pushing it runs the branch's earlier commits too.
    reached = await exposed(run, cursor, checkout) if work.commits or not by_git else []
    names = names_of(reached)
    unread = bool(work.commits) and not set(names) <= set(governance.read_under)
    if by_git and not unread:
        reached, names = [], []
    governance.held_for_ci = False
    if (why or reached) and not set(shown := await _approvable(run, checkout, names)) <= set(governance.approved):
        own = checkout.origin if cursor.merge else cursor.start
        diff = await checkout.diff(cursor.merge or work.base if unread else own)
        governance.held_for_ci = not why or shown[0] in governance.approved
        request = asking.approve_diff(work, why, reached, whole=unread)
        raise run.pause("diff", request, shown, shown=asking.in_full(diff, run.rules))
    if reached or not by_git:
        governance.read_under = names
    governance.raised |= bool(oversize)
    governance.show_diff = False
    if real and (governance.cleared is None or policy.escalates(real, governance.cleared)):
        governance.cleared = real.facts


async def _approvable(run: Run, checkout: Checkout, exposures: Sequence[str]) -> list[str]:
    """The patch, and the patch with each thing that CI can reach. They hold if it is moved to a newer commit."""
    patch = hashlib.sha256(_POSITIONS.sub(b"", await checkout.patch())).hexdigest()
    return [fingerprint(str(len(run.work.commits)), patch, name) for name in ["", *exposures]]


async def is_released(run: Run) -> bool:
    """Whether the diff that waits has nothing left to wait for: CI has changed, or `ci_secrets` accepts it."""
    cursor = run.work.cursor
    if not (cursor and run.work.governance.held_for_ci):
        return False
    return not await exposed(run, cursor, await checkout_of(run, cursor))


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
