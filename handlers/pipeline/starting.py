"""Who may direct AutoDev, and starting a task for them."""

from dataclasses import dataclass

from autodev.app.core.errors import Declined, Refused
from autodev.app.core.states import State
from autodev.app.core.task import Subject, Task
from autodev.app.framework.calls import OPERATOR, Call
from autodev.app.github.repository import Repository
from autodev.app.service import Service
from autodev.handlers.destinations import request
from autodev.handlers.pipeline.hooks import BeforeRun
from autodev.handlers.task.config.file import fetch_config
from autodev.handlers.task.config.model import Config, Effective
from autodev.handlers.task.data import RESOLVE, SPLIT, AuthorisedRequest, Message, TaskData, Terms
from autodev.handlers.task.grading import grade
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import replies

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


def is_single_step(service: Service, task: Task) -> bool:
    """Whether it is of a kind that changes no code, and so can run beside the subject's own task."""
    return service.plugins.kinds[task.kind].first == State.RUNNING


async def own_tasks(service: Service, subject: Subject) -> list[Task]:
    """Newest first, and none of a kind that no loaded plugin has."""
    return [task for task in await service.tasks.about(subject.key) if task.kind in service.plugins.kinds]


async def task_at(service: Service, subject: Subject) -> Task | None:
    """The task that an issue or a pull request belongs to: a live one if there is one, or else the latest."""
    tasks = [task for task in await own_tasks(service, subject) if not is_single_step(service, task)]
    return min(tasks, key=lambda task: (not task.state.live, -task.started_at), default=None)


@dataclass(frozen=True)
class Order:
    """A call from somebody who may direct AutoDev, with the configuration as it is now."""

    call: Call
    effective: Effective

    @property
    def repo(self) -> Repository:
        if self.call.subject.repository is None:
            raise Declined(replies.NEEDS_REPOSITORY)
        return repo_of(self.call.service, self.call.subject)

    async def start(
        self,
        kind: str,
        subject: Subject | None = None,
        *,
        instruction: str = "",
        base: str = "",
        show_plan: bool = False,
        parent: str | None = None,
        resume: bool = False,
    ) -> str | None:
        """Start a task or a new run of one, and return what to reply. `resume` keeps the last run's finished work."""
        call, config, tasks = self.call, self.effective.config, self.call.service.tasks
        subject = subject or call.subject
        if 0 < call.sequence < (await call.service.storage(call.subject.key).get(CANCELLED_AT) or 0):
            return None  # It was called off before it got here.
        last = next(
            (task for task in await tasks.about(subject.key) if (task.kind, task.subject.key) == (kind, subject.key)),
            None,
        )
        earlier = TaskData.of(last) if last and last.state != State.COMPLETED else None
        asked = await self._asked(kind, subject, earlier, instruction)
        asked.instruction = instruction or (earlier.request.instruction if earlier else "")
        if earlier and (earlier.pull or (resume and earlier.undelivered and asked.same_words(earlier.request))):
            data = earlier.resumed(asked)
        else:
            data = earlier.afresh(asked) if earlier else TaskData(request=asked, config=config)
            data.branch.base_name = base
        data.config, data.notes = config, list(self.effective.notes)
        data.terms.private, data.terms.sequence = call.private, call.sequence
        if last and earlier:
            data.terms.failed_runs += grade(last, earlier) == "failure"
        if show_plan and data.pull and data.pull.open:
            return replies.has_open_pull(data.pull.number)
        await self._choose_approval(data.terms, kind, subject)
        data.terms.show_plan |= show_plan
        data.terms.parent = parent or data.terms.parent
        for hook in call.service.plugins.supplied(BeforeRun):
            hook.run(call.service, subject.repository, data)
        if await tasks.start(kind, subject, data.model_dump(mode="json"), by=call.person, cause=call.cause):
            return None
        return replies.already_live(last) if last else None

    async def _choose_approval(self, terms: Terms, kind: str, subject: Subject) -> None:
        configured = self.effective.config.approval
        if configured == "never":
            terms.outsider = False
        elif not terms.parent:  # AutoDev wrote a split's issues, so on a retry their author says nothing.
            terms.outsider |= await self._is_outsiders(kind, subject)
        terms.approval = "diff" if terms.outsider and configured != "plan" else configured or "risky"

    async def _is_outsiders(self, kind: str, subject: Subject) -> bool:
        call = self.call
        if call.seen is None or kind not in (RESOLVE, SPLIT) or subject.key != call.subject.key:
            return False
        author = call.seen.user
        return author.login != call.person and not (author.is_person and await self.repo.can_write(author.login))

    async def _asked(
        self, kind: str, subject: Subject, earlier: TaskData | None, instruction: str
    ) -> AuthorisedRequest:
        if earlier and subject.number is None and subject.key != self.call.subject.key:  # At a job's pull request.
            return earlier.request.anew()
        if self.call.seen is None and subject.number is None:
            return earlier.request.anew() if earlier and not instruction else request.as_typed(instruction)
        label = self.effective.config.label if kind == RESOLVE else None
        # At the pull request, or on the dashboard, the person is not looking at the issue: the authorised text stands.
        if earlier is None or subject.number is None or (subject.key == self.call.subject.key and self._at_issue):
            return await request.of_issue(self.repo, self.call.issue, label)
        issue = await self.repo.issues.get(subject.number)
        return earlier.request.anew().model_copy(
            update={"label": label if label and issue and issue.has_label(label) else None}
        )

    @property
    def _at_issue(self) -> bool:
        return self.call.cause.startswith(("comment:", "delivery:"))

    async def ask_for(self, task: Task, message: Message) -> str | None:
        """Queue a message for the task. One that has stopped with its pull request open is started again for it."""
        if not task.state.live and (refusal := await self.start(task.kind, task.subject, resume=True)):
            return refusal
        await self.call.service.tasks.send_message(task, message.model_dump(), cause=self.call.cause)
        return None
