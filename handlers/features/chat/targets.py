"""What a command is about, and whether the person may know of it."""

import re
from dataclasses import dataclass

from autodev.app.core.errors import Declined, Refused
from autodev.app.core.task import RepositoryRef, Subject, Task
from autodev.app.framework.service import Service
from autodev.app.github.api import NoAccess
from autodev.handlers.features.chat import wording
from autodev.handlers.features.chat.settings import EVERYTHING

_NAME = r"\w[\w.-]*/[\w.-]+"
_ISSUE = re.compile(rf"({_NAME})?#(\d{{1,9}})|https?://[^/]+/({_NAME})/(?:issues|pull)/(\d{{1,9}})(?:[/#?]\S*)?", re.A)


@dataclass(frozen=True)
class Target:
    subject: Subject
    # If it was named by its id.
    task: Task | None = None


def first_word(text: str) -> tuple[str, str]:
    word, rest = [*text.split(None, 1), "", ""][:2]
    return word.strip("`"), rest.strip()


def name_of(subject: Subject) -> str:
    return subject.repository.name if subject.repository else EVERYTHING


async def may_see(service: Service, repository: RepositoryRef, login: str, *, writing: bool = False) -> bool:
    """Whether a person may see a repository's tasks. Everybody reads a public one, so there it takes a writer."""
    repo = service.github.repository(repository)
    try:
        roles = await repo.roles_of(login) if await service.github.allows(repository.name) else ()
        return "write" in roles or (not writing and "read" in roles and (await repo.info()).private)
    except (NoAccess, Refused):
        return False


async def repository_named(service: Service, login: str, name: str) -> RepositoryRef:
    """Find a repository that the person may see. One that is hidden is refused like one that does not exist."""
    found = await service.github.named(name)
    if found is None or not await may_see(service, found, login):
        raise Declined(wording.not_found(name, login))
    return found


async def repository_in(
    service: Service, login: str, text: str, default_repository: str | None
) -> tuple[RepositoryRef, str]:
    """The repository that the text begins with, or else the channel's, and the rest of the text."""
    word, rest = first_word(text)
    # With a repository at hand, "src/cart.py crashes" names no other, unless the owner is one that is served.
    if re.fullmatch(_NAME, word, re.ASCII) and (
        not default_repository or await _is_served(service, word, default_repository)
    ):
        return await repository_named(service, login, word), rest
    if default_repository is None:
        raise Declined(wording.WHICH_REPOSITORY)
    return await repository_named(service, login, default_repository), text


async def _is_served(service: Service, name: str, default_repository: str) -> bool:
    return (
        name.split("/")[0].lower() == default_repository.split("/")[0].lower()
        or await service.github.named(name) is not None
    )


async def target_in(service: Service, login: str, text: str, default_repository: str | None) -> tuple[Target, str]:
    word, rest = first_word(text)
    if issue := _ISSUE.fullmatch(word):
        if not (name := issue[1] or issue[3] or default_repository):
            raise Declined(wording.WHICH_REPOSITORY)
        repository, number = await repository_named(service, login, name), int(issue[2] or issue[4])
        if not number or await service.github.repository(repository).issues.get(number) is None:
            raise Declined(wording.not_found(word, login))
        return Target(Subject.issue(repository, number)), rest
    if not re.fullmatch(rf"[0-9a-f]{{{wording.SHORT_ID},12}}", word.lower()):
        raise Declined(wording.WHICH_TASK)
    tasks = await service.tasks.with_prefix(word.lower())
    match [task for task in tasks if await _may_see_task(service, task, login)]:
        case [task]:
            return Target(task.subject, task), rest
        case []:
            raise Declined(wording.not_found(word, login))
        case several:
            raise Declined(wording.ambiguous(several))


async def _may_see_task(service: Service, task: Task, login: str) -> bool:
    """Whether a person may see a task. An upload is its owner's alone."""
    repository = task.subject.repository
    return await may_see(service, repository, login) if repository else task.authorised_by.lower() == login.lower()
