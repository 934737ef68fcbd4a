"""`/autodev` commands in comments: who may give them, and posting the reply."""

from autodev.app.framework.addressed import addressed
from autodev.app.framework.calls import Call, Command, no_such_command, parse_command, remark_in
from autodev.app.framework.context import Context
from autodev.app.framework.permissions import roles_of
from autodev.app.framework.router import InOrder, Router
from autodev.app.github.models import Comment, Issue
from autodev.app.github.visible import visible

router = Router()
router.supply(InOrder())


@router.on("issue_comment.created")
async def run_command(ctx: Context) -> None:
    comment = Comment.model_validate(ctx.payload["comment"])
    commands = ctx.service.named(Command)
    parsed = parse_command(comment.body)
    if parsed is None or ctx.sender is None:
        return
    name, arguments = parsed
    command, roles = commands.get(name), await roles_of(ctx.repo, ctx.sender)
    role = command and (command.role or ("write" if command.writers_only else None))
    # Anyone can comment on a public repository, and must not make the bot talk unless a plugin says so.
    if not ("write" in roles or ctx.private or role in roles):
        return
    reply: str | None = None
    if command is None:
        reply = no_such_command(name, commands)
    elif role and role not in roles:
        reply = f"`/autodev {name}` needs {role} access to this repository. Ask a maintainer to give the command."
    else:
        await ctx.repo.comments.acknowledge(comment.id)
        if command.handler:
            payload = ctx.payload | {"handler": command.handler, "arguments": arguments}
            await ctx.service.receive(addressed(command.handler.partition(":")[0], "command", str(comment.id), payload))
        else:
            issue = Issue.model_validate(ctx.payload["issue"])
            words, remark = visible(arguments), remark_in(comment.body, commands)
            reply = await command.answer(Call.of(ctx, f"comment:{comment.id}", issue, words, comment.id, remark))
    if reply:
        await ctx.repo.comments.once(ctx.number, f"reply:{comment.id}", reply)
