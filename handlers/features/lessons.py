"""Offer a general rule from a writer's review as one line for AGENTS.md, in a pull request of its own.

The coder points at the rule while it answers the review, so this costs no model call. The line is the writer's own
sentence, found again on GitHub: nothing that a model or a stranger wrote can become an instruction.
"""

import re
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import pairwise

from markdown_it import MarkdownIt
from pydantic import BaseModel, Field

from autodev.agents.locate.words import Vocabulary
from autodev.agents.roles.repository_facts import FILES, read_instructions
from autodev.agents.workspace.checkout import TreeChange
from autodev.agents.workspace.git import FILE
from autodev.app import Context, Router
from autodev.app.core.errors import Declined, Ignored, Refused
from autodev.app.core.logs import logger
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Publication
from autodev.app.github import text
from autodev.app.github.models import Pull
from autodev.app.github.repository import Repository
from autodev.app.github.visible import visible
from autodev.handlers.destinations.base import DestinationError
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.pipeline.agent_runtime import agent_runtime
from autodev.handlers.pipeline.hooks import Publish
from autodev.handlers.pipeline.per_repository import note_dictation, repository_storage
from autodev.handlers.pipeline.starting import Authorisation, authorise, repo_of
from autodev.handlers.task.config.model import Config, ConfigKeys
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.decisions import fingerprint, format_message

BRANCH = "autodev/lesson/"
MOST_PER_TASK = 3
MOST_REMEMBERED = 500
SHORTEST, LONGEST = 10, 300
# The share of their words that makes two lines one lesson.
ALIKE = 0.6
BODY = (
    "In #{number}, {teacher} wrote what seems to hold for all work here:\n\n{line}\n\n"
    "This adds it to `{path}`, which AutoDev and other agents read before they work. Edit it as you like. "
    "If you close this, it is not offered again. `learn: false` in `.github/autodev.yml` stops such offers."
)

# A command, a mention or a tag such as "nit:" before the words themselves.
_LEAD_IN = re.compile(r"^(?:/autodev fix\b|@[\w-]+|(?:nit|note|minor|style):)[\s,:]*", re.IGNORECASE)

log = logger(__name__)
router = Router()


class LessonsConfig(BaseModel):
    learn: bool = Field(True, description="Offer a general rule from a writer's review as a line for AGENTS.md.")


def as_written(lesson: str, comment: str) -> str | None:
    """The lesson, if it is whole sentences of the comment's own prose. Part of a sentence can say its opposite."""
    wanted = re.escape(" ".join(lesson.split()).rstrip(".!"))
    for paragraph in _paragraphs(comment):
        found = re.search(rf"(?:^|(?<=[.!?] )){wanted}(?:[.!](?= |$)|$)", paragraph, re.IGNORECASE)
        if found and SHORTEST <= len(found[0]) <= LONGEST and found[0].isprintable():
            return found[0]
    return None


def _paragraphs(comment: str) -> Iterator[str]:
    """Each paragraph on one line. Quotations and code may be somebody else's, and are left out."""
    quoted = 0
    for opening, token in pairwise(MarkdownIt().parse(visible(comment))):
        quoted += opening.nesting * (opening.tag == "blockquote")
        if opening.type == "paragraph_open" and not quoted:
            yield _LEAD_IN.sub("", " ".join(token.content.split()))


def is_among(line: str, others: list[str]) -> bool:
    """Whether one of the others says much the same."""
    vocabulary = Vocabulary()
    words, *known = ({*vocabulary.terms(each.encode())} for each in (line, *others))
    return any(len(words & other) >= ALIKE * len(words | other) for other in known)


def with_line(content: bytes, line: str) -> bytes:
    """The file with one more item at its end, with its own line ends."""
    end = b"\r\n" if b"\r\n" in content else b"\n"
    kept = content.rstrip(b"\r\n")
    bullet = re.match(rb"[-*+] ", kept.rpartition(b"\n")[2])
    gap = end if bullet else end * 2 if kept else b""
    return kept + gap + (bullet[0] if bullet else b"- ") + line.encode() + end


async def offer_lessons(publication: Publication) -> None:
    task, data = publication.task, TaskData.of(publication.task)
    if not (data.pull and data.config.feature(LessonsConfig).learn):
        return
    repo = repo_of(publication.service, task.subject)
    for lesson in [*dict.fromkeys(reply.lesson for reply in data.review.replies if reply.lesson)][:MOST_PER_TASK]:
        offer = partial(_offer, publication.service, repo, data.pull.number, lesson)
        try:
            await publication.show(f"lesson:{fingerprint(lesson)}", True, offer)
        except (Refused, DestinationError) as refusal:  # The task goes on, and its next publication tries again.
            log.warning("lesson not offered", cause=str(refusal))


async def _offer(service: Service, repo: Repository, number: int, lesson: str, _handle: None) -> None:
    if (taught := await _taught(service, repo, number, lesson)) is None:
        return
    line, teacher = taught
    branch, config = BRANCH + fingerprint(line)[:10], teacher.effective.config
    if not config.feature(LessonsConfig).learn or not await _claim(service, repo, line):
        return
    if await repo.pulls.from_branch(branch):
        return
    async with _on_github(service, repo) as github:
        base = await github.find_base(None)
        if is_among(line, (await read_instructions(github.mirror, base.commit)).splitlines()):
            return
        if (path := await _instruction_file(github, base.commit)) is None:
            return
        title = text.plain(format_message(f"docs: add a line to {path}", config.commit_format, number))
        await note_dictation(service, repo.ref, branch, teacher.person)
        if not await github.tip(branch):
            await repo.git.create_branch(branch, await _commit(github, base.commit, path, line, title, config))
    body = BODY.format(number=number, teacher=f"@{teacher.person}", line=f"> {text.line(line)}", path=path)
    await repo.pulls.open_once(branch=branch, base=base.branch, title=title, body=body, draft=False)


async def _taught(service: Service, repo: Repository, number: int, lesson: str) -> tuple[str, Authorisation] | None:
    """The line as it stands on the pull request, and its author, who must be one who may direct AutoDev."""
    said = [*await repo.pulls.comments(number), *await repo.pulls.reviews(number), *await repo.comments.on(number)]
    for comment in said:
        if comment.user.is_person and (line := as_written(lesson, comment.body)):
            try:
                return line, await authorise(service, repo, comment.user.login)
            except Declined:
                continue
    return None


async def _claim(service: Service, repo: Repository, line: str) -> bool:
    """Remember the line, unless the same was offered before in other words. Returns whether it is remembered."""

    def added(offered: list[str] | None) -> list[str]:
        known = offered or []
        return known if is_among(line, known) else [*known, line][-MOST_REMEMBERED:]

    return line in await repository_storage(service, repo.ref).update("lessons", added)


async def _instruction_file(github: OnGitHub, commit: str) -> str | None:
    """The file that agents read, since a new AGENTS.md would hide a CLAUDE.md. A link is not written over."""
    found = {name: entry[0] for name in FILES if (entry := await github.mirror.git.file(commit, name))}
    return next((name for name, mode in found.items() if mode == FILE), None) if found else FILES[0]


async def _commit(github: OnGitHub, parent: str, path: str, line: str, message: str, config: Config) -> str:
    mirror, git = github.mirror, github.repo.git
    content = with_line(await mirror.read(parent, path, sys.maxsize) or b"", line)
    tree = await git.create_tree(await mirror.tree(parent), [TreeChange(path, FILE, "new", content)])
    if config.signoff or (config.signoff is None and await mirror.git.file(parent, ".github/dco.yml")):
        message += f"\n\nSigned-off-by: {await github.repo.bot_address()}"
    return await git.create_commit(message, tree, [parent])


@asynccontextmanager
async def _on_github(service: Service, repo: Repository) -> AsyncIterator[OnGitHub]:
    """The repository with its mirror, from which clean-up is kept away."""
    workspaces = service.resource(agent_runtime).workspaces
    github = OnGitHub(workspaces, repo)
    async with workspaces.using("lessons", github.mirror):
        yield github


@router.on("pull_request.closed")
async def delete_lesson_branch(ctx: Context) -> None:
    pull = Pull.model_validate(ctx.payload["pull_request"])
    is_ours = pull.head.ref.startswith(BRANCH) and pull.user.login == (await ctx.repo.identity()).login
    if not (is_ours and (await ctx.repo.pulls.get(pull.number)).state == "closed"):
        raise Ignored
    async with _on_github(ctx.service, ctx.repo) as github:
        await github.delete_branch(pull.head.ref, pull.head.sha)


router.supply(ConfigKeys(LessonsConfig), Publish(offer_lessons))
