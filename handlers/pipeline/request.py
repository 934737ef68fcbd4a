"""Builds the request that a model is shown: the text that a writer saw, writers' comments, and the images."""

import asyncio
import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path

from autodev.agents.loop.role import RequestComment
from autodev.agents.models.images import media_type
from autodev.agents.prompts import fence
from autodev.agents.roles.coder import Feedback
from autodev.app import Storage
from autodev.app.framework.command_text import remark_in
from autodev.app.framework.invocation import Command
from autodev.app.framework.service import Service
from autodev.app.github.api import Unavailable
from autodev.app.github.invisible import strip_invisible
from autodev.app.github.models import Issue
from autodev.app.github.repository import Repository
from autodev.app.github.visible import IMAGE, Passage, image_links, passages, visible
from autodev.handlers.task.data import AuthorisedRequest, TaskData
from autodev.handlers.task.decisions import fingerprint
from autodev.handlers.views import objections, omissions, reasons

MAX_TITLE = 200
# Of all comments together: some 50,000 tokens, and three of the longest that GitHub allows.
MAX_COMMENT_CHARS = 200_000
FEW_PEOPLE = 30
MAX_MARKS = 50
MAX_IMAGES = 5
MAX_IMAGE_BYTES = 25_000_000  # It is scaled down for the model.


def as_asked(issue: Issue, label: str | None = None, *, by_writer: bool = False) -> AuthorisedRequest:
    """The issue's visible text. Unless a writer wrote it, collapsed sections are marked for the model."""
    read = [] if by_writer else passages(issue.body)
    folded = sum(passage.folded for passage in read)
    if folded > MAX_MARKS:  # The marks would outgrow the text, so one takes in all from the first on.
        first = [passage.folded for passage in read].index(True)
        read[first:] = [Passage("\n".join(passage.text for passage in read[first:]), folded=True)]
    marked = (fence(text, "untrusted-unseen", None) if unseen else text for text, unseen in read)
    return AuthorisedRequest(
        title=strip_invisible(issue.title),
        body="\n\n".join(marked) if folded else visible(issue.body),
        body_hash=fingerprint(issue.body),
        collapsed=bool(folded),
        label=label if label and issue.has_label(label) else None,
    )


async def of_issue(repo: Repository, issue: Issue, label: str | None = None) -> AuthorisedRequest:
    asked = as_asked(issue, label)
    if asked.collapsed and issue.user.is_person and await repo.can_write(issue.user.login):
        return as_asked(issue, label, by_writer=True)
    return asked


def as_typed(text: str) -> AuthorisedRequest:
    """Plain text, whose first line is the title. One that is too long for a title is whole in the body."""
    text = strip_invisible(text)
    title, _, body = text.partition("\n")
    return AuthorisedRequest(title=title[:MAX_TITLE].strip(), body=text if len(title) > MAX_TITLE else body.strip())


def note(data: TaskData, notes: Iterable[str]) -> None:
    data.notes += [each for each in notes if each not in data.notes]


def hear(data: TaskData, remarks: Sequence[RequestComment]) -> None:
    """Add comments that came while the task was under way."""
    if new := [remark for remark in remarks if remark not in data.request.comments]:
        _keep(data, [*data.request.comments, *new])


def turn_down(data: TaskData, summary: str, feedback: Sequence[Feedback]) -> None:
    """Tell the next agent what was proposed, and why people rejected it."""
    said = (RequestComment(piece.author, piece.text) for piece in feedback)
    data.request.comments += [objections.turned_down(summary), *said]


def _keep(data: TaskData, remarks: Sequence[RequestComment]) -> None:
    data.request.comments = list(latest(remarks))
    if len(data.request.comments) < len(remarks):
        note(data, [omissions.OLDEST_COMMENTS.format(MAX_COMMENT_CHARS)])


async def gather(service: Service, repo: Repository, number: int, data: TaskData, storage: Storage) -> None:
    """Add the writers' comments and the issue's images to the request."""
    usages = [command.usage for command in service.supplied(Command)]
    said = [
        RequestComment(comment.user.login, text)
        for comment in await repo.comments.on(number)
        if comment.user.is_person and (text := remark_in(comment.body, usages))
    ]
    people = list(dict.fromkeys(remark.author for remark in said))
    writers = await _writers(repo, people)
    later = data.request.comments
    _keep(data, [*(remark for remark in said if remark.author in writers and remark not in later), *later])
    if outsiders := [login for login in people if login not in writers]:
        note(data, [omissions.outsiders(outsiders)])
    note(data, omissions.of_texts((remark.text for remark in data.request.comments), data.request.body))
    if IMAGE in data.request.body or "/user-attachments/" in data.request.body:
        await _store_images(repo, number, data, storage)


async def _writers(repo: Repository, people: Sequence[str]) -> set[str]:
    if len(people) > FEW_PEOPLE:  # Every writer can be assigned, so one list spares a request for each passer-by.
        assignable = set(await repo.issues.assignable())
        people = [login for login in people if login in assignable]
    return {login for login in people if await repo.can_write(login)}


def latest(remarks: Sequence[RequestComment]) -> Sequence[RequestComment]:
    """The newest comments that fit the limit, each whole."""
    totals = accumulate(len(remark.text) for remark in reversed(remarks))
    return remarks[sum(total > MAX_COMMENT_CHARS for total in totals) :]


async def _store_images(repo: Repository, number: int, data: TaskData, storage: Storage) -> None:
    # Only the rendered issue has links that open without a person's login.
    issue = await repo.issues.get(number, html=True)
    if issue is None or fingerprint(issue.body) != data.request.body_hash:
        data.notes.append(reasons.IMAGES_EDITED)
        return
    for position, link in enumerate(image_links(issue.body_html), 1):
        if len(data.request.images) == MAX_IMAGES or position > 4 * MAX_IMAGES:
            data.notes.append(reasons.images_left_out(position))
            return
        image = await _download(repo, link)
        if len(image) <= MAX_IMAGE_BYTES and (kind := await asyncio.to_thread(media_type, image)):
            name = hashlib.sha256(image).hexdigest()
            await storage.put_blob(f"image/{name}", image)
            data.request.images[name] = kind
        else:
            data.notes.append(reasons.image_skipped(position))


async def _download(repo: Repository, link: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "image")
        try:
            return file.read_bytes() if await repo.issues.download_image(link, file, MAX_IMAGE_BYTES) else b""
        except Unavailable:
            return b""
