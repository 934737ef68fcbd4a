"""A plugin's commands as the service runs them, and the commands that every deployment has."""

import inspect
from collections.abc import Iterable

from autodev.app.core.errors import Declined, SetupError
from autodev.app.framework import approvals
from autodev.app.framework.addressed import about, addressed
from autodev.app.framework.calls import Call, Command
from autodev.app.framework.context import Context
from autodev.app.framework.errors import ModelError, OverBudget
from autodev.app.framework.router import Handler, Slash
from autodev.app.framework.service import node_of

EVENT = "autodev.command"
OWN_BOT = "autodev"
SHARED = ("approve", "reject", "help")


async def _reply(slash: Slash, ctx: Context) -> str | None:
    """A person is waiting, so what no retry soon would cure is said."""
    try:
        return await slash.run(ctx, ctx.payload["arguments"])
    except (Declined, OverBudget, ModelError) as refusal:
        return ctx._node.redact(str(refusal))


def handler_of(slash: Slash) -> Handler:
    """A command in a comment is a job of its own, so one that hangs cannot hold up `/autodev cancel`."""

    async def run(ctx: Context) -> None:
        if reply := await _reply(slash, ctx):
            await ctx.comment(reply, key=f"reply:{ctx.delivery_id}")

    return run


def command_of(slash: Slash, handler: str) -> Command:
    async def run(call: Call) -> str | None:
        payload = about(call.subject, call.person) | {"handler": handler, "arguments": call.arguments}
        event = addressed(handler.partition(":")[0], "command", call.cause, payload)
        return await _reply(slash, Context(node_of(call.service), event, handler))

    return Command(slash.usage, inspect.getdoc(slash.run) or "", slash.role != "read", run, slash.role, handler)


def table(registered: Iterable[tuple[str, Command]]) -> dict[str, Command]:
    """Each plugin's commands by name."""
    commands: dict[str, Command] = {}
    owners: dict[str, str] = {}
    for plugin, command in registered:
        if command.name in SHARED and plugin != OWN_BOT:
            raise SetupError(f"The plugin {plugin} registers `/autodev {command.name}`, which is built in. Rename it.")
        if command.name in owners:
            raise SetupError(
                f"`/autodev {command.name}` is registered by {owners[command.name]} and again by {plugin}."
            )
        commands[command.name], owners[command.name] = command, plugin
    for verb in approvals.HELP:
        commands[verb] = approvals.command(verb, commands.get(verb))
    commands.setdefault("help", Command("help", "List the commands.", False, _help))
    return commands


async def _help(call: Call) -> str:
    listed = call.service.named(Command).values()
    return "\n".join(f"- `/autodev {command.usage}`: {' '.join(command.help.split())}" for command in listed)
