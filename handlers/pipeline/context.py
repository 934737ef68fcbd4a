"""One step of one task, with what every step needs."""

import functools
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from autodev.agents.guards import Rules, counted_lines
from autodev.agents.models import AccountSpent, ModelUnavailable
from autodev.agents.projects import Project
from autodev.agents.workspace import Author, Checkout
from autodev.app.core.errors import RetryLater
from autodev.app.core.states import State
from autodev.app.core.task import AuditEvent, Json, Outcome, Progress
from autodev.app.framework.steps import Step
from autodev.handlers.destinations.base import Destination, Halt
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.destinations.local import Local
from autodev.handlers.pipeline.budgets import account
from autodev.handlers.pipeline.budgets.grants import has_risen
from autodev.handlers.pipeline.budgets.meter import CapReached
from autodev.handlers.pipeline.runtime import agent_runtime
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.data import BETWEEN_STEPS, BotDiffStats, Pause, PauseKind, TaskData
from autodev.handlers.task.decisions import PullSnapshot
from autodev.handlers.views import reasons
from autodev.handlers.views.governance import cap_reached


@dataclass(frozen=True)
class OwnDestination:
    """A hook that gives a kind of task another destination than its subject's repository."""

    kind: str
    open: Callable[["StepContext"], Destination]


class StepContext:
    def __init__(self, step: Step) -> None:
        self._step = step
        self.service = step.service
        self.task = step.task
        self.storage = step.storage
        self.data = TaskData.of(step.task)
        self.runtime = step.service.resource(agent_runtime)
        repository = step.task.subject.repository
        # None for a task that works on a folder or an upload.
        self.repo = step.service.github.repository(repository) if repository else None
        self.destination = self._destination()
        self.events: list[AuditEvent] = []
        self.projects: dict[str, Project] = {}
        self._used: list[int] = []

    def _destination(self) -> Destination:
        for own in self.service.supplied(OwnDestination):
            if own.kind == self.task.kind:
                return own.open(self)
        return OnGitHub(self, self.repo) if self.repo else Local(self)

    @property
    def now(self) -> float:
        return self.service.clock.now()

    @property
    def rules(self) -> Rules:
        return self.data.config.rules(self.runtime.settings, raised=self.data.governance.raised)

    @property
    def widest_rules(self) -> Rules:
        """What an approval could allow."""
        return self.data.config.rules(self.runtime.settings, raised=not self.data.terms.unattended)

    @property
    def opens_pull(self) -> bool:
        return isinstance(self.destination, OnGitHub) and not self.data.config.dry_run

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
        links = self.data.links(repository) if repository else []
        return Progress(self.data.model_dump(mode="json"), links, events, self._used)

    async def save(self) -> None:
        await self._step.checkpoint(self._progress())

    async def publish(self) -> None:
        await self._step.publish()

    def go(self, state: State, reason: str = "", wait: float | None = 0) -> Outcome:
        if state != State.PAUSED:
            self.data.pause = None
        if not state.live and state != self.task.state:
            self.data.run.explained = self.service.redact(reason)
        return Outcome(state, self._progress(), reason, wait)

    def pause(
        self, kind: PauseKind, reason: str, approvable: Sequence[str] = (), *, shown: str = "", cap: Cap | None = None
    ) -> Halt:
        data = self.data
        data.work.pauses += 1
        data.run.work_requested &= kind not in BETWEEN_STEPS  # Before such a pause, what was asked for is done.
        fingerprint = data.ci.verdict.fingerprint if data.ci.verdict else []
        data.pause = Pause(
            kind=kind,
            number=data.work.pauses,
            text=reason,
            resume=self.task.state,
            fingerprint=fingerprint,
            approvable=list(approvable),
            version=hashlib.sha256(
                repr((self.task.id, self.task.run, data.work.pauses, approvable)).encode()
            ).hexdigest()[:10],
            shown=shown,
            cap=cap,
        )
        return Halt(State.PAUSED, reason)

    async def checkout(
        self, commit: str, *, merge: str | None = None, undo: tuple[str, str] | None = None, patch: bytes = b""
    ) -> Checkout:
        """A run's steps share one folder."""
        destination, workspaces = self.destination, self.runtime.workspaces
        await destination.fetch(
            commit, self.data.branch.default_branch_sha, self.data.branch.base, *filter(None, [merge, *(undo or ())])
        )
        revert = None
        if undo:  # A rebase merge has many commits. One commit with their sum can be reverted in one go.
            merged = await workspaces.checkout(self.task.id, destination.mirror, undo[1])
            revert = await merged.commit_to("sum", [undo[0]], Author("-", "-", datetime.fromtimestamp(10**9, UTC)))
        return await workspaces.checkout(
            self.task.id, destination.mirror, commit, merge=merge, revert=revert, patch=patch
        )

    async def look(self) -> PullSnapshot:
        """See the pull request as it is now, and take on what people have pushed."""
        snapshot = await self.destination.look()
        if snapshot.head != self.data.branch.head:
            if self.data.cursor and not self.data.cursor.outlasts_a_push:
                self.data.cursor = None
            await self.adopt(snapshot.head)
        return snapshot

    async def adopt(self, head: str) -> None:
        data, mirror = self.data, self.destination.mirror
        tip, *_ = await self.destination.fetch(
            f"refs/heads/{data.branch.base_name}", head, data.branch.head, data.branch.bot_diff.since
        )
        lines = counted_lines(await mirror.diff(data.branch.bot_diff.since, data.branch.head), self.rules)
        data.branch.bot_diff = data.branch.bot_diff.closed(lines, since=head)
        data.branch.base = await mirror.merge_base(tip, head) or data.branch.base
        data.work.active_at = self.now
        data.review.findings, data.review.helped = [], True
        self.moved_to(head)

    def moved_to(self, head: str) -> None:
        data = self.data
        data.branch.head, data.ci.verdict, data.ci.since, data.ci.ejected, data.run.blame = (
            head,
            None,
            self.now,
            None,
            {},
        )

    def begin_at(self, base: str) -> None:
        self.data.branch.base = self.data.branch.head = base
        self.data.branch.bot_diff = BotDiffStats(since=base)
        self.data.work.active_at = self.now


def step(function: Callable[[StepContext], Awaitable[Outcome]]) -> Callable[[Step], Awaitable[Outcome]]:
    @functools.wraps(function)
    async def run_step(claimed: Step) -> Outcome:
        ctx = StepContext(claimed)
        try:
            async with ctx.runtime.workspaces.using(ctx.task.id, ctx.destination.mirror):
                return await function(ctx)
        except Halt as halt:
            return ctx.go(halt.state, halt.reason)
        except CapReached as reached:
            return await _at_cap(ctx, reached.cap)
        except AccountSpent as spent:
            return await _without_money(ctx, spent)
        except ModelUnavailable as fault:
            if fault.retry_after:
                raise RetryLater(min(fault.retry_after, 3600), str(fault)) from fault
            raise

    return run_step


async def _without_money(ctx: StepContext, spent: AccountSpent) -> Outcome:
    data = ctx.data
    if data.terms.unattended:
        return ctx.go(State.FAILED, str(spent))
    await account.alert_operator(ctx.service, spent)
    ctx.events.append(AuditEvent("Stopped at a spent account", details={"model": spent.model_id}))
    if await ctx.storage.get(account.PAUSED) == [ctx.task.run, data.work.pauses]:
        data.work.pauses -= 1  # The same pause again, so that it brings no second comment.
    halt = ctx.pause("account", account.WAITING)
    assert data.pause
    data.pause.model = spent.model_id
    await ctx.storage.put(account.PAUSED, [ctx.task.run, data.work.pauses])
    return ctx.go(halt.state, halt.reason)


async def _at_cap(ctx: StepContext, cap: Cap) -> Outcome:
    if await has_risen(ctx.service, ctx.task, cap):  # A writer raised it while the agent was at work.
        return ctx.go(ctx.task.state)
    if ctx.data.terms.unattended:
        return ctx.go(State.FAILED, reasons.over_budget(cap.usd))
    ctx.events.append(AuditEvent("Stopped at a cap", details={"cap": asdict(cap)}))
    halt = ctx.pause("budget", cap_reached(cap, private=ctx.data.terms.private), cap=cap)
    return ctx.go(halt.state, halt.reason)
