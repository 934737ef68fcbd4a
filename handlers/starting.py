"""Who may direct AutoDev, and starting a task for them."""

from dataclasses import dataclass

from autodev.app.commands import OPERATOR, Call
from autodev.app.errors import Refused
from autodev.app.github.repository import Repository
from autodev.app.service import Service
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Subject, Task
from autodev.handlers import request
from autodev.handlers.config.fetch import fetch_config
from autodev.handlers.config.model import Config, Effective
from autodev.handlers.settings import BotSettings
from autodev.handlers.views import replies
from autodev.handlers.work import RESOLVE, Asked, Message, Work

CANCELLED_AT = "cancelled-at"


def repo_of(service: Service, subject: Subject) -> Repository:
    assert subject.repository
    return service.github.repository(subject.repository)


async def config_of(service: Service, repo: Repository) -> Effective:
    return await fetch_config(repo, service.settings_of(BotSettings))


async def outside_teams(repo: Repository, config: Config, writer: str) -> str | None:
    """Why this writer may not direct AutoDev, if so."""
    if writer == OPERATOR:
        return None
    try:
        for team in config.allowed_teams:
            if await repo.in_team(writer, team.rpartition("/")[2]):
                return None
    except Refused:
        return replies.TEAMS_UNREADABLE
    return replies.not_in_teams(config.allowed_teams) if config.allowed_teams else None


def is_aside(service: Service, task: Task) -> bool:
    """Whether it is of a kind that changes no code, and so can run beside the subject's own task."""
    kind = service.plugins.kinds.get(task.kind)
    return kind is None or kind.first == State.RUNNING


async def task_at(service: Service, subject: Subject) -> Task | None:
    """The task that an issue or a pull request belongs to: a live one if there is one, or else the latest."""
    tasks = [task for task in await service.tasks.about(subject.key) if not is_aside(service, task)]
    return min(tasks, key=lambda task: (not task.state.live, -task.started_at), default=None)


@dataclass(frozen=True)
class Order:
    """A call from somebody who may direct AutoDev, with the configuration as it is now."""

    call: Call
    repo: Repository
    effective: Effective

    async def start(
        self, kind: str, subject: Subject | None = None, *, instruction: str = "", base: str = ""
    ) -> str | None:
        """Start a task or a new run of one, and return what to reply."""
        call, config, tasks = self.call, self.effective.config, self.call.service.tasks
        subject = subject or call.subject
        if 0 < call.sequence < (await call.service.storage(call.subject.key).records()).get(CANCELLED_AT, 0):
            return None  # It was called off before it got here.
        last = next(
            (task for task in await tasks.about(subject.key) if (task.kind, task.subject.key) == (kind, subject.key)),
            None,
        )
        earlier = Work.of(last) if last and last.state != State.COMPLETED else None
        asked = await self._asked(kind, subject, earlier)
        asked.instruction = instruction or (earlier.asked.instruction if earlier else "")
        work = (
            earlier.resumed(asked) if earlier and earlier.pull else Work(asked=asked, config=config, base_branch=base)
        )
        work.config, work.notes = config, list(self.effective.notes)
        work.private, work.sequence = call.private, call.sequence
        if await tasks.start(kind, subject, work.model_dump(mode="json"), by=call.person, cause=call.cause):
            return None
        return replies.already_live(last) if last else None

    async def _asked(self, kind: str, subject: Subject, earlier: Work | None) -> Asked:
        label = self.effective.config.label if kind == RESOLVE else None
        if earlier is None or subject.number is None or subject.key == self.call.subject.key:
            return request.as_asked(self.call.issue, label)
        # The person is at the pull request and not looking at the issue, so the text that was authorised stands.
        issue = await self.repo.issues.get(subject.number)
        return earlier.asked.anew().model_copy(
            update={"label": label if label and issue and issue.has_label(label) else None}
        )

    async def ask_for(self, task: Task, message: Message) -> str | None:
        """Queue a message for the task. One that has stopped with its pull request open is started again for it."""
        if not task.state.live and (refusal := await self.start(task.kind, task.subject)):
            return refusal
        await self.call.service.tasks.tell(task, message.model_dump(), cause=self.call.cause)
        return None
