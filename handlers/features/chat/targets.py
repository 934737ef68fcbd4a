"""What a command is about, and whether the person may know of it."""

import re
from dataclasses import dataclass

from autodev.app import Context
from autodev.app.core.errors import Declined, Refused
from autodev.app.core.task import RepositoryRef, Subject, Task
from autodev.app.github.api import NoAccess
from autodev.handlers.features.chat import wording
from autodev.handlers.features.chat.interface import ChatCommand
from autodev.handlers.features.chat.settings import EVERYTHING, ChatSettings

_NAME = r"\w[\w.-]*/[\w.-]+"
_ISSUE = re.compile(rf"({_NAME})?#(\d{{1,9}})|https?://[^/]+/({_NAME})/(?:issues|pull)/(\d{{1,9}})(?:[/#?]\S*)?", re.A)


def first_word(text: str) -> tuple[str, str]:
    word, rest = [*text.split(None, 1), "", ""][:2]
    return word.strip("`"), rest.strip()


def name_of(subject: Subject) -> str:
    return subject.repository.name if subject.repository else EVERYTHING


@dataclass(frozen=True)
class CommandCall:
    """A command in chat, with the GitHub login of the person who gave it."""

    ctx: Context
    command: ChatCommand
    login: str
    name: str
    arguments: str

    async def may_see(self, repository: RepositoryRef, *, writing: bool = False) -> bool:
        """Whether the person may see a repository's tasks. Everybody reads a public one, so there it takes a writer."""
        github = self.ctx.service.github
        repo = github.repository(repository)
        try:
            roles = await repo.roles_of(self.login) if await github.allows(repository.name) else ()
            return "write" in roles or (not writing and "read" in roles and (await repo.info()).private)
        except (NoAccess, Refused):
            return False

    async def repository(self) -> tuple[RepositoryRef, str]:
        """The repository that the arguments begin with, or else the channel's, and the rest of them."""
        word, rest = first_word(self.arguments)
        default = self._default_repository
        # With a repository at hand, "src/cart.py crashes" names no other, unless the owner is one that is served.
        known_owner = not default or word.split("/")[0].lower() == default.split("/")[0].lower()
        if re.fullmatch(_NAME, word, re.ASCII) and (known_owner or await self.ctx.service.github.named(word)):
            return await self._named(word), rest
        return await self._named(default), self.arguments

    async def target(self) -> tuple[Subject, Task | None, str]:
        """What the first argument names: its subject, and the task if it is an id. Then the other arguments."""
        service, (word, rest) = self.ctx.service, first_word(self.arguments)
        if issue := _ISSUE.fullmatch(word):
            repository = await self._named(issue[1] or issue[3] or self._default_repository)
            number = int(issue[2] or issue[4])
            if not number or await service.github.repository(repository).issues.get(number) is None:
                raise Declined(wording.not_found(word, self.login))
            return Subject.issue(repository, number), None, rest
        if not re.fullmatch(rf"[0-9a-f]{{{wording.SHORT_ID},12}}", word.lower()):
            raise Declined(wording.WHICH_TASK)
        tasks = [task for task in await service.tasks.with_prefix(word.lower()) if await self._may_see_task(task)]
        if len(tasks) != 1:
            raise Declined(wording.ambiguous(tasks) if tasks else wording.not_found(word, self.login))
        return tasks[0].subject, tasks[0], rest

    @property
    def _default_repository(self) -> str | None:
        return self.ctx.settings(ChatSettings).default_repository(self.command.place)

    async def _named(self, name: str | None) -> RepositoryRef:
        """Find a repository that the person may see. One that is hidden is refused like one that does not exist."""
        if name is None:
            raise Declined(wording.WHICH_REPOSITORY)
        found = await self.ctx.service.github.named(name)
        if found is None or not await self.may_see(found):
            raise Declined(wording.not_found(name, self.login))
        return found

    async def _may_see_task(self, task: Task) -> bool:
        """Whether the person may see a task. An upload is its owner's alone."""
        repository = task.subject.repository
        return await self.may_see(repository) if repository else task.authorised_by.lower() == self.login.lower()
