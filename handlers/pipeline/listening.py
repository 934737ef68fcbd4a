"""Finds out who wrote something and how things stand there, and does what `task/hearing.py` decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from autodev.agents.roles.coder import Feedback
from autodev.app import Context
from autodev.app.core.errors import Declined, Ignored
from autodev.app.core.task import State, Task
from autodev.app.framework.command_text import mentions
from autodev.app.framework.commands import ALREADY_READ
from autodev.app.framework.context import as_reply
from autodev.app.framework.ignoring import RefusalText, ignore_if_refused
from autodev.app.framework.invocation import Command
from autodev.app.framework.posts import issue_in
from autodev.app.github.models import Place, Post
from autodev.app.github.visible import visible
from autodev.handlers.pipeline import plain_words, threads
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.replying import send_reply, was_asked_before
from autodev.handlers.pipeline.request import as_untrusted
from autodev.handlers.pipeline.starting import TaskRequest, authorise_writer, refusal_by_teams, start_task
from autodev.handlers.task import hearing
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.governance import InboxMessage
from autodev.handlers.task.hearing import Response, Setting, Voice
from autodev.handlers.task.replying import open_pause
from autodev.handlers.views import ignored, replies

_REPLIES = {
    Response.OFFER_FIX: replies.OFFER_FIX,
    Response.NEEDS_WRITE: RefusalText(replies.ONLY_WRITERS),
    Response.ALREADY_READ: RefusalText(ALREADY_READ),
}


@dataclass(frozen=True)
class Listener:
    """One event's posts, which have one author, and the task at the place where they were written."""

    ctx: Context
    posts: Sequence[Post]
    task: Task | None
    voice: Voice
    setting: Setting

    @classmethod
    async def of(cls, ctx: Context, posts: Sequence[Post]) -> Self:
        task, app = await task_at(ctx.service, ctx.subject), await ctx.repo.identity()
        data, is_open = task and TaskData.of(task), issue_in(ctx.payload).get("state") == "open"
        # After a cancellation the pull request is people's own, and reviewing it must not bring AutoDev back.
        is_kept = task and task.state not in (State.COMPLETED, State.CANCELLED)
        voice, is_reply = await _voice(ctx, posts, task), any(post.in_reply_to_id for post in posts)
        setting = Setting(
            app,
            ctx.service.named(Command),
            private=ctx.private,
            live=bool(task and task.state.live),
            question=bool(task and await _follows_question(ctx, task, posts[0])),
            own_pull=bool(is_open and is_kept and data and data.pull and data.pull.number == ctx.number),
            replies_to_app=await _replies_to(ctx, posts, app.login) if is_reply and voice == Voice.WRITER else (),
        )
        return cls(ctx, posts, task, voice, setting)

    @property
    def why_unheard(self) -> str:
        """The reason to give if the posts call for nothing. A writer's, or a trusted bot's, just asked for nothing."""
        return "" if self.voice in (Voice.WRITER, Voice.TRUSTED_BOT) else ignored.no_write_access(self.ctx.sender)

    async def act(self, post: Post, response: Response) -> None:
        """Do it, and reply where the post was written. Raises `Ignored` if there is nothing to do, or it is refused."""
        if response in (Response.NOTHING, Response.COMMAND):
            raise Ignored(self.why_unheard if response == Response.NOTHING else "")
        if reply := _REPLIES.get(response) or await as_reply(self.ctx.service, self._act(post, response)):
            key = f"edited:{post.place}:{post.id}" if response == Response.ALREADY_READ else f"reply:{post.cause}"
            await self.ctx.repo.comments.answer(self.ctx.number, post, key, reply)
            ignore_if_refused(reply)

    async def _act(self, post: Post, response: Response) -> None:
        if response == Response.INTERPRET:
            pull = self.task and self.task.state != State.COMPLETED and TaskData.of(self.task).pull
            await plain_words.interpret(self.ctx, post, has_task=self.setting.live or bool(pull and pull.open))
        elif self.task and response == Response.REVISE:
            await self._revise(post, self.task)
        elif self.task and response in (Response.ANSWER, Response.NOTE):
            await self._tell(post, self.task, answers=response == Response.ANSWER)

    async def _tell(self, post: Post, task: Task, *, answers: bool) -> None:
        """Pass a comment to the task. Even without its words, it shows that people have not abandoned the task."""
        ctx, login, message = self.ctx, post.user.login, InboxMessage(kind="activity")
        is_read = answers or (post.place == Place.COMMENT and ctx.subject.key == task.subject.key)
        if self.voice == Voice.REPORTER:
            message.feedback = [Feedback("answer", as_untrusted(post.body), author=login, untrusted=True)]
        elif is_read:
            refusal = await refusal_by_teams(ctx.repo, TaskData.of(task).config.allowed_teams, login)
            if refusal and mentions(post.body, self.setting.app.slug):
                raise Declined(refusal)
            message.feedback = [] if refusal else [Feedback("answer", visible(post.body), author=login)]
        message.feedback = [piece for piece in message.feedback if piece.text]
        if answers and message.feedback and (pause := open_pause(task)):
            await ctx.repo.comments.acknowledge(ctx.number, post)
            message.kind, message.by, message.version = "answer", login, pause.version
            # A second comment adds to the first, and costs nothing.
            await send_reply(ctx.service, task, message, cause=post.cause, firm=False)
        else:
            await ctx.service.tasks.send_message(task, message.model_dump(), cause=post.cause)

    async def _revise(self, review: Post, task: Task) -> None:
        """Ask for one revision: for a writer's review of all waiting threads, and for a bot's of its own."""
        ctx, cause, by_bot = self.ctx, f"review:{review.id}", self.voice == Voice.TRUSTED_BOT
        found, config = await threads.threads_showing(ctx, ctx.number, self.posts), TaskData.of(task).config
        if by_bot:
            found = threads.of_review(found, review.id)
        else:
            allowed = await authorise_writer(ctx.service, ctx.repo, review.user.login)
            config = allowed.effective.config
            if not task.state.live:
                await start_task(ctx.service, TaskRequest.rerun(task, allowed, cause, private=ctx.private))
        # A bot's comments can bear another name than its review.
        feedback = await threads.waiting_threads(ctx.repo, found, config, also={post.user.login for post in self.posts})
        if (words := visible(review.body)) and not (by_bot and feedback):  # There, it only sums up the notes.
            feedback.insert(0, Feedback(f"review-{review.id}", words, author=review.user.login))
        if feedback:
            message = InboxMessage(kind="bot_review" if by_bot else "request", feedback=feedback)
            await ctx.service.tasks.send_message(task, message.model_dump(), cause=cause)


async def _follows_question(ctx: Context, task: Task, post: Post) -> bool:
    """Whether the planner waits for an answer, and had asked before this was written."""
    pause = open_pause(task)
    return bool(
        pause and pause.kind == "question" and await was_asked_before(ctx.service, task, pause, comment=post.id)
    )


async def _voice(ctx: Context, posts: Sequence[Post], task: Task | None) -> Voice:
    data = task and TaskData.of(task)
    if ctx.sender is None:
        is_own = posts[0].user.login == (await ctx.repo.identity()).login
        is_trusted = data and not is_own and hearing.is_listed(posts[0].user, data.config.trusted_bots)
        return Voice.TRUSTED_BOT if is_trusted else Voice.BOT
    if await ctx.repo.can_write(ctx.sender):
        return Voice.WRITER
    return Voice.REPORTER if data and data.request.author == ctx.sender else Voice.STRANGER


async def _replies_to(ctx: Context, posts: Sequence[Post], login: str) -> set[int]:
    found = await threads.threads_showing(ctx, ctx.number, posts)
    pairs = (pair for thread in found for pair in pairwise(thread.comments))
    return {reply.id for said, reply in pairs if said.user.login == login}
