"""A repository on GitHub: a branch, a pull request and its CI."""

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from autodev.agents.roles.fixer import Failure
from autodev.agents.workspace import Checkout, GitError, MissingRef
from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.app.framework.errors import ConfigError
from autodev.app.github.models import CiFacts, Pull, Review
from autodev.app.github.repository import Repository
from autodev.handlers.destinations import request, templates
from autodev.handlers.destinations.base import BaseMoved, Halt, HeadMoved
from autodev.handlers.destinations.logs import read_failure
from autodev.handlers.destinations.refusals import Cause, next_wait
from autodev.handlers.task import decisions
from autodev.handlers.task.config.file import fetch_config
from autodev.handlers.task.data import Cursor, PullRef, Refusal, TaskData
from autodev.handlers.task.decisions import Move, PullSnapshot
from autodev.handlers.task.verdict import Check, Ci, Verdict, judge
from autodev.handlers.views import pull as pull_view
from autodev.handlers.views import reasons

if TYPE_CHECKING:
    from autodev.handlers.pipeline.context import StepContext

MAX_LOGS = 8


async def present_pull(repo: Repository, data: TaskData) -> Pull | None:
    """Looked for by branch if need be: the answer to opening it may have been lost."""
    if data.pull:
        return await repo.pulls.get(data.pull.number)
    return await repo.pulls.from_branch(data.branch.name) if data.pushed else None


async def present_ending(repo: Repository, task: Task, data: TaskData) -> tuple[Move | None, Pull | None]:
    """Whether people have ended the task, and its pull request. One read may lag, so a cancellation takes two."""
    ending, pull = await _read_ending(repo, task, data)
    return await _read_ending(repo, task, data) if ending and ending.state == State.CANCELLED else (ending, pull)


async def _read_ending(repo: Repository, task: Task, data: TaskData) -> tuple[Move | None, Pull | None]:
    if task.subject.number is None:
        pull = await present_pull(repo, data)
        return _job_ending(pull), pull
    issue = await repo.issues.get(task.subject.number)
    pull = await present_pull(repo, data)
    return decisions.ending(task.kind, data, issue, pull), pull


def _job_ending(pull: Pull | None) -> Move | None:
    """A job has no issue to close or label to remove."""
    if pull is None or pull.state == "open":
        return None
    return Move(State.COMPLETED, reasons.MERGED) if pull.merged else Move(State.CANCELLED, reasons.PULL_CLOSED)


def approvers(reviews: Sequence[Review]) -> dict[str, Review]:
    """Each person whose last verdict is an approval."""
    verdicts = {review.user.login: review for review in reviews if review.state not in ("COMMENTED", "PENDING")}
    return {login: review for login, review in verdicts.items() if review.state == "APPROVED" and review.user.is_person}


class OnGitHub:
    def __init__(self, ctx: "StepContext", repo: Repository) -> None:
        self._ctx = ctx
        self.repo = repo
        self.mirror = ctx.runtime.workspaces.mirror(f"github-{repo.ref.id}")
        self._url = f"{repo.hosts.web}/{repo.ref.name}.git"
        self._pull: Pull | None = None

    @property
    def _work(self) -> TaskData:
        return self._ctx.data

    async def prepare(self) -> None:
        data, info = self._work, await self.repo.info()
        data.terms.private, self._url = info.private, info.clone_url
        data.branch.base_name = data.branch.base_name or data.config.base_branch or info.default_branch
        try:
            data.branch.default_branch_sha, data.branch.base = await self.fetch(
                *(f"refs/heads/{branch}" for branch in (info.default_branch, data.branch.base_name))
            )
        except MissingRef:
            raise Halt(State.FAILED, reasons.no_base_branch(data.branch.base_name)) from None
        if self._ctx.task.subject.number:
            await request.gather(self.repo, self._ctx)

    async def fetch(self, *refs: str) -> list[str]:
        token = await self.repo.read_token()
        try:
            return await self.mirror.fetch(self._url, refs, token)
        except MissingRef:
            raise
        except GitError:  # git does not say whether the token was the cause.
            return await self.mirror.fetch(self._url, refs, await self.repo.read_token(token))

    async def base_tip(self) -> str:
        data = self._work
        if tip := await self._tip(data.branch.base_name):
            return tip
        info = await self.repo.info()
        self._url, heir = info.clone_url, data.config.base_branch or info.default_branch
        tip = await self._tip(heir)
        await self.fetch(data.branch.base)
        if tip is None or not (data.config.base_branch or await self.mirror.is_ancestor(data.branch.base, tip)):
            raise Halt(State.FAILED, reasons.no_base_branch(data.branch.base_name))
        data.branch.base_name = heir
        return tip

    async def _tip(self, branch: str) -> str | None:
        try:
            return (await self.fetch(f"refs/heads/{branch}"))[0]
        except MissingRef:
            return None

    async def _head(self, *expected: str | None) -> str | None:
        """The branch's commit. The API can lag behind a push, so a surprise is checked with git."""
        head = await self.repo.git.head(self._work.branch.name)
        return head if head in expected else await self._tip(self._work.branch.name)

    async def look(self) -> PullSnapshot:
        data = self._work
        ending, self._pull = await present_ending(self.repo, self._ctx.task, data)
        if ending:
            raise Halt(ending.state, ending.reason)
        if (pull := self._pull) is None:
            return PullSnapshot(data.branch.head)
        data.branch.base_name, data.terms.private = pull.base.ref, pull.base.private
        head = pull.head.sha if pull.head.sha == data.branch.head else await self._head(data.branch.head)
        if head is None:
            raise Halt(State.CANCELLED, reasons.BRANCH_DELETED)
        if pull.mergeable is None and pull.head.sha == head:  # The first request only starts the calculation.
            pull = await self.repo.pulls.get(pull.number)
        conflict = None
        if pull.mergeable is False and pull.head.sha == head:
            tip, _ = await self.fetch(f"refs/heads/{pull.base.ref}", head)
            conflict = None if await self.mirror.is_ancestor(tip, head) else tip
        return PullSnapshot(head, pull.draft, conflict)

    async def hold(self) -> str | None:
        if (pull := self._pull) is None:
            return None
        queued = not pull.draft and await self.repo.pulls.in_merge_queue(pull)
        approved = False
        for login in [] if self._work.run.work_requested else approvers(await self.repo.pulls.reviews(pull.number)):
            approved = approved or await self.repo.can_write(login)
        return decisions.hold(self._work, queued=queued, approved=approved, now=self._ctx.now)

    async def push(self, checkout: Checkout, message: str) -> str:
        data, cursor = self._work, self._work.cursor
        assert cursor
        present = await self._head(cursor.start) if data.pushed else None
        if not (present and cursor.commit and await self._contains(present, cursor.commit)):
            await self._check_may_push(cursor, present)
            try:
                cursor.commit = cursor.commit or await self._commit(checkout, cursor, message)
                await self._ctx.save()
                move = self.repo.git.advance_branch if present else self.repo.git.create_branch
                await move(data.branch.name, cursor.commit)
            except Refused as refusal:
                await self._push_refused(refusal, cursor)
        data.run.refusal = None
        return cursor.commit

    async def _check_may_push(self, cursor: Cursor, present: str | None) -> None:
        await self.look()
        if present is None and self._work.branch.commits:
            self._check_may_restore_branch()
        if present and present != cursor.start:
            raise HeadMoved(present)
        if await self.hold():
            raise Halt(State.WAITING_TESTS)

    def _check_may_restore_branch(self) -> None:
        """Deleting the branch cancels the run that pushed it. A later run was asked to deliver its commits."""
        data = self._work
        if data.pull or not data.branch.deleted:
            data.branch.deleted = True
            raise Halt(State.CANCELLED, reasons.BRANCH_DELETED)

    async def _push_refused(self, refusal: Refused, cursor: Cursor) -> NoReturn:
        data, cause = self._work, Cause.of(refusal)
        if cause in (Cause.SECRET, Cause.RULE):
            cursor.commit = None  # The cure may be another commit message.
            explain = reasons.secret_refused if cause == Cause.SECRET else reasons.rule_violated
            raise Halt(State.FAILED, explain(str(refusal)))
        if cause == Cause.WORKFLOW:
            tip = await self.base_tip()
            if (cursor.merge or not data.branch.commits) and tip != (cursor.merge or cursor.start):
                raise BaseMoved(tip)
            raise Halt(State.FAILED, reasons.workflow_refused(str(refusal), data.branch.base_name))
        folder, slash, name = data.branch.name.partition("/")
        if (
            slash and not data.branch.commits and await self.repo.git.head(folder)
        ):  # git cannot have both `a` and `a/b`.
            data.branch.name = f"{folder}-{name}"
        await self._wait_out(refusal)

    async def _wait_out(self, refusal: Refused) -> NoReturn:
        """GitHub now and then refuses what it accepts a moment later."""
        await self.repo.info()  # Raises if the repository is archived or out of reach.
        if refusal.status not in (403, 404, 409, 422):
            raise refusal  # It may have moved, which the next attempt finds out.
        data, now = self._work, self._ctx.now
        data.run.refusal = Refusal(since=data.run.refusal.since if data.run.refusal else now, text=str(refusal))
        if (wait := next_wait(now - data.run.refusal.since)) is None:
            raise Halt(State.FAILED, reasons.still_refused(str(refusal)))
        await self._ctx.save()
        await self._ctx.publish()
        raise RetryLater(wait, str(refusal))

    async def _contains(self, head: str, commit: str) -> bool:
        if head == commit:
            return True
        await self.fetch(head)
        return await self.mirror.has(commit) and await self.mirror.is_ancestor(commit, head)

    async def _commit(self, checkout: Checkout, cursor: Cursor, message: str) -> str:
        # For a merge, the base's tree is the nearer one: it differs only by the pull request's own files.
        nearest = cursor.merge or cursor.start
        tree = await self.repo.git.create_tree(await self.mirror.tree(nearest), await checkout.entries(nearest))
        if tree != await checkout.snapshot():
            raise Halt(State.FAILED, reasons.TREE_DIFFERS)
        signoff = self._work.config.signoff
        if signoff or (
            signoff is None
            and await self.mirror.read(self._work.branch.default_branch_sha, ".github/dco.yml", 1) is not None
        ):
            message += f"\n\nSigned-off-by: {await self.repo.bot_address()}"
        return await self.repo.git.create_commit(message, tree, [cursor.start, *filter(None, [cursor.merge])])

    async def propose(self) -> None:
        data = self._work
        draft = data.config.draft or bool(data.proof and decisions.unaccepted(data, data.proof))
        try:
            pull = await self._open_pull(draft=draft)
        except Refused as refusal:
            pull = await self._open_pull_after(refusal, draft=draft)
        data.pull = PullRef(number=pull.number, opened_with=pull_view.section(self._ctx.task, data))
        data.run.refusal, data.branch.deleted = None, False

    async def _open_pull(self, *, draft: bool) -> Pull:
        data = self._work
        body = pull_view.body(self._ctx.task, data, await self.pull_template())
        return await self.repo.pulls.open_once(
            branch=data.branch.name, base=data.branch.base_name, title=pull_view.title(data), body=body, draft=draft
        )

    async def _open_pull_after(self, refusal: Refused, *, draft: bool) -> Pull:
        """Remove what stands in the way, and try once more."""
        data, base, cause = self._work, self._work.branch.base_name, Cause.of(refusal)
        await self.look()
        tip, head = await self.base_tip(), await self._tip(data.branch.name)
        try:
            if head is None:
                self._check_may_restore_branch()
                await self.repo.git.create_branch(data.branch.name, data.branch.head)
            elif await self.mirror.is_ancestor(head, tip):
                raise Halt(State.COMPLETED, reasons.already_merged(data.branch.base_name))
            elif cause != Cause.NO_DRAFTS and data.branch.base_name == base:
                raise refusal
            return await self._open_pull(draft=draft and cause != Cause.NO_DRAFTS)
        except Refused as again:
            await self._wait_out(again)

    async def pull_template(self) -> str:
        if self._work.work.template is None:
            self._work.work.template = await templates.find(
                self.repo, self.mirror, self._work.branch.default_branch_sha
            )
        return self._work.work.template

    async def ci(self, snapshot: PullSnapshot) -> Verdict:
        if self._work.pause:  # One cure for stuck CI is to ignore the check.
            with contextlib.suppress(ConfigError):
                ignored = (await fetch_config(self._ctx.service, self.repo)).config.ignore_checks
                self._work.config = self._work.config.model_copy(update={"ignore_checks": ignored})
        facts = await self.repo.ci.facts(snapshot.head, self._work.branch.base_name)
        return await self._judge(facts, self._ctx.now - self._work.ci.since, draft=snapshot.draft)

    async def ejection(self) -> Verdict | None:
        assert self._work.pull
        commit = await self.repo.ci.merge_queue_commit(self._work.pull.number)
        if commit is None:
            return None
        # The queue drops a pull request at the first failure, whatever is still running.
        failures = await self.failed_on(commit)
        return Verdict(status=Ci.FAILED, checks=failures) if failures else None

    async def failed_on(self, commit: str) -> list[Check]:
        return (await self._judge(await self.repo.ci.facts(commit, self._work.branch.base_name), float("inf"))).failures

    async def rerun(self, checks: Sequence[Check]) -> bool:
        # GitHub counts the attempts, so a request whose answer was lost is not made twice.
        first_attempts = {check.workflow.id for check in checks if check.workflow and check.workflow.run_attempt == 1}
        started = [await self.repo.ci.rerun_failed_jobs(run_id) for run_id in sorted(first_attempts)]
        return any(started)

    async def _judge(self, facts: CiFacts, waited: float, *, draft: bool = False) -> Verdict:
        return judge(
            facts,
            own_app=(await self.repo.identity()).id,
            waited=waited,
            settle=self._ctx.runtime.settings.ci_settle_seconds,
            ignore=self._work.config.ignore_checks,
            draft=draft,
        )

    async def failures(self, verdict: Verdict, folder: Path) -> list[Failure]:
        checks = enumerate(verdict.failures[:MAX_LOGS])
        read = await asyncio.gather(*(read_failure(self.repo, check, folder / f"{n}.log") for n, check in checks))
        return [failure for failure in read if failure]

    async def clear_up(self) -> None:
        data, state, now = self._work, self._ctx.task.state, self._ctx.now
        if not data.pushed or (data.branch.deleted and state == State.COMPLETED):
            return
        if (pull := await present_pull(self.repo, data)) is None:
            return
        data.pull = data.pull or PullRef(number=pull.number)
        data.pull.open = pull.state == "open"
        may_reopen = not (data.pull.open or pull.merged or state.live)
        data.pull.closed_at = (data.pull.closed_at or now) if may_reopen else None
        if data.pull.open or decisions.branch_kept_for(data, now) > 0:
            return
        # A commit that is in no pull request would be lost with the branch, and so would a pull request against it.
        head = await self.repo.git.head(data.branch.name)
        spare = head == pull.head.sha and not await self.repo.pulls.any_open_against(data.branch.name)
        if spare and await self._tip(data.branch.name) == head:  # The API can lag behind a push.
            await self.repo.git.delete_branch(data.branch.name)
            data.branch.deleted = True
        if pull.merged and state != State.COMPLETED:
            raise Halt(State.COMPLETED, reasons.MERGED)
