"""What a model may be shown of an issue: the text that a writer saw, writers' comments, and the images."""

import hashlib
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from autodev.agents.roles import Remark
from autodev.app.commands import parse_command
from autodev.app.github.api import Unavailable
from autodev.app.github.models import Issue
from autodev.app.github.repository import Repository
from autodev.app.github.visible import image_links, legible, visible
from autodev.handlers.views import reasons
from autodev.handlers.work import Asked

if TYPE_CHECKING:
    from autodev.handlers.steps.run import Run

MAX_COMMENTS = 30
MAX_IMAGES = 5
# The model's limit is 5 MB of base64.
MAX_IMAGE_BYTES = 3_750_000
_IMAGE_TYPES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def as_asked(issue: Issue, label: str | None = None) -> Asked:
    body = visible(issue.body)
    return Asked(
        title=legible(issue.title),
        body=body,
        body_hash=_hash(issue.body),
        label=label if label and issue.has_label(label) else None,
    )


async def gather(repo: Repository, run: "Run") -> None:
    asked, number = run.work.asked, run.task.subject.number
    assert number
    asked.comments = [*await _writers_comments(repo, number), *asked.comments]
    if "[image]" in asked.body or "/user-attachments/" in asked.body:
        await _store_images(repo, run, number)


async def _writers_comments(repo: Repository, number: int) -> list[Remark]:
    """The latest ones."""
    writes: dict[str, bool] = {}
    remarks: list[Remark] = []
    for comment in reversed(await repo.issues.comments(number)):
        login = comment.user.login
        if not comment.user.is_person or parse_command(comment.body):
            continue
        if login not in writes and len(writes) < MAX_COMMENTS:
            writes[login] = await repo.can_write(login)
        if writes.get(login) and len(remarks) < MAX_COMMENTS and (text := visible(comment.body)):
            remarks.insert(0, Remark(login, text))
    return remarks


async def _store_images(repo: Repository, run: "Run", number: int) -> None:
    work = run.work
    # Only the rendered issue has links that open without a person's login.
    issue = await repo.issues.get(number, html=True)
    if issue is None or _hash(issue.body) != work.asked.body_hash:
        work.notes.append(reasons.IMAGES_EDITED)
        return
    for position, link in enumerate(image_links(issue.body_html), 1):
        if len(work.asked.images) == MAX_IMAGES or position > 4 * MAX_IMAGES:
            work.notes.append(reasons.images_left_out(position))
            return
        data = await _download(repo, link)
        kind = next((kind for kind, start in _IMAGE_TYPES.items() if re.match(start, data, re.DOTALL)), None)
        if kind and len(data) <= MAX_IMAGE_BYTES:
            name = hashlib.sha256(data).hexdigest()
            await run.storage.put_blob(f"image/{name}", data)
            work.asked.images[name] = kind
        else:
            work.notes.append(reasons.image_skipped(position))


async def _download(repo: Repository, link: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "image")
        try:
            return file.read_bytes() if await repo.issues.download_image(link, file, MAX_IMAGE_BYTES) else b""
        except Unavailable:
            return b""
