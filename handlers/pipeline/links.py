"""Reads the issues and pull requests that a request refers to, where that can leak nothing."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

from autodev.app.framework.invocation import OPERATOR
from autodev.app.framework.service import Service
from autodev.app.github.api import NoAccess, unless
from autodev.app.github.invisible import strip_invisible
from autodev.app.github.models import Issue, RepositoryInfo
from autodev.app.github.repository import Repository
from autodev.handlers.pipeline.request import as_untrusted, note
from autodev.handlers.task.data import BY_CONFIGURATION, TaskData
from autodev.handlers.views import omissions

MAX_LINKS = 5
MAX_CHARS = 8000
_REPOSITORY = r"\w[\w-]{0,38}/(?!\.\.?[/#])[\w.-]{1,100}"


class Link(NamedTuple):
    repository: str
    number: int

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"


def links_in(texts: Iterable[str], here: str, host: str, *, quoted: bool = True) -> list[Link]:
    """What `#1`, `owner/name#1` and addresses on `host` refer to, in order. In code, `#1` is a frame of a trace."""
    address = rf"https?://{re.escape(host)}/({_REPOSITORY})/(?:issues|pull)/"
    pattern = re.compile(rf"(?<![\w/&.-])(?:{address}|({_REPOSITORY})?#)([1-9]\d{{0,8}})\b", re.ASCII | re.IGNORECASE)
    found = (each for text in texts for prose in _prose(text, quoted) for each in pattern.finditer(prose))
    return list(dict.fromkeys(Link((each[1] or each[2] or here).lower(), int(each[3])) for each in found))


def _prose(markdown: str, quoted: bool) -> Iterator[str]:
    depth = 0
    for token in MarkdownIt().parse(markdown):
        depth += token.nesting * (token.tag == "blockquote")
        if quoted or not depth:
            yield from (child.content for child in token.children or [] if child.type == "text")


def stays_as_private(source: RepositoryInfo, target: RepositoryInfo) -> bool:
    """Whether a private repository's text may be used in another: one of the same owner, and no more widely seen."""
    same_owner = source.full_name.partition("/")[0] == target.full_name.partition("/")[0]
    return same_owner and target.private and (target.visibility != "internal" or source.visibility == "internal")


async def gather(service: Service, repo: Repository, number: int, data: TaskData, requester: str) -> None:
    """Add the linked issues' descriptions to the request. One by an outsider makes it an outsider's request."""
    asked, here, host = data.request, repo.ref.name.lower(), urlsplit(repo.hosts.web).netloc
    by_writers = [asked.instruction, *(comment.text for comment in asked.comments if not comment.untrusted)]
    by_others = [comment.text for comment in asked.comments if comment.untrusted]
    links = [link for link in links_in([asked.body, *by_writers, *by_others], here, host) if link != (here, number)]
    if not links:
        return
    if asked.author and await repo.can_write(asked.author):
        by_writers.append(asked.body)
    # A writer who quotes somebody in a reply does not vouch for their links.
    vouched, app = links_in(by_writers, here, host, quoted=False), await repo.identity()
    asked.linked, unread = [], links[MAX_LINKS:]
    for link in links[:MAX_LINKS]:
        # Or a reporter could have the requester's access used to read what they themselves may not.
        if issue := await _read(service, repo, link, requester if link in vouched else None):
            title, body = strip_invisible(issue.title), as_untrusted(issue.body[:MAX_CHARS])
            asked.linked.append(f"{link} ({issue.state}), by {issue.user.login}: {title}\n\n{body}".strip())
            author = issue.user
            if author.login != app.login and not (author.is_person and await repo.can_write(author.login)):
                data.heard_outsider()
        elif link.repository != here:
            unread.append(link)
    note(data, [omissions.links([str(link) for link in unread])] if unread else [])


async def _read(service: Service, repo: Repository, link: Link, reader: str | None) -> Issue | None:
    """The issue, if it is this repository's, public, or one that `reader` may bring here."""
    if link.repository == repo.ref.name.lower():
        return await repo.issues.get(link.number)
    if public := await repo.public_issue(link.repository, link.number):
        return public
    if reader in (None, OPERATOR, BY_CONFIGURATION) or not (ref := await service.github.named(link.repository)):
        return None
    other = service.github.repository(ref)
    with contextlib.suppress(NoAccess), unless(403):
        if reader and stays_as_private(await other.info(), await repo.info()) and await other.roles_of(reader):
            return await other.issues.get(link.number)
    return None
