"""What to do about something that a person or a bot wrote, as pure functions."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from autodev.agents.loop.role import RequestComment
from autodev.agents.roles.coder import Feedback
from autodev.app.framework.command_text import command_in, mentions, parse_command
from autodev.app.github.models import Identity, Place, Post, ReviewComment, Thread, User
from autodev.app.github.visible import visible

THREAD = "thread-"
HUNK_LINES = 40
# In a review's body, these say what is to become of its notes.
_SETTLING = ("fix", "cancel", "approve", "reject")


class Voice(StrEnum):
    """Who wrote. The reporter is the author of the task's issue, if they cannot write to the repository."""

    WRITER = "writer"
    REPORTER = "reporter"
    STRANGER = "stranger"
    TRUSTED_BOT = "trusted_bot"
    BOT = "bot"


class Response(StrEnum):
    NOTHING = "nothing"
    # The framework runs it, if the person has the role.
    COMMAND = "command"
    # Find out what the plain words ask for.
    INTERPRET = "interpret"
    # Give the words to the planner, who asked.
    ANSWER = "answer"
    REVISE = "revise"
    # Tell the task, and start no work.
    NOTE = "note"
    # These three are only replies.
    OFFER_FIX = "offer_fix"
    NEEDS_WRITE = "needs_write"
    ALREADY_READ = "already_read"


@dataclass(frozen=True)
class Setting:
    """How things stand where it was written."""

    app: Identity
    commands: Collection[str]
    private: bool = False
    live: bool = False
    # The planner waits for an answer.
    question: bool = False
    # It is AutoDev's open pull request, and people have not taken it over.
    own_pull: bool = False
    # The comments on lines that come straight after one of AutoDev's.
    replies_to_app: Collection[int] = ()


def respond(post: Post, voice: Voice, setting: Setting) -> Response:
    """What one post calls for."""
    is_review = setting.own_pull and post.before is None and _asks_for_changes(post, setting.app)
    if voice in (Voice.BOT, Voice.TRUSTED_BOT):
        heeded = voice == Voice.TRUSTED_BOT and setting.live and is_review and post.verdict != "APPROVED"
        return Response.REVISE if heeded else Response.NOTHING
    if command := command_in(post.body, setting.app.slug, setting.commands):
        also = voice == Voice.WRITER and is_review and post.place == Place.REVIEW and command[0] not in _SETTLING
        return Response.REVISE if also else Response.COMMAND
    # A writer often passes the question on, as in "@reporter which version?".
    may_answer = voice == Voice.REPORTER or (voice == Voice.WRITER and not _is_for_others(post.body, setting.app))
    if setting.question and may_answer and post.place == Place.COMMENT and post.before is None:
        return Response.ANSWER
    named = mentions(post.body, setting.app.slug)
    if voice != Voice.WRITER:
        return Response.NEEDS_WRITE if named and setting.private and post.before is None else Response.NOTHING
    if post.before is not None:
        return _to_edit(post, setting) if named else Response.NOTHING
    if is_review and post.verdict != "APPROVED":
        return Response.REVISE
    if named or post.id in setting.replies_to_app:
        return Response.INTERPRET
    if is_review:
        return Response.OFFER_FIX
    return Response.NOTE if setting.live and post.place != Place.DESCRIPTION else Response.NOTHING


def respond_to_review(posts: Sequence[Post], voice: Voice, setting: Setting) -> list[tuple[Post, Response]]:
    """What a review's body and its comments on lines call for. However many notes it has, it is one revision."""
    body, each = posts[0], [(post, respond(post, voice, setting)) for post in posts]
    command = command_in(body.body, setting.app.slug, setting.commands)
    if command and command[0] in _SETTLING and voice == Voice.WRITER:
        return [(post, response) for post, response in each if response in (Response.COMMAND, Response.INTERPRET)]
    responses = [response for _, response in each]
    if Response.REVISE in responses:
        return [(body, Response.REVISE)]
    if Response.INTERPRET in responses:
        return [pair for pair in each if pair[1] == Response.INTERPRET]
    # One word for the whole review. In a thread, it would pass for that note's answer.
    once = (Response.NEEDS_WRITE, Response.OFFER_FIX, Response.NOTE)
    return [(body, response) for response in once if response in responses][:1]


def _asks_for_changes(post: Post, app: Identity) -> bool:
    if post.place == Place.REVIEW:
        return post.verdict == "CHANGES_REQUESTED"
    is_note = post.place == Place.LINE and not _is_for_others(post.body, app)
    return is_note and (post.in_reply_to_id is None or post.verdict == "CHANGES_REQUESTED")


def _is_for_others(words: str, app: Identity) -> bool:
    return bool(re.match(r"\s*@\w", words)) and not mentions(words, app.slug)


def _to_edit(post: Post, setting: Setting) -> Response:
    """An edit that first names the App is new. Mending a slip in what was acted on must not be paid for again."""
    if not mentions(post.before or "", setting.app.slug):
        return Response.INTERPRET
    return Response.NOTHING if post.place == Place.DESCRIPTION else Response.ALREADY_READ


def is_listed(user: User, bots: Collection[str]) -> bool:
    """Whether this is one of the bots, which may be named with or without `[bot]`. A person of that name is not."""
    return user.type == "Bot" and user.login.casefold().removesuffix("[bot]") in (
        name.casefold().removesuffix("[bot]") for name in bots
    )


def as_feedback(thread: Thread, trusted: Collection[str], app: Identity, *, asked: int = 0) -> Feedback | None:
    """A thread up to its last trusted comment, if that awaits an answer. `asked` is a comment that asks for one.

    Other people's comments count only as they stood when that one was written, and are marked.
    """
    own = [index for index, said in enumerate(thread.comments) if said.user.login in trusted or said.id == asked]
    if not own:
        return None
    *before, last = thread.comments[: own[-1] + 1]
    answered = any(said.user.login == app.login for said in thread.comments[own[-1] :])
    command = parse_command(last.body)  # Any but `fix` has its own answer.
    is_for_coder = not _is_for_others(last.body, app) and (command is None or command[0] == "fix")
    if not thread.holds(asked) and (thread.resolved or answered or not is_for_coder):
        return None
    earlier = [
        RequestComment(said.user.login, visible(said.body), untrusted)
        for said in before
        if not (untrusted := said.user.login not in (*trusted, app.login)) or said.updated_at <= last.updated_at
    ]
    return _placed(thread.comments[0], last, earlier)


def _placed(first: ReviewComment, last: ReviewComment, earlier: Sequence[RequestComment]) -> Feedback:
    outdated = first.line is None and first.original_line is not None
    start, end = (first.original_start_line, first.original_line) if outdated else (first.start_line, first.line)
    # A hunk ends at the line that is meant, and in a new file begins at its top.
    hunk = first.diff_hunk.split("\n")[-HUNK_LINES - ((end or 0) - (start or end or 0)) :]
    return Feedback(
        f"{THREAD}{last.id}",
        visible(last.body),
        first.path,
        end,
        last.user.login,
        start_line=start,
        outdated=outdated or first.side == "LEFT",
        hunk="\n".join(hunk),
        earlier=tuple(earlier),
    )
