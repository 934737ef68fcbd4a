"""Following goals and their work on GitHub, and reporting on each goal's issue."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from autodev.app.core.task import Json, Reason, RepositoryRef, State, Subject, Task
from autodev.app.framework.service import Service
from autodev.app.github.api import unless
from autodev.app.github.issues import MOVED_OR_GONE
from autodev.app.github.models import Issue
from autodev.app.github.repository import Repository
from autodev.handlers.features.goals import admission, wording
from autodev.handlers.features.goals.admission import Capacity
from autodev.handlers.features.goals.data import LABEL, Backlog, Goal, GoalSettings, PieceOfWork, WorkResult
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

STORAGE, REPORT = "goals", "goal-report"


def why_ended(issue: Issue | None) -> str | None:
    if issue is None:
        return reasons.ISSUE_GONE.text
    if issue.state == "closed":
        return reasons.ISSUE_CLOSED.text
    return None if issue.has_label(LABEL) else reasons.label_removed(LABEL).text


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


def inputs_hash(backlog: Backlog, commit: str) -> str:
    """A hash of what the director would be shown, to tell whether anything has changed."""
    return short_fingerprint(commit, backlog.model_dump_json(include={"goals", "pieces"}))


async def all_backlogs(service: Service) -> list[Backlog]:
    return [Backlog.model_validate(stored) for stored in (await service.storage(STORAGE).items()).values()]


async def load_backlog(service: Service, repository: RepositoryRef) -> Backlog:
    return _read(await service.storage(STORAGE).get(str(repository.id)), repository)


def _read(stored: Any, repository: RepositoryRef) -> Backlog:
    return Backlog.model_validate((stored or {}) | {"repository": repository})


@dataclass(frozen=True)
class Goals:
    """One repository's goals: their stored backlog, and their issues on GitHub."""

    service: Service
    repo: Repository

    async def load(self) -> Backlog:
        return await load_backlog(self.service, self.repo.ref)

    async def update(self, change: Callable[[Backlog], object]) -> Backlog:
        """Change the stored backlog in one transaction. `change` may be called more than once."""

        def changed(stored: Any) -> Json:
            change(backlog := _read(stored, self.repo.ref))
            return backlog.model_dump(mode="json")

        return Backlog.model_validate(await self.service.storage(STORAGE).update(str(self.repo.ref.id), changed))

    def cycle_key(self, cycle: int | None) -> str:
        """The subject of a cycle's task. Each cycle has its own, and so a budget of its own."""
        return self.repo.ref.link("goals", cycle)

    async def recheck(self, goal: Goal, effective: EffectiveConfig) -> bool:
        """Say whether the goal is still open, labelled and authorised, and drop it if not."""
        why = why_ended(await self.repo.issues.get(goal.number))
        if why is None:
            try:
                await authorise(self.service, self.repo, goal.by, effective)
            except NotAuthorised:
                why = wording.may_not_direct(goal.by)
        if why:
            await self.drop(goal.number, why)
        return why is None

    async def drop(self, number: int, why: str) -> None:
        def end(backlog: Backlog) -> None:
            if backlog.goals.pop(number, None):
                backlog.ended[number] = why
                backlog.verdicts.pop(number, None)

        if (await self.load()).knows(number):
            await self.update(end)
            await self._show(number)

    async def cancel_cycle_if_none_left(self) -> None:
        backlog, tasks = await self.load(), self.service.tasks
        for task in [] if backlog.goals else await tasks.about(self.cycle_key(backlog.cycle)):
            if task.state.live:
                await tasks.end(task, State.CANCELLED, Reason(ReasonCode.CALLED_OFF, wording.NO_GOALS))

    async def follow_up(self) -> Backlog:
        """Find out what has become of the open work. No cycle may be under way."""
        seen = {piece.key: await self._refreshed(piece) for piece in (await self.load()).pieces if not piece.closed}

        def update(backlog: Backlog) -> None:
            backlog.pieces = list(filter(None, (seen.get(piece.key, piece) for piece in backlog.pieces)))

        return await self.update(update)

    async def _refreshed(self, piece: PieceOfWork) -> PieceOfWork | None:
        """The piece with its present result. None if its cycle ended before its issue was opened."""
        service, repo = self.service, self.repo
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

    async def capacity_left(self, backlog: Backlog) -> Capacity:
        """The room for new work. What earlier work may still spend is held back."""
        service, settings = self.service, self.service.settings_of(BotSettings)
        caps = await standing(service, shared_caps(settings, self.repo.ref.id, service.clock.now()))
        left = min(cap.usd - spent for cap, spent in caps)
        for piece in backlog.pieces:
            if piece.number and not piece.closed:
                for task in await service.tasks.about(self.repo.ref.link("number", piece.number)):
                    if task.state.live and task.state != State.WAITING_HUMAN_REVIEW:
                        left -= max(piece.usd - await service.storage(task.id).spent(), 0)
        places = admission.places(backlog.pieces, service.settings_of(GoalSettings).max_open_proposals)
        return Capacity(places, left, task_budget(settings, None))

    async def skip_cycle(self, why: str) -> None:
        """Say on each goal's issue why nothing is proposed."""
        await self.update(lambda backlog: setattr(backlog, "note", self.service.redact(why)))
        await self.report()

    async def report(self) -> None:
        for number in (await self.load()).goals:
            await self._show(number)

    async def _show(self, number: int) -> None:
        """Keep a goal's comment current. The backlog is read again after each write, since another job may race."""
        storage, comments = self.service.storage(self.repo.ref.link("number", number)), self.repo.comments
        hours = self.service.settings_of(GoalSettings).goal_cycle_hours
        last = await storage.get(REPORT) or {}
        while True:
            body = wording.report(await self.load(), number, hours)
            if (digest := short_fingerprint(body)) == last.get("digest"):
                return
            await storage.put(REPORT, {})  # A write that fails may have landed.
            known, written, first = last.get("comment"), None, None
            with unless(*MOVED_OR_GONE):
                first = written = await comments.keep(number, REPORT, body, known)
                if written != known:  # Another job may have written one at the same time. Only the first stays.
                    first = await comments.find(number, REPORT) or written
            await storage.put(REPORT, last := {"digest": digest if first == written else None, "comment": first})
