"""Running the command that a person wrote on GitHub, and the three commands that every deployment has."""

from collections.abc import Collection, Mapping

from autodev.app.core.delivery import Delivery
from autodev.app.core.errors import Ignored
from autodev.app.framework import approvals, posts
from autodev.app.framework.command_text import command_in, no_such_command, parse_command, remark_in
from autodev.app.framework.context import Context, as_reply, call_command
from autodev.app.framework.ignoring import each_in_turn, ignore_if_refused
from autodev.app.framework.invocation import Command, Invocation
from autodev.app.framework.router import InOrder, OnlyIf, Router
from autodev.app.github.models import Place, Post, Role
from autodev.app.github.visible import visible

# The event of a queued command's job.
EVENT = "autodev.command"
ALREADY_READ = "I had read this before it was edited. To ask for something else, write a new comment."

router = Router()
router.supply(InOrder(), approvals.ApprovalSource(approvals.requested_by_plugins))


@router.on(posts.REVIEW_EVENT, *posts.OTHER_EVENTS)
async def run_command(ctx: Context) -> None:
    """Check the role of the person who wrote a command, and run or queue it."""
    await each_in_turn(_run_from(ctx, post) for post in (await posts.posts_in(ctx) if ctx.sender else []))


async def _run_from(ctx: Context, post: Post) -> None:
    commands = ctx.service.named(Command)
    app = (await ctx.repo.identity()).slug if "@" in f"{post.body}{post.before}" else ""
    if not (ctx.sender and (given := command_in(post.body, app, commands))):
        raise Ignored
    earlier = command_in(post.before or "", app, commands)
    if earlier == given or (earlier and earlier[0] == given[0] and post.place == Place.DESCRIPTION):
        raise Ignored("The command was there before the edit.")
    roles = await ctx.repo.roles_of(ctx.sender)
    ruled = rule_on(given[0], earlier and earlier[0], commands, roles, private=ctx.private)
    if isinstance(ruled, Command):
        return await obey(ctx, post, ruled, given[1])
    if ruled:
        key = f"edited:{post.place}:{post.id}" if ruled == ALREADY_READ else f"reply:{post.cause}"
        await ctx.repo.comments.answer(ctx.number, post, key, ruled)
    raise Ignored(ruled or f"`{ctx.sender}` has no write access to the repository.")


router.supply(OnlyIf(run_command, posts.may_address))


def rule_on(
    name: str, before_edit: str | None, commands: Mapping[str, Command], roles: Collection[Role], *, private: bool
) -> Command | str | None:
    """The command to run, or else the reply, if there is to be one."""
    command = commands.get(name)
    # Anyone can comment on a public repository. They must not make the bot talk, unless a plugin's command lets them.
    if not (private or "write" in roles or (command and command.queued and command.role in roles)):
        return None
    if command is None:
        return no_such_command(name, commands)
    if command.role not in roles:
        return (
            f"`/autodev {name}` needs {command.role} access to this repository. Ask a maintainer to give the command."
        )
    return ALREADY_READ if name == before_edit else command


async def obey(ctx: Context, post: Post, command: Command, arguments: str, *, remark: str = "") -> None:
    """Run or queue a command for the author of a post, who must have its role, and reply where they wrote."""
    await ctx.repo.comments.acknowledge(ctx.number, post)
    # Wherever it was written, the command's function finds it as it would a comment on an issue.
    comment = ctx.payload.get("comment", {}) | post.model_dump(mode="json", exclude={"user"})
    shaped = {"issue": posts.issue_in(ctx.payload), "comment": {"user": ctx.payload["sender"]} | comment}
    delivery = command.delivery(post.cause.removeprefix("comment:"), ctx.payload | shaped, arguments)
    if command.queued:
        await ctx.service.receive(delivery)
    else:
        await _run_and_reply(ctx, delivery, remark)


async def run_queued(ctx: Context) -> None:
    """The handler of a queued command's job."""
    await _run_and_reply(ctx, ctx._delivery)


async def _run_and_reply(ctx: Context, delivery: Delivery, remark: str = "") -> None:
    assert ctx.sender
    post = Post.model_validate(delivery.payload["comment"])
    if parse_command(post.body):
        remark = remark_in(post.body, [command.usage for command in ctx.service.supplied(Command)])
    invocation = Invocation(
        delivery,
        ctx.sender,
        ctx.subject,
        words=visible(delivery.payload["arguments"]),
        cause=post.cause,
        issue_json=delivery.payload["issue"],
        private=ctx.private,
        comment_id=post.id if post.place == Place.COMMENT and post.before is None else 0,
        # A description is the request itself, and no remark on it.
        remark="" if post.place == Place.DESCRIPTION else remark,
        post=post,
    )
    if reply := await as_reply(ctx.service, call_command(ctx.service, invocation)):
        await ctx.repo.comments.answer(ctx.number, post, f"reply:{post.cause}", reply)
        ignore_if_refused(reply)


@router.command("approve [VERSION]", role="write")
async def approve(ctx: Context, arguments: str) -> str | None:
    """Accept what has been shown for approval, such as a plan or a diff."""
    return await approvals.answer(ctx, "approve")


@router.command("reject [VERSION] REASON", role="write")
async def reject(ctx: Context, arguments: str) -> str | None:
    """Turn down what has been shown for approval. A task tries again as REASON says, and asks again."""
    return await approvals.answer(ctx, "reject")


@router.command("help", role="read")
async def show_help(ctx: Context, arguments: str) -> str | None:
    """List the commands."""
    return "\n".join(f"- `/autodev {command.usage}`: {command.help}" for command in ctx.service.supplied(Command))
