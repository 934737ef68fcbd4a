"""Builds the request that a model is shown: the text that a writer saw, its comments, and the images."""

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
from autodev.app.github.models import Comment, Issue
from autodev.app.github.repository import Repository
from autodev.app.github.visible import IMAGE, Passage, image_links, passages, visible
from autodev.handlers.task.data import AuthorisedRequest, TaskData
from autodev.handlers.task.decisions import fingerprint
from autodev.handlers.views import objections, omissions, reasons

MAX_TITLE = 200
# Of all comments together: some 50,000 tokens, and three of the longest that GitHub allows.
MAX_COMMENT_CHARS = 200_000
# Of outsiders' comments together. Each counts for a least size, so that a crowd of "+1" stays small.
MAX_OUTSIDER_CHARS, LEAST_CHARS = 70_000, 2000
FEW_PEOPLE = 30
MAX_MARKS = 50
MAX_IMAGES = 5
MAX_IMAGE_BYTES = 25_000_000  # It is scaled down for the model.


def as_untrusted(markdown: str) -> str:
    """An outsider's visible text, with its collapsed sections marked for the model."""
    read = passages(markdown)
    folded = sum(passage.folded for passage in read)
    if folded > MAX_MARKS:  # The marks would outgrow the text, so one takes in all from the first on.
        first = [passage.folded for passage in read].index(True)
        read[first:] = [Passage("\n".join(passage.text for passage in read[first:]), folded=True)]
    marked = (fence(text, "untrusted-unseen", None) if unseen else text for text, unseen in read)
    return "\n\n".join(marked) if folded else visible(markdown)


def as_asked(issue: Issue, label: str | None = None, *, by_writer: bool = False) -> AuthorisedRequest:
    """The issue's visible text. Unless a writer wrote it, collapsed sections are marked for the model."""
    plain = visible(issue.body)
    body = plain if by_writer else as_untrusted(issue.body)
    return AuthorisedRequest(
        title=strip_invisible(issue.title),
        body=body,
        body_hash=fingerprint(issue.body),
        collapsed=body != plain,
        author=issue.user.login if issue.user.is_person else "",
        seen_at=issue.updated_at,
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
    """Keep the writers' newest comments that fit. Outsiders' have their own limit, so they can push out none."""
    writers = [remark for remark in remarks if not remark.untrusted]
    kept = latest(writers)
    data.request.comments = [remark for remark in remarks if remark.untrusted or remark in kept]
    if len(kept) < len(writers):
        note(data, [omissions.OLDEST_COMMENTS.format(MAX_COMMENT_CHARS)])


def admitted(comments: Sequence[Comment], asked: AuthorisedRequest, *, anyone: bool) -> list[Comment]:
    """Those of outsiders' comments that stand as they did when the work was authorised: the reporter's, or anyone's."""
    unchanged = (comment for comment in comments if asked.seen_at and comment.updated_at <= asked.seen_at)
    return [comment for comment in unchanged if anyone or comment.user.login == asked.author]


def _fitting(comments: Sequence[Comment], reporter: str) -> list[Comment]:
    """As many as fit the limit, each whole: the reporter's first, and then the newest."""
    kept, room = [], MAX_OUTSIDER_CHARS
    for comment in sorted(comments, key=lambda comment: (comment.user.login != reporter, -comment.id)):
        if len(comment.body) <= room:
            kept.append(comment)
            room -= max(len(comment.body), LEAST_CHARS)
    return kept


async def gather(service: Service, repo: Repository, number: int, data: TaskData, storage: Storage) -> None:
    """Add the issue's comments and images to the request."""
    # Where every diff waits for a writer anyway, a passer-by's reproduction is worth as much as the reporter's.
    await gather_comments(repo, number, data, service.supplied(Command), anyone=data.terms.outsider)
    if IMAGE in data.request.body or "/user-attachments/" in data.request.body:
        await _store_images(repo, number, data, storage)


async def gather_comments(
    repo: Repository, number: int, data: TaskData, commands: Iterable[Command], *, anyone: bool
) -> None:
    """Add the writers' comments, and the reporter's or `anyone`'s as untrusted."""
    usages, asked = [command.usage for command in commands], data.request
    comments = [comment for comment in await repo.comments.on(number) if comment.user.is_person]
    words = {comment.id: text for comment in comments if (text := remark_in(comment.body, usages))}
    comments = [comment for comment in comments if comment.id in words]
    writers = await _writers(repo, list(dict.fromkeys(comment.user.login for comment in comments)))
    others = [comment for comment in comments if comment.user.login not in writers]
    allowed = admitted(others, asked, anyone=anyone)
    read = {comment.id for comment in _fitting(allowed, asked.author)}
    said = [
        RequestComment(each.user.login, as_untrusted(each.body) if each.id in read else words[each.id], each.id in read)
        for each in comments
        if each.id in read or each.user.login in writers
    ]
    _keep(data, [*(remark for remark in said if remark not in asked.comments), *asked.comments])
    left_out = list(dict.fromkeys(comment.user.login for comment in others if comment not in allowed))
    if asked.author in left_out:
        left_out.remove(asked.author)
        note(data, [omissions.changed_since(asked.author)])
    note(data, [omissions.outsiders(left_out)] if left_out else [])
    note(data, [omissions.OLDEST_OUTSIDERS.format(MAX_OUTSIDER_CHARS)] if len(read) < len(allowed) else [])
    note(data, omissions.of_texts((remark.text for remark in data.request.comments), data.request.body))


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
