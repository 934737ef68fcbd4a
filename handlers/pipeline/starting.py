"""The one way to start a task: `authorise` the person, then `start_task`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from autodev.app import Context
from autodev.app.core.errors import ConfigError, Declined, Ignored, Refused
from autodev.app.core.task import State, Subject, Task
from autodev.app.framework.endpoints import ApiRequest, Refusal
from autodev.app.framework.invocation import OPERATOR
from autodev.app.framework.service import Service
from autodev.app.github.models import Issue, User
from autodev.app.github.repository import Repository
from autodev.handlers.pipeline.hooks import BeforeRun
from autodev.handlers.pipeline.request import of_issue
from autodev.handlers.task.config.file import fetch_config
from autodev.handlers.task.config.model import EffectiveConfig
from autodev.handlers.task.data import REPAIR, RESOLVE, SPLIT, AuthorisedRequest, TaskData
from autodev.handlers.task.endings import grade
from autodev.handlers.task.foreign import UPDATE_BOTS
from autodev.handlers.views import ignored, replies


class NotAuthorised(Declined):
    """The person may not direct AutoDev in this repository."""


@dataclass(frozen=True)
class Authorisation:
    """In whose name work is done, and under which configuration."""

    person: str
    effective: EffectiveConfig


@dataclass(frozen=True)
class TaskRequest:
    """All that is needed to start a task, wherever it was asked for."""

    kind: str
    subject: Subject
    authorisation: Authorisation
    # Names the event or the click, so that handling it again starts nothing more.
    cause: str
    # What is asked for: an issue as the person saw it, or plain text.
    text: Issue | AuthorisedRequest
    private: bool = True
    # The person was not looking at `text`, so the text that was authorised for an earlier run stands.
    keep_text: bool = False
    # Somebody without write access had a say in the text. For an issue, its author is looked up as well.
    outsider: bool = False
    instruction: str = ""
    base_branch: str = ""
    show_plan: bool = False
    # The split that this task is a part of.
    parent: str | None = None
    # Keep the finished work of the last run.
    resume: bool = False
    # Of the command, if one asked for the task.
    comment_id: int = 0
    thread: int = 0
    # Lets the caller fill in its own part of the task's data.
    prepare: Callable[[TaskData], None] | None = None

    @classmethod
    def rerun(cls, task: Task, authorisation: Authorisation, cause: str, *, private: bool) -> Self:
        """A new run of a task that has stopped, with the same text and its finished work."""
        text = TaskData.of(task).request.anew()
        return cls(task.kind, task.subject, authorisation, cause, text, private, keep_text=True, resume=True)


async def authorise(
    service: Service, repo: Repository, person: str, effective: EffectiveConfig | None = None
) -> Authorisation:
    """Check for write access, a sound configuration and an allowed team. Raises `NotAuthorised` or `ConfigError`.

    `effective` spares a second reading of the configuration.
    """
    if person != OPERATOR and not await repo.can_write(person):
        raise NotAuthorised(replies.needs_write(person, repo.ref.name))
    return await authorise_writer(service, repo, person, effective)


async def authorise_writer(
    service: Service, repo: Repository, person: str, effective: EffectiveConfig | None = None
) -> Authorisation:
    """The same, where write access has just been checked."""
    effective = effective or await config_of(service, repo)
    if person != OPERATOR and (refusal := await refusal_by_teams(repo, effective.config.allowed_teams, person)):
        raise NotAuthorised(refusal)
    return Authorisation(person, effective)


async def authorise_caller(request: ApiRequest[Any], repo: Repository) -> Authorisation:
    """Authorise the caller of the API or of a form. Raises a `Refusal`."""
    try:
        return await authorise(request.service, repo, request.viewer.login or OPERATOR)
    except NotAuthorised as refusal:
        raise Refusal(403, str(refusal)) from None
    except ConfigError as error:
        raise Refusal(422, error.details) from None


async def authorise_labeller(ctx: Context, needs_write: str, effective: EffectiveConfig | None = None) -> Authorisation:
    """Authorise an event's sender, or raise `Ignored`.

    Refusing a label is commented, except to a stranger on a public repository.
    """
    reason, reply = ignored.no_write_access(ctx.sender), needs_write if ctx.private else ""
    if ctx.sender and await ctx.repo.can_write(ctx.sender):
        try:
            return await authorise_writer(ctx.service, ctx.repo, ctx.sender, effective)
        except Declined as error:
            reason = reply = str(error)
    if reply and ctx.sender and "label" in ctx.payload:
        await ctx.comment(reply)
    raise Ignored(reason)


async def require_writer(ctx: Context) -> str:
    """The event's sender. Raises `Ignored` unless they have write access."""
    if not (ctx.sender and await ctx.repo.can_write(ctx.sender)):
        raise Ignored(ignored.no_write_access(ctx.sender))
    return ctx.sender


@contextlib.contextmanager
def declining_silently() -> Iterator[None]:
    """For work whose refusal nobody is to be sent: a bad configuration, say, only makes the delivery ignored."""
    try:
        yield
    except Declined as refusal:
        raise Ignored(str(refusal)) from None


async def refusal_by_teams(repo: Repository, teams: Sequence[str], writer: str) -> str | None:
    """Why `allowed_teams` keeps this writer out, if it does."""
    try:
        for team in teams:
            if await repo.in_team(writer, team.rpartition("/")[2]):
                return None
    except Refused:
        return replies.TEAMS_UNREADABLE
    return replies.not_in_teams(teams) if teams else None


async def start_task(service: Service, request: TaskRequest) -> Task | None:
    """Start a task, or a new run of one that failed or was cancelled. Raises `Declined` if one is live already.

    Returns None if another request started the subject's first task meanwhile.
    """
    kind, subject, effective = request.kind, request.subject, request.authorisation.effective
    same = (task for task in await service.tasks.about(subject.key) if task.subject.key == subject.key)
    last = next((task for task in same if task.kind == kind), None)
    earlier = TaskData.of(last) if last and last.state != State.COMPLETED else None
    asked = await _authorised_text(service, request, earlier)
    asked.instruction = request.instruction or (earlier.request.instruction if earlier else "")
    if earlier and (earlier.pull or (request.resume and earlier.undelivered and asked.same_words(earlier.request))):
        data = earlier.resumed(asked)
    else:
        data = earlier.afresh(asked) if earlier else TaskData(request=asked, config=effective.config)
        data.branch.base_name = request.base_branch
    data.config, data.notes = effective.config, list(effective.notes)
    data.terms.private, data.terms.sequence = request.private, request.comment_id
    data.terms.thread = request.thread or data.terms.thread * request.resume
    if last and earlier:
        data.terms.failed_runs += grade(last, earlier) == "failure"
    if request.show_plan and data.pull and data.pull.open:
        raise Declined(replies.has_open_pull(data.pull.number))
    await _choose_approval(service, request, data)
    if request.prepare:
        request.prepare(data)
    for hook in service.supplied(BeforeRun):
        hook.run(service, subject.repository, data)
    by = request.authorisation.person
    started = await service.tasks.start(kind, subject, data.model_dump(mode="json"), by=by, cause=request.cause)
    if started is None and last:
        raise Declined(replies.already_live(last))
    return started


async def _authorised_text(service: Service, request: TaskRequest, earlier: TaskData | None) -> AuthorisedRequest:
    subject, text = request.subject, request.text
    label = request.authorisation.effective.config.label if request.kind in (RESOLVE, REPAIR) else None
    if earlier and request.keep_text:
        asked = earlier.request.anew()
        if subject.number:
            issue = await repo_of(service, subject).issues.get(subject.number)
            asked.label = label if label and issue and issue.has_label(label) else None
        return asked
    if not isinstance(text, Issue):
        return text
    if _repairs_update(request):  # Its description quotes release notes, which are a stranger's text.
        text = text.model_copy(update={"body": ""})
    return await of_issue(repo_of(service, subject), text, label)


def _repairs_update(request: TaskRequest) -> bool:
    return request.kind == REPAIR and isinstance(request.text, Issue) and request.text.user.login in UPDATE_BOTS


async def _choose_approval(service: Service, request: TaskRequest, data: TaskData) -> None:
    """Settle what a writer must approve. By default, that is every diff of an outsider's request."""
    terms, configured, text = data.terms, data.config.approval, request.text
    if configured == "never":
        terms.outsider = terms.reporter_answered
    elif not terms.parent:  # AutoDev wrote a split's issues, so on a retry their author says nothing.
        terms.outsider |= request.outsider or (
            request.kind in (RESOLVE, SPLIT, REPAIR)
            and not _repairs_update(request)
            and isinstance(text, Issue)
            and await is_outsider(repo_of(service, request.subject), text.user, request.authorisation.person)
        )
    terms.approval = "diff" if terms.outsider and configured != "plan" else configured or "risky"
    terms.show_plan |= request.show_plan
    terms.parent = request.parent or terms.parent


async def is_outsider(repo: Repository, author: User, requester: str) -> bool:
    """Whether the author of a request lacks write access. The requester is known to have it."""
    return author.login != requester and not (author.is_person and await repo.can_write(author.login))


def repo_of(service: Service, subject: Subject) -> Repository:
    assert subject.repository
    return service.github.repository(subject.repository)


async def config_of(service: Service, repo: Repository) -> EffectiveConfig:
    """The repository's configuration as it is now. The message of a `ConfigError` is fit to be the reply."""
    try:
        return await fetch_config(service, repo)
    except ConfigError as error:
        error.args = (replies.bad_config(error),)
        raise
