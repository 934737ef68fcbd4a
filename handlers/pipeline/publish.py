"""Makes GitHub show a task: its status comment, label, notices, reviews and check runs.

This is a job of its own, queued after each step. Each part is rendered from the task, and written only if it changed.
"""

import contextlib
from collections.abc import AsyncIterator
from functools import partial

from autodev.agents.roles.coder import FeedbackReply
from autodev.app.core.errors import Refused
from autodev.app.core.logs import logger
from autodev.app.core.task import State, Task
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Publication, is_single_step
from autodev.app.github import text
from autodev.app.github.checks import Report
from autodev.app.github.comments import InlineComment
from autodev.app.github.issues import MOVED_OR_GONE
from autodev.app.github.repository import Repository
from autodev.handlers.pipeline.hooks import Publish
from autodev.handlers.pipeline.lookup import notice_url, task_url
from autodev.handlers.pipeline.spending import WARNED, spending_of
from autodev.handlers.task.data import PostedReview, TaskData
from autodev.handlers.task.decisions import short_fingerprint
from autodev.handlers.task.hearing import THREAD
from autodev.handlers.task.verdict import STATUS_CONTEXT
from autodev.handlers.views import asking, foreign
from autodev.handlers.views import evidence as evidence_view
from autodev.handlers.views import pull as pull_view
from autodev.handlers.views import review as review_view
from autodev.handlers.views import status as status_view
from autodev.handlers.views import verdict as verdict_view
from autodev.handlers.views.governance import warning
from autodev.handlers.views.status import plain_reason

log = logger(__name__)

# Stored beside a task once a person has marked its draft ready. From then on, only the status says that work goes on.
MARKED_READY = "marked-ready"


async def publish(publication: Publication) -> None:
    subject = publication.task.subject
    if subject.repository:
        behind = await publication.service.may_be_behind(publication.task)
        publisher = _Publisher(publication, publication.service.github.repository(subject.repository), behind)
        # The pull request comes first, so that the issue does not announce what is not there yet.
        try:
            await publisher.on_pull()
        except Refused:
            await publisher.on_subject()
            raise
        await publisher.on_subject()
        for hook in publication.service.supplied(Publish):
            await hook.run(publication)
    await announce(publication.service, publication.task, TaskData.of(publication.task))


async def answer_requester(publication: Publication, key: str, body: str) -> None:
    """Comment once where the task was asked for: in that thread on a line, or else in the conversation."""
    subject, thread = publication.task.subject, TaskData.of(publication.task).terms.thread
    assert subject.repository and subject.number
    if not thread:
        return await publication.comment(subject.number, key, body)
    comments, tried = publication.service.github.repository(subject.repository).comments, publication.was_shown(key)
    post = partial(comments.reply, subject.number, thread, key, body, may_exist=tried)
    return await publication.show(key, True, lambda _: post())


@contextlib.asynccontextmanager
async def unless_gone(repo: Repository, number: int) -> AsyncIterator[None]:
    """Give up writing to an issue that was deleted or moved. GitHub now and then says so of one that is there."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in MOVED_OR_GONE or await repo.issues.get(number):
            raise


class _Publisher:
    def __init__(self, publication: Publication, repo: Repository, behind: bool) -> None:
        self.publication = publication
        self.show = publication.show
        self.task = publication.task
        self.data = TaskData.of(publication.task)
        self.repo = repo
        # Such a task has no status comment, label or pull request of its own.
        self.single_step = is_single_step(publication.service, self.task)
        # The database was restored, so GitHub may show things that it does not know of.
        self.behind = behind
        # A job has no issue, so it speaks on its pull request, if it has one.
        self.number = self.task.subject.number or (self.data.pull.number if self.data.pull else 0)

    async def on_subject(self) -> None:
        if not self.number:
            return
        async with unless_gone(self.repo, self.number):
            if not self.single_step:
                await self._state()
            await self._budget_warning()
            if suggested := self.data.review.suggested:
                proof = evidence_view.markdown(self.data, self.data.proof) if self.data.proof else ""
                await self._post_review(
                    self.number, suggested.key, suggested.commit, *foreign.suggested(suggested, proof)
                )
            if not (self.task.state.live or self.data.pull_number):
                await self._workflow_patches(self.number)
            notices = status_view.notice(self.task, self.data), status_view.reminder(self.task, self.data)
            for notice in filter(None, notices):
                await self._comment(self.number, notice.key, notice.text)
            await self._point_to_request()
            for key, outcome in status_view.settled(self.task, self.data).items():
                await self._settle(f"{self.task.id}:{key}", outcome)

    async def _point_to_request(self) -> None:
        """Whoever asked for a revision is looking at the pull request, so say there that it waits for approval."""
        task, pull, pause = self.task, self.data.pull, self.data.pause
        waits = task.state == State.PAUSED and pause and pause.approvable and pause.resume == State.CHANGES_REQUESTED
        if waits and pause and pull and pull.number != self.number:
            url = await notice_url(self.publication.service, task, self.data)
            await self._comment(pull.number, f"pointer:{pause.key(task.run)}", asking.pointer(self.number, url))

    async def _settle(self, key: str, outcome: str) -> None:
        """Put the outcome at the top of a request for approval. What it asked is kept only in the comment itself."""
        if self.publication.was_shown(key):
            edit = partial(asking.with_outcome, outcome)
            await self.show(f"settled:{key}", outcome, lambda _: self.repo.comments.amend(self.number, key, edit))

    async def on_pull(self) -> None:
        data = self.data
        number = self.number if self.single_step else data.pull_number
        for reply in data.review.replies:
            await self._reply(number, reply)
        if not number:
            return
        for reviewed in data.review.history:
            await self._review(number, reviewed)
        if data.pull:
            await self._own_pull(number)
        if data.branch.commits:
            await self._task_checks()
        await self._workflow_patches(number)
        for notice in data.notices:
            await self._comment(number, f"{number}:{notice.marker or notice.key}", text.block(notice.text))

    async def _own_pull(self, number: int) -> None:
        task, data = self.task, self.data
        url = task_url(self.publication.service, task)
        if data.pull and (section := pull_view.section(task, data, url)) != data.pull.opened_with:
            await self.show(f"body:{number}", section, lambda _: self._update_body(number, section))
        await self._readiness(number)
        part, checks = f"status:{data.branch.head}", self.repo.checks
        needed = self.behind or self.publication.was_shown(part) or self.publication.was_shown(MARKED_READY)
        if status := status_view.commit_status(task, data, replacing=needed):
            await self.show(part, status, lambda _: checks.set_status(data.branch.head, STATUS_CONTEXT, *status))

    async def _workflow_patches(self, number: int) -> None:
        for patch in self.data.work.workflow_patches:
            await self._comment(number, f"workflow:{short_fingerprint(patch)}", foreign.workflow_patch(patch))

    async def _state(self) -> None:
        """Show the status comment and the label: in one write, where both change and GitHub takes it."""
        spending, key = await spending_of(self.publication.service, self.task), f"status:{self.task.id}"
        body, wanted = status_view.comment(self.task, self.data, spending, kept=True), status_view.label(self.task)

        async def with_label(present: list[str] | None) -> list[str]:
            async def edit(known: int | None) -> int:
                nonlocal present
                marked = text.marked(key, body)
                if known and present and await self.repo.issues.restate(self.number, known, marked, present[0], wanted):
                    present = [wanted] if wanted else []
                    return known
                return await self.repo.comments.keep(self.number, key, body, known)

            await self.show("comment", body, edit)
            return await self._relabel(present)

        await self.show("label", wanted, with_label)
        await self.publication.keep_comment(self.number, key, body, part="comment")

    async def _budget_warning(self) -> None:
        """Say that most of the budget is spent, unless the task has already stopped at it."""
        at_cap = self.data.pause and self.data.pause.cap
        if self.task.state.live and not at_cap and self.publication.was_shown(WARNED):
            budget = await self.publication.storage.get(WARNED)
            if budget == (await spending_of(self.publication.service, self.task)).budget:
                await self._comment(self.number, f"warned:{budget}", warning(budget, private=self.data.terms.private))

    async def _relabel(self, present: list[str] | None) -> list[str]:
        if present is None:
            issue = await self.repo.issues.get(self.number)
            present = [label for label in sorted(status_view.LABELS) if issue and issue.has_label(label)]
        wanted = status_view.label(self.task)
        if wanted and wanted not in present:
            await self.repo.issues.add_label(self.number, wanted)
        for label in present:
            if label != wanted:
                await self.repo.issues.remove_label(self.number, label)
        return [wanted] if wanted else []

    async def _comment(self, number: int, key: str, body: str) -> None:
        await self.publication.comment(number, f"{self.task.id}:{key}", body)

    async def _reply(self, number: int | None, reply: FeedbackReply) -> None:
        """Answer feedback. Its thread is resolved if `number`, which has the change, is the thread's pull request."""
        key, body = f"answer:{reply.id}", text.block(reply.text)
        if not reply.id.startswith(THREAD):
            await self._comment(number or self.number, key, body)
            return
        comment, tried = int(reply.id.removeprefix(THREAD)), self.publication.was_shown(key)

        async def answer(_handle: None) -> None:
            for pull in filter(None, {number, self.data.foreign.number if self.data.foreign else None}):
                await self.repo.comments.reply(pull, comment, key, body, may_exist=tried)

        await self.show(key, True, answer)
        if reply.mended and number:  # Once, so that a person can open it again.
            resolve = partial(self.repo.pulls.resolve, number, comment, (await self.repo.identity()).login)
            await self.show(f"resolved:{reply.id}", True, lambda _: resolve())

    async def _review(self, number: int, reviewed: PostedReview) -> None:
        key, commit = reviewed.key, reviewed.commit
        if not reviewed.quiet:
            await self._post_review(number, key, commit, *review_view.review(reviewed))
        await self._check(commit, review_view.CHECK, key, review_view.report(reviewed))

    async def _post_review(self, number: int, key: str, commit: str, body: str, inline: list[InlineComment]) -> None:
        tried = self.behind or self.publication.was_shown(f"review:{key}")
        post = partial(self.repo.comments.review, number, key, commit, body, inline, may_exist=tried)
        await self.show(f"review:{key}", True, lambda _: post())

    async def _task_checks(self) -> None:
        task, data = self.task, self.data
        if data.proof:
            head = data.proof.evidence.head
            # On a person's branch it covers only AutoDev's part, so it must not stand in for the whole's check.
            name = verdict_view.CHECK_OF_PART if data.on_foreign_branch else verdict_view.CHECK
            await self._check(head, name, f"{task.id}/evidence/{head}", evidence_view.report(data, data.proof))
        # A failure gets a check run too, for its Retry button. A retry turns it neutral.
        key = f"{task.id}/failed/{data.branch.head}"
        if task.state == State.FAILED or self.publication.was_shown(f"check:{key}"):
            await self._check(data.branch.head, review_view.TASK_CHECK, key, review_view.failure_report(task, data))

    async def _check(self, commit: str, name: str, key: str, report: Report) -> None:
        tried, checks = self.behind or self.publication.was_shown(f"check:{key}"), self.repo.checks
        await self.show(f"check:{key}", report, lambda _: checks.keep_run(commit, name, key, report, may_exist=tried))

    async def _update_body(self, number: int, section: str) -> None:
        body = (await self.repo.pulls.get(number)).body
        if (updated := pull_view.with_section(body, section)) != body:
            await self.repo.pulls.set_body(number, updated)

    async def _readiness(self, number: int) -> None:
        data = self.data
        if data.pause and data.pause.kind == "weakened":
            await self.show(f"ready:{number}", False, lambda _: self.repo.pulls.set_ready(number, ready=False))
        elif self.task.state == State.WAITING_HUMAN_REVIEW and data.review.handed_over:
            await self.show(f"ready:{number}", True, lambda _: self.repo.pulls.set_ready(number, ready=True))
            if reviewers := data.config.reviewers:
                await self.show(f"reviewers:{number}", True, lambda _: self._request_reviews(number, reviewers))

    async def _request_reviews(self, number: int, names: list[str]) -> None:
        """Ask these people to review. GitHub refuses the whole list for one bad name, so then each is asked alone."""
        try:
            await self.repo.pulls.request_reviewers(number, names)
        except Refused as refusal:
            if refusal.status != 422:
                raise
            if len(names) == 1:
                await self._comment(number, f"reviewer:{names[0]}", status_view.reviewer_refused(names[0]))
                log.warning("reviewer not requested", cause=str(refusal))
            for name in names if len(names) > 1 else []:
                await self._request_reviews(number, [name])


def news(task: Task, data: TaskData) -> dict[str, str]:
    """The events that hold for the task now, each with a key that tells it from an earlier one of its kind."""
    found = {}
    if data.pull and data.pull.open and task.state.live:
        found["opened"] = str(data.pull.number)
    if task.state == State.WAITING_HUMAN_REVIEW and data.review.handed_over and not data.review.due:
        found["ready"] = data.branch.commits[-1].id if data.branch.commits else data.branch.head
    if task.state == State.PAUSED and (pause := data.pause):
        kind = "approval" if pause.approvable else "budget" if pause.cap else "attention"
        found[kind] = f"{task.run}:{pause.number}"
    if not task.state.live:
        found[task.state.lower()] = str(task.run)
    return found


async def announce(service: Service, task: Task, data: TaskData) -> None:
    """Raise the events `autodev.task_*`, which tell plugins that a task needs a person, has a pull request or ended."""
    repository, number, pull = task.subject.repository, task.subject.number, data.pull and data.pull.number
    home = f"{service.github.hosts.web}/{repository.name}" if repository else None
    pause = data.pause if task.state == State.PAUSED else None
    payload = {
        "task_id": task.id,
        "kind": task.kind,
        "subject": task.subject.key,
        "state": task.state,
        "title": data.request.title,
        "reason": plain_reason(task, data),
        "requester": task.authorised_by,
        **({"issue": {"number": number}} if number else {}),
        "issue_url": f"{home}/issues/{number}" if home and number else None,
        "pull_url": f"{home}/pull/{pull}" if home and pull else None,
        "awaits": pause.kind if pause else None,
        "version": pause.version if pause and pause.approvable else None,
    }
    for kind, which in news(task, data).items():
        await service.announce(f"task_{kind}", f"{task.id}:{which}", payload, repository)
