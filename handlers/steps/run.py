"""One step of one task, with what every step needs."""

import functools
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from autodev.agents.guards import Rules, counted_lines
from autodev.agents.models import AccountSpent, ModelUnavailable
from autodev.agents.projects import Project
from autodev.agents.workspace import Author, Checkout
from autodev.app.errors import RetryLater
from autodev.app.tasks.states import State
from autodev.app.tasks.steps import Step
from autodev.app.tasks.task import AuditEvent, Json, Outcome, Progress
from autodev.handlers.decisions import Sight
from autodev.handlers.destinations.base import Halt
from autodev.handlers.destinations.choice import destination_of
from autodev.handlers.governance import account
from autodev.handlers.governance.budget import has_risen
from autodev.handlers.governance.money import Cap, CapReached
from autodev.handlers.views import reasons
from autodev.handlers.views.governance import cap_reached
from autodev.handlers.work import BETWEEN_STEPS, Own, Pause, PauseKind, Work
from autodev.handlers.workshop import workshop


class Run:
    def __init__(self, step: Step) -> None:
        self._step = step
        self.service = step.service
        self.task = step.task
        self.storage = step.storage
        self.work = Work.of(step.task)
        self.shop = step.service.resource(workshop)
        self.destination = destination_of(self)
        self.events: list[AuditEvent] = []
        self.projects: dict[str, Project] = {}
        self._used: list[int] = []

    @property
    def now(self) -> float:
        return self.service.clock.now()

    @property
    def rules(self) -> Rules:
        return self.work.config.rules(self.shop.settings, raised=self.work.governance.raised)

    @property
    def widest_rules(self) -> Rules:
        """What an approval could allow."""
        return self.work.config.rules(self.shop.settings, raised=not self.work.governance.unattended)

    @property
    def opens_pull(self) -> bool:
        work = self.work
        return bool(self.task.subject.repository) and not work.config.dry_run and (work.job is None or work.job.pushes)

    def name(self, what: str) -> str:
        """For a transcript or a blob of this run of the task."""
        return f"{self.task.run}/{what}"

    @property
    def has_mail(self) -> bool:
        return bool(self._step.inbox)

    def read_inbox(self) -> list[Json]:
        """The messages count as used once the work is next stored."""
        messages, self._step.inbox = self._step.inbox, []
        self._used += [message.id for message in messages]
        return [message.body for message in messages]

    def _progress(self) -> Progress:
        repository, events, self.events = self.task.subject.repository, self.events, []
        links = self.work.links(repository) if repository else []
        return Progress(self.work.model_dump(mode="json"), links, events, self._used)

    async def save(self) -> None:
        await self._step.checkpoint(self._progress())

    async def publish(self) -> None:
        await self._step.publish()

    def go(self, state: State, reason: str = "", wait: float | None = 0) -> Outcome:
        if state != State.PAUSED:
            self.work.pause = None
        if not state.live and state != self.task.state:
            self.work.explained = self.service.redact(reason)
        return Outcome(state, self._progress(), reason, wait)

    def pause(
        self, kind: PauseKind, reason: str, approvable: Sequence[str] = (), *, shown: str = "", cap: Cap | None = None
    ) -> Halt:
        work = self.work
        work.pauses += 1
        work.invited &= kind not in BETWEEN_STEPS  # Before such a pause, what was asked for is done.
        fingerprint = work.ci.fingerprint if work.ci else []
        work.pause = Pause(
            kind=kind,
            number=work.pauses,
            text=reason,
            resume=self.task.state,
            fingerprint=fingerprint,
            approvable=list(approvable),
            version=hashlib.sha256(repr((self.task.id, self.task.run, work.pauses, approvable)).encode()).hexdigest()[
                :10
            ],
            shown=shown,
            cap=cap,
        )
        return Halt(State.PAUSED, reason)

    async def checkout(
        self, commit: str, *, merge: str | None = None, undo: tuple[str, str] | None = None, patch: bytes = b""
    ) -> Checkout:
        """A run's steps share one folder."""
        destination, workspaces = self.destination, self.shop.workspaces
        await destination.fetch(commit, self.work.trusted, self.work.base, *filter(None, [merge, *(undo or ())]))
        revert = None
        if undo:  # A rebase merge has many commits. One commit with their sum can be reverted in one go.
            merged = await workspaces.checkout(self.task.id, destination.mirror, undo[1])
            revert = await merged.commit_to("sum", [undo[0]], Author("-", "-", datetime.fromtimestamp(10**9, UTC)))
        return await workspaces.checkout(
            self.task.id, destination.mirror, commit, merge=merge, revert=revert, patch=patch
        )

    async def look(self) -> Sight:
        """See the pull request as it is now, and take on what people have pushed."""
        sight = await self.destination.look()
        if sight.head != self.work.head:
            if self.work.cursor and not self.work.cursor.outlasts_a_push:
                self.work.cursor = None
            await self.adopt(sight.head)
        return sight

    async def adopt(self, head: str) -> None:
        work, mirror = self.work, self.destination.mirror
        tip, *_ = await self.destination.fetch(f"refs/heads/{work.base_branch}", head, work.head, work.own.since)
        lines = counted_lines(await mirror.diff(work.own.since, work.head), self.rules)
        work.own = work.own.closed(lines, since=head)
        work.base = await mirror.merge_base(tip, head) or work.base
        work.active_at = self.now
        work.findings, work.helped = [], True
        self.moved_to(head)

    def moved_to(self, head: str) -> None:
        work = self.work
        work.head, work.ci, work.ci_since, work.ejected, work.blame = head, None, self.now, None, {}

    def begin_at(self, base: str) -> None:
        self.work.base = self.work.head = base
        self.work.own = Own(since=base)
        self.work.active_at = self.now


def step(function: Callable[[Run], Awaitable[Outcome]]) -> Callable[[Step], Awaitable[Outcome]]:
    @functools.wraps(function)
    async def run_step(claimed: Step) -> Outcome:
        run = Run(claimed)
        try:
            async with run.shop.workspaces.using(run.task.id, run.destination.mirror):
                return await function(run)
        except Halt as halt:
            return run.go(halt.state, halt.reason)
        except CapReached as reached:
            return await _at_cap(run, reached.cap)
        except AccountSpent as spent:
            return await _without_money(run, spent)
        except ModelUnavailable as fault:
            if fault.retry_after:
                raise RetryLater(min(fault.retry_after, 3600), str(fault)) from fault
            raise

    return run_step


async def _without_money(run: Run, spent: AccountSpent) -> Outcome:
    work = run.work
    if work.governance.unattended:
        return run.go(State.FAILED, str(spent))
    await account.alert_operator(run.service, spent)
    run.events.append(AuditEvent("Stopped at a spent account", details={"model": spent.model_id}))
    if await run.storage.get(account.PAUSED) == [run.task.run, work.pauses]:
        work.pauses -= 1  # The same pause again, so that it brings no second comment.
    halt = run.pause("account", account.WAITING)
    assert work.pause
    work.pause.model = spent.model_id
    await run.storage.put(account.PAUSED, [run.task.run, work.pauses])
    return run.go(halt.state, halt.reason)


async def _at_cap(run: Run, cap: Cap) -> Outcome:
    if await has_risen(run.service, run.task, cap):  # A writer raised it while the agent was at work.
        return run.go(run.task.state)
    if run.work.governance.unattended:
        return run.go(State.FAILED, reasons.over_budget(cap.usd))
    run.events.append(AuditEvent("Stopped at a cap", details={"cap": asdict(cap)}))
    halt = run.pause("budget", cap_reached(cap, private=run.work.private), cap=cap)
    return run.go(halt.state, halt.reason)
