"""What every step is given, and how one is run.

A step may run twice. It changes `ctx.data`, calls `ctx.save` before any write that must not be repeated, and returns
`ctx.go(state)`. Code deep inside a step ends it by raising `StopStep`, or `ctx.pause(...)` to wait for a person.
"""

import contextlib
import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from autodev.agents.guards import Rules, counted_lines
from autodev.agents.loop.role import RequestComment
from autodev.agents.models import AccountSpent, ModelUnavailable
from autodev.agents.recipes import Recipe
from autodev.agents.workspace import Checkout
from autodev.app.core.errors import ConfigError, RetryLater
from autodev.app.core.task import AuditEvent, Json, Outcome, Progress, Reason, State
from autodev.app.framework.steps import Step
from autodev.app.github.models import Pull
from autodev.handlers.destinations.base import Destination, DestinationError
from autodev.handlers.destinations.github import OnGitHub, is_approved, present_ending
from autodev.handlers.destinations.local import LOCAL, Local
from autodev.handlers.pipeline import links, request
from autodev.handlers.pipeline.agent_runtime import agent_runtime
from autodev.handlers.pipeline.spending import (
    ACCOUNT_PAUSE,
    WAITING_FOR_ACCOUNT,
    CapReached,
    alert_spent_account,
    has_risen,
)
from autodev.handlers.task import decisions
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.change import BotDiffStats
from autodev.handlers.task.config.file import fetch_config
from autodev.handlers.task.data import REPAIR, REVERT, TaskData
from autodev.handlers.task.decisions import PullSnapshot
from autodev.handlers.task.endings import coded
from autodev.handlers.task.foreign import Route
from autodev.handlers.task.governance import BETWEEN_STEPS, Pause, PauseKind
from autodev.handlers.views import reasons
from autodev.handlers.views.governance import cap_reached


class StopStep(Exception):
    """Ends the step, and moves the task to `state`."""

    def __init__(self, state: State, reason: Reason | str = "") -> None:
        self.state = state
        self.reason = coded(state, reason)
        super().__init__(self.reason.text)


@dataclass(frozen=True)
class OwnDestination:
    """A hook that gives a kind of task another destination than its subject's repository."""

    kind: str
    open: Callable[["StepContext"], Destination]


class StepContext:
    """One run of one step: the task, its data, its destination, and the means to store progress."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self.service = step.service
        self.task = step.task
        self.storage = step.storage
        self.publish = step.publish
        self.data = TaskData.of(step.task)
        self.runtime = step.service.resource(agent_runtime)
        repository = step.task.subject.repository
        # None for a task that works on a folder or an upload.
        self.repo = step.service.github.repository(repository) if repository else None
        self.destination = self._destination()
        self.mirror = self.destination.mirror
        # Only on GitHub is there a branch, a pull request and CI.
        self.github = self.destination if isinstance(self.destination, OnGitHub) else None
        self.events: list[AuditEvent] = []
        self.recipes: dict[str, Recipe] = {}  # By commit.
        self._used: list[int] = []
        self._pull: Pull | None = None

    def _destination(self) -> Destination:
        for own in self.service.supplied(OwnDestination):
            if own.kind == self.task.kind:
                return own.open(self)
        if self.repo:
            return OnGitHub(self.runtime.workspaces, self.repo)
        path, start = self.task.subject.key.removeprefix(LOCAL), self.data.branch.default_branch_sha or "HEAD"
        return Local(self.runtime.workspaces, path, start, self.service.clock)

    @property
    def now(self) -> float:
        return self.service.clock.now()

    @property
    def rules(self) -> Rules:
        return self.data.config.rules(self.runtime.settings, raised=self.data.governance.raised)

    @property
    def widest_rules(self) -> Rules:
        """The limits as far as an approval could raise them."""
        return self.data.config.rules(self.runtime.settings, raised=not self.data.terms.unattended)

    @property
    def opens_pull(self) -> bool:
        """Whether the change is pushed to a pull request on GitHub."""
        return bool(self.github) and not (self.data.config.dry_run or self.data.foreign_by(Route.SUGGEST))

    @property
    def runs_tests(self) -> bool:
        return self.runtime.sandbox.executes and self.data.config.local_tests

    def name(self, what: str) -> str:
        """The name for a transcript or a blob of this run of the task."""
        return f"{self.task.run}/{what}"

    @property
    def has_messages(self) -> bool:
        return bool(self._step.inbox)

    def peek_inbox(self) -> list[Json]:
        return [message.body for message in self._step.inbox]

    def read_inbox(self) -> list[Json]:
        """Take the waiting messages. They count as used once the data is next stored."""
        messages, self._step.inbox = self._step.inbox, []
        self._used += [message.id for message in messages]
        return [message.body for message in messages]

    def _progress(self) -> Progress:
        repository, events, self.events = self.task.subject.repository, self.events, []
        names = self.data.links(repository) if repository else []
        return Progress(self.data.model_dump(mode="json"), names, events, self._used)

    async def save(self) -> None:
        await self._step.checkpoint(self._progress())

    def go(self, state: State, reason: Reason | str = "", wait: float | None = 0) -> Outcome:
        """End the step. The next one runs after `wait` seconds, or with None only when the task is woken."""
        if state != State.PAUSED:
            self.data.pause = None
        return Outcome(state, self._progress(), coded(state, reason), wait)

    def pause(self, kind: PauseKind, reason: str, approvable: Sequence[str] = (), **details: Any) -> StopStep:
        """Note why the task waits for a person. Raise the result to end the step. `details` are `Pause`'s."""
        data = self.data
        data.work.pauses += 1
        data.run.work_requested &= kind not in BETWEEN_STEPS  # Before such a pause, what was asked for is done.
        data.pause = Pause(
            kind=kind,
            number=data.work.pauses,
            text=reason,
            resume=self.task.state,
            fingerprint=data.ci.verdict.fingerprint if data.ci.verdict else [],
            approvable=list(approvable),
            version=decisions.fingerprint(repr((self.task.id, self.task.run, data.work.pauses, approvable)))[:10],
            **details,
        )
        if approvable:
            data.governance.asked[data.pause.key(self.task.run)] = data.pause.version
        return StopStep(State.PAUSED, Reason(kind, reason))

    async def reread(self, key: str) -> None:
        """Take one key from the configuration as it is now. If that cannot be read, the old value stands."""
        assert self.repo
        with contextlib.suppress(ConfigError):
            present = (await fetch_config(self.service, self.repo)).config
            self.data.config = self.data.config.model_copy(update={key: getattr(present, key)})

    async def find_base(self) -> None:
        """Settle the commit that the work starts from, and gather the request's comments, images and links."""
        data, branch = self.data, self.data.branch
        base = await self.destination.find_base(branch.base_name or data.config.base_branch)
        branch.base_name, branch.base, branch.default_branch_sha = base.branch, base.commit, base.default_branch_sha
        if base.private is not None:
            data.terms.private = base.private
        if base.remark:
            request.hear(data, [RequestComment("AutoDev", base.remark)])
        if self.repo and self.task.subject.number:
            await request.gather(self.service, self.repo, self.task.subject.number, data, self.storage)
            if self.task.kind not in (REPAIR, REVERT):  # There, the pull request itself says what is to be done.
                await links.gather(self.service, self.repo, self.task.subject.number, data, self.task.authorised_by)

    async def base_tip(self) -> str:
        """The base branch's present commit."""
        branch = self.data.branch
        if self.github is None:
            return branch.base
        branch.base_name, tip = await self.github.follow_base(branch, self.data.config.base_branch)
        return tip

    async def checkout(
        self, commit: str, *, merge: str | None = None, undo: tuple[str, str] | None = None, patch: bytes = b""
    ) -> Checkout:
        """Put a commit in the task's one folder, in place of whatever was there."""
        branch, others = self.data.branch, filter(None, [merge, *(undo or ())])
        await self.destination.fetch(commit, branch.default_branch_sha, branch.base, *others)
        check_out = functools.partial(self.runtime.workspaces.checkout, self.task.id, self.mirror)
        # A rebase merge has many commits. One commit with their sum can be reverted in one go.
        revert = await (await check_out(undo[1])).commit_to("sum", [undo[0]]) if undo else None
        return await check_out(commit, merge=merge, revert=revert, patch=patch)

    async def look(self) -> PullSnapshot:
        """Read the pull request as it is now. Raises `StopStep` if people have ended the task."""
        data = self.data
        if self.github is None:
            return PullSnapshot(data.branch.head)
        ending, self._pull = await present_ending(self.github.repo, self.task, data)
        if ending:
            raise StopStep(ending.state, reasons.of_ending(ending, self.data))
        if (pull := self._pull) is None:
            return PullSnapshot(data.branch.head)
        data.branch.base_name, data.terms.private = pull.base.ref, pull.base.private
        if (snapshot := await self.github.snapshot(pull, data.branch)) is None:
            raise StopStep(State.CANCELLED, reasons.BRANCH_DELETED)
        return PullSnapshot(snapshot.head, snapshot.draft) if data.on_foreign_branch else snapshot

    async def sync(self) -> PullSnapshot:
        """Look, and go on from whatever people have pushed."""
        snapshot = await self.look()
        if snapshot.head != self.data.branch.head:
            if self.data.cursor and not self.data.cursor.outlasts_a_push:
                self.data.cursor = None
            await self.adopt(snapshot.head)
        return snapshot

    async def hold(self) -> decisions.Hold | None:
        """Why nothing may be pushed to the pull request of the last look, if so."""
        if not (self.repo and (pull := self._pull)):
            return None
        queued = not pull.draft and await self.repo.pulls.in_merge_queue(pull)
        approved = not self.data.run.work_requested and await is_approved(self.repo, pull.number)
        return decisions.hold(self.data, queued=queued, approved=approved, now=self.now)

    async def adopt(self, head: str) -> None:
        """Make a person's push the branch's head. Their lines do not count towards AutoDev's limits."""
        data, branch, since = self.data, self.data.branch, self.data.branch.bot_diff.since
        tip, *_ = await self.destination.fetch(f"refs/heads/{branch.base_name}", head, branch.head, since)
        lines = counted_lines(await self.mirror.diff(since, branch.head), self.rules)
        branch.bot_diff = branch.bot_diff.closed(lines, since=head)
        branch.base = await self.mirror.merge_base(tip, head) or branch.base
        if foreign := data.foreign_by(Route.PUSH):  # There, the work stands on all that others have pushed.
            foreign.fork_point, branch.base = branch.base, head
        data.work.active_at = self.now
        data.review.findings, data.review.helped = [], True
        self.moved_to(head)

    def moved_to(self, head: str) -> None:
        """Note the branch's new head, of which CI has said nothing yet."""
        data = self.data
        data.branch.head, data.run.blame = head, {}
        data.ci.verdict, data.ci.ejected, data.ci.since = None, None, self.now

    def begin_at(self, base: str) -> None:
        self.data.branch.base = self.data.branch.head = base
        self.data.branch.bot_diff = BotDiffStats(since=base)
        self.data.work.active_at = self.now


StepFunction = Callable[[StepContext], Awaitable[Outcome]]


async def run_step(function: StepFunction, claimed: Step) -> Outcome:
    """Run one step, and turn whatever stops it into the task's next state."""
    ctx = StepContext(claimed)
    try:
        async with ctx.runtime.workspaces.using(ctx.task.id, ctx.mirror):
            return await function(ctx)
    except StopStep as raised:
        stop = raised
    except DestinationError as error:
        stop = StopStep(State.FAILED, str(error))
    except CapReached as reached:
        stop = await _at_cap(ctx, reached.cap)
    except AccountSpent as spent:
        stop = await _at_spent_account(ctx, spent)
    except ModelUnavailable as fault:
        if fault.retry_after:
            raise RetryLater(min(fault.retry_after, 3600), str(fault)) from fault
        raise
    return ctx.go(stop.state, stop.reason)


async def _at_spent_account(ctx: StepContext, spent: AccountSpent) -> StopStep:
    data = ctx.data
    if data.terms.unattended and not data.terms.backtest:
        return StopStep(State.FAILED, str(spent))
    await alert_spent_account(ctx.service, spent)
    ctx.events.append(AuditEvent("Stopped at a spent account", details={"model": spent.model_id}))
    if await ctx.storage.get(ACCOUNT_PAUSE) == [ctx.task.run, data.work.pauses]:
        data.work.pauses -= 1  # The same pause again, so that it brings no second comment.
    stop = ctx.pause("account", WAITING_FOR_ACCOUNT, model=spent.model_id)
    await ctx.storage.put(ACCOUNT_PAUSE, [ctx.task.run, data.work.pauses])
    return stop


async def _at_cap(ctx: StepContext, cap: Cap) -> StopStep:
    if await has_risen(ctx.service, ctx.task, cap):  # A writer raised it while the agent was at work.
        return StopStep(ctx.task.state)
    if ctx.data.terms.unattended and not (ctx.data.terms.backtest and cap.renews_at):  # A back-test has time.
        return StopStep(State.FAILED, reasons.over_budget(cap.usd))
    ctx.events.append(AuditEvent("Stopped at a cap", details={"cap": asdict(cap)}))
    return ctx.pause("budget", cap_reached(cap, private=ctx.data.terms.private), cap=cap)
