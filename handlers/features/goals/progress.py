"""Following goals and their work on GitHub, and reporting on each goal's issue."""

from autodev.app.core.task import Reason, State, Subject, Task
from autodev.app.framework.service import Service
from autodev.app.github.api import unless
from autodev.app.github.issues import MOVED_OR_GONE
from autodev.app.github.models import Issue
from autodev.app.github.repository import Repository
from autodev.handlers.features.goals import admission, wording
from autodev.handlers.features.goals.admission import Capacity
from autodev.handlers.features.goals.data import (
    LABEL,
    Backlog,
    Goal,
    GoalSettings,
    PieceOfWork,
    WorkResult,
    cycle_key,
    load_backlog,
    update_backlog,
)
from autodev.handlers.pipeline import hooks
from autodev.handlers.pipeline.lookup import own_tasks
from autodev.handlers.pipeline.spending import standing
from autodev.handlers.pipeline.starting import NotAuthorised, authorise
from autodev.handlers.task.budget import shared_caps, task_budget
from autodev.handlers.task.config.model import EffectiveConfig
from autodev.handlers.task.data import RESOLVE
from autodev.handlers.task.decisions import short_fingerprint
from autodev.handlers.task.endings import ReasonCode, gave_up
from autodev.handlers.task.history import as_hint
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import reasons

REPORT = "goal-report"


def why_ended(issue: Issue | None) -> str | None:
    if issue is None:
        return reasons.ISSUE_GONE.text
    if issue.state == "closed":
        return reasons.ISSUE_CLOSED.text
    return None if issue.has_label(LABEL) else reasons.label_removed(LABEL).text


async def recheck_goal(service: Service, repo: Repository, effective: EffectiveConfig, goal: Goal) -> bool:
    """Say whether the goal is still open, labelled and authorised, and drop it if not."""
    why = why_ended(await repo.issues.get(goal.number))
    if why is None:
        try:
            await authorise(service, repo, goal.by, effective)
        except NotAuthorised:
            why = wording.may_not_direct(goal.by)
    if why:
        await drop(service, repo, goal.number, why)
    return why is None


async def drop(service: Service, repo: Repository, number: int, why: str) -> None:
    def end(backlog: Backlog) -> None:
        if backlog.goals.pop(number, None):
            backlog.ended[number] = why
            backlog.verdicts.pop(number, None)

    if (await load_backlog(service, repo.ref)).knows(number):
        await update_backlog(service, repo.ref, end)
        await _show(service, repo, number)


async def cancel_cycle_without_goals(service: Service, repo: Repository) -> None:
    backlog = await load_backlog(service, repo.ref)
    for task in [] if backlog.goals else await service.tasks.about(cycle_key(repo.ref, backlog.cycle)):
        if task.state.live:
            await service.tasks.end(task, State.CANCELLED, Reason(ReasonCode.CALLED_OFF, wording.NO_GOALS))


def result_of(issue: Issue | None, task: Task | None) -> WorkResult:
    if task and task.state.live:
        return "open"
    if task and task.reason_code == ReasonCode.MERGED:
        return "taken"
    if task and task.reason_code == ReasonCode.PULL_CLOSED:
        return "declined"
    if task and task.state == State.FAILED:
        return "failed"
    if issue and issue.state == "open":
        return "open"
    # `completed` is the default of GitHub's button, so it does not count for work that closing called off.
    called_off = task is not None and task.state != State.COMPLETED
    return "taken" if issue and issue.state_reason == "completed" and not called_off else "declined"


async def follow_up(service: Service, repo: Repository) -> Backlog:
    """Find out what has become of the open work. No cycle may be under way."""
    seen = {}
    for piece in (await load_backlog(service, repo.ref)).pieces:
        if not piece.closed:
            seen[piece.key] = await _refreshed(service, repo, piece)

    def update(backlog: Backlog) -> None:
        backlog.pieces = list(filter(None, (seen.get(piece.key, piece) for piece in backlog.pieces)))

    return await update_backlog(service, repo.ref, update)


async def _refreshed(service: Service, repo: Repository, piece: PieceOfWork) -> PieceOfWork | None:
    """The piece with its present result. None if its cycle ended before its issue was opened."""
    if (number := piece.number or await repo.issues.opened(piece.key)) is None:
        return None
    issue, tasks = await repo.issues.get(number), await own_tasks(service, Subject.issue(repo.ref, number))
    task = next((task for task in tasks if (task.kind == RESOLVE) == (piece.worker == "coder")), None)
    result, note = result_of(issue, task), ""
    if task and result == "failed":
        note = as_hint(task.reason if gave_up(task) else "")
    elif task and piece.worker != "coder":
        note = (await hooks.result_of(service, task)).summary
    closed = result in ("taken", "declined") or (result == "failed" and (issue is None or issue.state == "closed"))
    return piece.model_copy(update={"number": number, "result": result, "closed": closed, "note": note})


async def capacity_left(service: Service, backlog: Backlog) -> Capacity:
    """The room for new work. What earlier work may still spend is held back."""
    settings, repository = service.settings_of(BotSettings), backlog.repository
    caps = await standing(service, shared_caps(settings, repository.id, service.clock.now()))
    left = min(cap.usd - spent for cap, spent in caps)
    for piece in backlog.pieces:
        if piece.number and not piece.closed:
            for task in await service.tasks.about(repository.link("number", piece.number)):
                if task.state.live and task.state != State.WAITING_HUMAN_REVIEW:
                    left -= max(piece.usd - await service.storage(task.id).spent(), 0)
    places = admission.places(backlog.pieces, service.settings_of(GoalSettings).max_open_proposals)
    return Capacity(places, left, task_budget(settings, None))


def inputs_hash(backlog: Backlog, commit: str) -> str:
    """A hash of what the director would be shown, to tell whether anything has changed."""
    return short_fingerprint(commit, backlog.model_dump_json(include={"goals", "pieces"}))


async def report(service: Service, repo: Repository) -> None:
    for number in (await load_backlog(service, repo.ref)).goals:
        await _show(service, repo, number)


async def _show(service: Service, repo: Repository, number: int) -> None:
    """Keep a goal's one comment current. The backlog is read again after each write, since another job may race."""
    storage = service.storage(repo.ref.link("number", number))
    hours = service.settings_of(GoalSettings).goal_cycle_hours
    last = await storage.get(REPORT) or {}
    while True:
        body = wording.report(await load_backlog(service, repo.ref), number, hours)
        if (digest := short_fingerprint(body)) == last.get("digest"):
            return
        await storage.put(REPORT, {})  # A write that fails may have landed.
        known, written, first = last.get("comment"), None, None
        with unless(*MOVED_OR_GONE):
            first = written = await repo.comments.keep(number, REPORT, body, known)
            if written != known:  # Another job may have written one at the same time. Only the first stays.
                first = await repo.comments.find(number, REPORT) or written
        await storage.put(REPORT, last := {"digest": digest if first == written else None, "comment": first})
