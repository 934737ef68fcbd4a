"""Running the command in a comment, and the three commands that every deployment has."""

from autodev.app.core.delivery import Delivery
from autodev.app.framework import approvals
from autodev.app.framework.command_text import no_such_command, parse_command, remark_in
from autodev.app.framework.context import Context, as_reply, call_command
from autodev.app.framework.invocation import Command, Invocation
from autodev.app.framework.router import InOrder, Router
from autodev.app.github.models import Comment
from autodev.app.github.visible import visible

# The event of a queued command's job.
EVENT = "autodev.command"

router = Router()
router.supply(InOrder(), approvals.ApprovalSource(approvals.requested_by_plugins))


@router.on("issue_comment.created")
async def run_command(ctx: Context) -> None:
    """Check the role of the person who commented a command, and run or queue it."""
    comment, commands = Comment.model_validate(ctx.payload["comment"]), ctx.service.named(Command)
    if ctx.sender is None or (parsed := parse_command(comment.body)) is None:
        return
    name, arguments = parsed
    command, roles = commands.get(name), await ctx.repo.roles_of(ctx.sender)
    # Anyone can comment on a public repository. They must not make the bot talk, unless a plugin's command lets them.
    if not (ctx.private or "write" in roles or (command and command.queued and command.role in roles)):
        return
    reply: str | None = None
    if command is None:
        reply = no_such_command(name, commands)
    elif command.role not in roles:
        needs = f"`/autodev {name}` needs {command.role} access to this repository."
        reply = f"{needs} Ask a maintainer to give the command."
    else:
        await ctx.repo.comments.acknowledge(comment.id)
        delivery = command.delivery(str(comment.id), ctx.payload, arguments)
        if command.queued:
            await ctx.service.receive(delivery)
        else:
            reply = await _run_from_comment(ctx, delivery)
    if reply:
        await ctx.repo.comments.once(ctx.number, f"reply:{comment.id}", reply)


async def run_queued(ctx: Context) -> None:
    """The handler of a queued command's job."""
    if reply := await _run_from_comment(ctx, ctx._delivery):
        await ctx.comment(reply, key=f"reply:{ctx.delivery_id}")


async def _run_from_comment(ctx: Context, delivery: Delivery) -> str | None:
    assert ctx.sender
    comment = Comment.model_validate(ctx.payload["comment"])
    invocation = Invocation(
        delivery,
        ctx.sender,
        ctx.subject,
        words=visible(delivery.payload["arguments"]),
        cause=f"comment:{comment.id}",
        issue_json=ctx.payload["issue"],
        private=ctx.private,
        comment_id=comment.id,
        remark=remark_in(comment.body, [command.usage for command in ctx.service.supplied(Command)]),
    )
    return await as_reply(ctx.service, call_command(ctx.service, invocation))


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
