"""Who may direct AutoDev, and starting a task for them."""

from dataclasses import dataclass

from autodev.agents.coder import Feedback
from autodev.app.commands import Call
from autodev.app.errors import Refused
from autodev.app.github.repository import Repository
from autodev.app.service import Service
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Subject, Task
from autodev.handlers import request
from autodev.handlers.config.fetch import fetch_config
from autodev.handlers.config.model import Config, Effective
from autodev.handlers.views import replies
from autodev.handlers.work import RESOLVE, REVIEW, Message, Work
from autodev.handlers.workshop import workshop

CANCELLED_AT = "cancelled-at"


def repo_of(service: Service, subject: Subject) -> Repository:
    assert subject.repository
    return service.github.repository(subject.repository)


async def config_of(service: Service, repo: Repository) -> Effective:
    return await fetch_config(repo, service.resource(workshop).settings)


async def outside_teams(repo: Repository, config: Config, writer: str) -> str | None:
    """Why this writer may not direct AutoDev, if so."""
    try:
        for team in config.allowed_teams:
            if await repo.in_team(writer, team.rpartition("/")[2]):
                return None
    except Refused:
        return replies.TEAMS_UNREADABLE
    return replies.not_in_teams(config.allowed_teams) if config.allowed_teams else None


async def task_at(service: Service, subject: Subject) -> Task | None:
    """The task that an issue or a pull request belongs to: a live one if there is one, or else the latest."""
    tasks = [task for task in await service.tasks.about(subject.key) if task.kind != REVIEW]
    return min(tasks, key=lambda task: (not task.state.live, -task.started_at), default=None)


@dataclass(frozen=True)
class Order:
    """A call from somebody who may direct AutoDev, with the configuration as it is now."""

    call: Call
    repo: Repository
    effective: Effective

    async def start(self, kind: str, subject: Subject | None = None, **fields: object) -> str | None:
        """Start a task or a new run of one, and return what to reply."""
        call, config = self.call, self.effective.config
        subject = subject or call.subject
        if 0 < call.sequence < (await call.service.storage(call.subject.key).records()).get(CANCELLED_AT, 0):
            return None  # It was called off before it got here.
        last = next((task for task in await call.service.tasks.about(subject.key) if task.kind == kind), None)
        earlier = Work.of(last) if last and last.subject.key == subject.key and last.state != State.COMPLETED else None
        if earlier and (subject != call.subject):  # The person is not looking at the issue, so its text stands.
            asked = earlier.asked.anew()
        else:
            asked = request.as_asked(call.issue, config.label if kind == RESOLVE else None)
        work = earlier.resumed(asked) if earlier and earlier.pull else Work(asked=asked, config=config)
        if subject != call.subject and subject.number:
            issue = await self.repo.issues.get(subject.number)
            work.asked.label = config.label if issue and issue.has_label(config.label) else None
        work = work.model_copy(update={"config": config, "notes": list(self.effective.notes), **fields})
        work.private, work.sequence = call.private, call.sequence
        data = work.model_dump(mode="json")
        if await call.service.tasks.start(kind, subject, data, by=call.person, cause=call.cause):
            return None
        return replies.already_live(last) if last else None

    async def ask_for(self, task: Task, feedback: list[Feedback]) -> str | None:
        """Queue a request for the task. One that has stopped with its pull request open is started again for it."""
        if not task.state.live and (refusal := await self.start(task.kind, task.subject)):
            return refusal
        message = Message(kind="request", feedback=feedback).model_dump()
        await self.call.service.tasks.tell(task, message, cause=self.call.cause)
        return None
