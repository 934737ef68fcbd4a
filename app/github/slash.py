"""`/autodev` commands in comments: who may give them, and posting the reply."""

from autodev.app.commands import Call, no_such_command, parse_command
from autodev.app.context import Context
from autodev.app.github.models import Comment, Issue
from autodev.app.routing import Router

router = Router()


@router.on("issue_comment.created")
async def run_command(ctx: Context) -> None:
    comment = Comment.model_validate(ctx.payload["comment"])
    commands = ctx.service.plugins.commands
    parsed = parse_command(comment.body)
    if parsed is None or ctx.sender is None or not commands:
        return
    name, arguments = parsed
    writer = await ctx.repo.can_write(ctx.sender)
    # Anyone can comment on a public repository, and must not be able to make the bot talk.
    if not (writer or ctx.private):
        return
    command = commands.get(name)
    if command is None:
        reply: str | None = no_such_command(name, commands)
    elif command.writers_only and not writer:
        reply = f"`/autodev {name}` needs write access to this repository. Ask a maintainer to give the command."
    else:
        await ctx.repo.issues.acknowledge(comment.id)
        issue = Issue.model_validate(ctx.payload["issue"])
        reply = await command.answer(Call.of(ctx, f"comment:{comment.id}", issue, arguments, comment.id))
    if reply:
        await ctx.repo.issues.comment_once(ctx.number, f"reply:{comment.id}", reply)
