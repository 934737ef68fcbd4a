"""Answering a request for approval, a plugin's or a paused task's. An answer covers one version, and no later one."""

import functools
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from autodev.app.core.errors import Declined
from autodev.app.core.task import Task
from autodev.app.framework import approval_requests
from autodev.app.framework.context import Context
from autodev.app.framework.service import Service
from autodev.app.github import text

Verb = Literal["approve", "reject"]

NOTHING = "Nothing here is waiting for approval."
REVIEW_INSTEAD = "To approve the pull request itself, review it."
WHICH = "Say which version you mean:"
OUTDATED = "That is not the latest version. Say which you mean, once you have read it:"
NEWER = "That is not the latest version: read the new one first."

# Anything like a version is taken for one, so that a slip in it is refused and not read as "whatever is waiting".
_SURE = r"(?=[a-f]*\d)[0-9a-f]{6,}|[a-f]{10}"
_LIKELY = r"[0-9a-f]{6,}|(?=[a-f]*\d)[0-9a-f]{4,5}"
_FIRST_WORD = re.compile(rf"(?:version\W*)?`?({_LIKELY})\b`?[.,:!]?", re.IGNORECASE)
_ANY_WORD = re.compile(rf"`?\b({_SURE})\b`?[.,:!]?", re.IGNORECASE)


@dataclass(frozen=True)
class Approval:
    """Something that a writer has been asked to approve."""

    name: str
    # The code of each version, the latest last.
    versions: Sequence[str]
    # Of the comment that shows the latest version, once that is posted.
    comment_id: int | None
    # Takes whether it is approved and the person's note, and returns the reply. It must be safe to repeat.
    decide: Callable[[bool, str], Awaitable[str | None]]
    # Whether a paused task waits for it.
    of_task: bool = False
    # The cause of the command that decided it, if one has.
    decided_by: str | None = None


@dataclass(frozen=True)
class ApprovalSource:
    """A supply that lists what has been asked at the place where `approve` or `reject` was given."""

    find: Callable[[Context], Awaitable[list[Approval]]]


async def requested_by_plugins(ctx: Context) -> list[Approval]:
    service, given = ctx.service, ctx.invocation
    return [
        Approval(
            asked.name,
            asked.codes,
            asked.comment,
            functools.partial(approval_requests.decide, service, given, asked),
            decided_by=asked.decision.cause if asked.decision else None,
        )
        for asked in await approval_requests.made_at(service, given.subject)
    ]


async def answer(ctx: Context, verb: Verb) -> str | None:
    """Find out what the person means, and decide it."""
    given = ctx.invocation
    asked = [each for source in ctx.service.supplied(ApprovalSource) for each in await source.find(ctx)]
    version, note = split_version(verb, given.words, {code for each in asked for code in each.versions})
    repeated = next((each for each in asked if each.decided_by == given.cause), None)
    tasks = await ctx.service.tasks.about(given.subject.key)
    is_past = all(version not in each.versions for each in asked)
    if version and is_past and (lost := await too_late(ctx.service, tasks, version)):
        raise Declined(f"{lost} {NEWER}" if any(each.of_task for each in asked) else lost)
    position = given.comment_id or (0 if version else await _position(ctx, asked))
    if not (meant := repeated or choose(verb, asked, version, position, beside_task=bool(tasks))):
        on_pull = given.issue and given.issue.pull_request
        raise Declined(f"{NOTHING} {REVIEW_INSTEAD}" if on_pull else NOTHING)
    return await meant.decide(verb == "approve", note)


async def too_late(service: Service, tasks: list[Task], version: str) -> str | None:
    """Tell a person who replied to this version before them, if somebody did."""
    first = await service.tasks.first_reply(tasks, version)
    return first and f"Too late: that was settled already. {first}."


async def _position(ctx: Context, asked: Sequence[Approval]) -> int:
    """For a command in a review or an edit: an id just above those of the requests that were posted before it."""
    if (post := ctx.invocation.post) is None:
        return 0
    shown = [await ctx.repo.rest.find(f"/issues/comments/{each.comment_id}") for each in asked if each.comment_id]
    return 1 + max((int(each["id"]) for each in shown if each and each["created_at"] < post.updated_at), default=0)


def split_version(verb: Verb, words: str, known: Collection[str]) -> tuple[str | None, str]:
    """The version that the words name, if any, and the note after it."""
    found = _FIRST_WORD.match(words)
    if verb == "approve":
        found = found or _ANY_WORD.search(words.partition("\n")[0])
    elif found and words[found.end() :].strip() and not (found[1].lower() in known or _ANY_WORD.match(found[1])):
        found = None  # A reason may begin with a number or a word such as "facade", and may name a commit later on.
    return (found[1].lower(), words[found.end() :].strip()) if found else (None, words.strip())


def choose(
    verb: Verb, asked: Sequence[Approval], version: str | None, comment_id: int, *, beside_task: bool
) -> Approval | None:
    """The one that the version names, or else the only one that waits, if it was posted before the comment.

    None if nothing waits. Raises `Declined` if it is not sure that the person has seen what would be decided.
    """
    for each in asked:
        if version in each.versions and (each.decided_by or version == each.versions[-1]):
            return each
    if not (waiting := [each for each in asked if not each.decided_by]):
        return None
    # Beside a task, an answer without a version may have been for a pause that has just ended.
    meant = [each for each in waiting if each.of_task or not beside_task]
    is_clear = len(meant) == 1 and comment_id
    if not version and is_clear and (posted := meant[0].comment_id) and posted < comment_id:
        return meant[0]
    choices = (f"- `/autodev {verb} {each.versions[-1]}` for {text.code(each.name)}" for each in waiting)
    raise Declined("\n".join([OUTDATED if version or is_clear else WHICH, *choices]))
