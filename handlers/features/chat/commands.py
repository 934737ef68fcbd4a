"""Commands in chat. A person acts as the GitHub login that the operator has mapped them to, or not at all."""

import contextlib
import re
from collections.abc import Awaitable, Callable

from autodev.app import Context, Router
from autodev.app.core.errors import Declined
from autodev.app.core.scope import Scope
from autodev.app.core.states import State
from autodev.app.framework.command_text import no_such_command
from autodev.app.framework.commands import give
from autodev.app.framework.context import as_reply
from autodev.app.framework.invocation import Command
from autodev.app.github import text
from autodev.handlers.features.chat import briefing, model_commands, notify, wording
from autodev.handlers.features.chat.interface import ChatCommand
from autodev.handlers.features.chat.messages import bold, from_markdown, link, message
from autodev.handlers.features.chat.model_commands import CommandCall
from autodev.handlers.features.chat.sending import FAILURES, ChatReply, answer, chat_of, once_per_delivery
from autodev.handlers.features.chat.settings import ChatSettings
from autodev.handlers.features.chat.targets import Target, first_word, may_see, name_of, target_in
from autodev.handlers.pipeline.lookup import is_public, own_tasks
from autodev.handlers.task.data import TaskData

OLDEST_SECONDS = 3600
MAX_TEXT = 10_000
MOST_WAITING = 20
# Each costs a request to GitHub.
MOST_REPOSITORIES = 50

router = Router()


@router.on("slack:command", "discord:command", "telegram:command")
async def run_chat_command(ctx: Context) -> None:
    """Run a command or a click, and send the reply."""
    command = ChatCommand.model_validate(ctx.payload)
    chat, login = chat_of(ctx, command.service), ctx.settings(ChatSettings).login_of(command.person)
    if not await chat.is_for_this_bot(command):
        return
    with contextlib.suppress(*FAILURES):  # The click counts all the same.
        await chat.acknowledge(command)
    if not (login and command.lacks_reason and await chat.ask_reason(command)):
        await answer(
            ctx, command, await once_per_delivery(ctx, "reply", ChatReply, lambda: _reply(ctx, command, login))
        )


async def _reply(ctx: Context, command: ChatCommand, login: str | None) -> ChatReply:
    name, arguments = first_word(command.text.removeprefix("/autodev"))
    name, commands = name.lower().rstrip(".,:!") or "help", ctx.service.named(Command)
    try:
        if login is None:
            raise Declined(wording.unmapped(command.person))
        if ctx.now.timestamp() - command.at > OLDEST_SECONDS:
            raise Declined(wording.TOO_OLD)
        if len(arguments) > MAX_TEXT:
            raise Declined(wording.too_long(MAX_TEXT))
        if command.lacks_reason:
            raise Declined(wording.type_the_reason(command.text))
        if name not in OWN and name not in commands:
            raise Declined(no_such_command(name, [*OWN, *commands]))
        return await (OWN | ADAPTED).get(name, _as_on_github)(CommandCall(ctx, command, login, name, arguments))
    except Declined as declined:
        return ChatReply(message=message(*from_markdown(str(declined))), discreet=True)


async def _as_on_github(call: CommandCall) -> ChatReply:
    """Run one of the GitHub commands on the task or issue that the first argument names."""
    service, name = call.ctx.service, call.name
    target, arguments = await target_in(service, call.login, call.arguments, call.default_repository)
    subject, registered = target.subject, service.named(Command)[name]
    if registered.queued and not subject.number:  # Another plugin's, which expects `ctx.number`.
        raise Declined(wording.NEEDS_ISSUE)
    if name == "approve" and not arguments and (shown := await _to_approve(call, target)):
        return shown
    cause = call.ctx.delivery_id
    said = await as_reply(service, give(service, call.login, subject, name, arguments, cause=cause, task=target.task))
    web, about = service.github.hosts.web, [name_of(subject)]
    if target.task:
        place = wording.where(target.task, web)
    else:
        place = link(f"{about[0]}#{subject.number}", f"{web}/{about[0]}/issues/{subject.number}")
    if said:
        # A plugin's reply, like `status`, may hold anything that the repository does.
        confidential = not await is_public(service, subject.repository)
        reply = message(place, "\n", *from_markdown(said))
        return ChatReply(message=reply, about=about, discreet=name in ("approve", "reject"), confidential=confidential)
    did = {"approve": "approved", "reject": "rejected"}.get(name, f"gave `{name}` on")
    return ChatReply(message=message(*from_markdown(f"{text.line(call.login)} {did}"), " ", place, "."), about=about)


async def _to_approve(call: CommandCall, target: Target) -> ChatReply | None:
    """Show what awaits approval, in reply to an `approve` that names no version."""
    service = call.ctx.service
    for task in await own_tasks(service, target.subject):
        if task.state == State.PAUSED and (pause := TaskData.of(task).pause) and pause.approvable:
            public = pause.kind != "public" and await is_public(service, task.subject.repository)
            shown = await notify.approval(service, task, quoting=True)
            return ChatReply(message=shown, about=[name_of(task.subject)], confidential=not public)
    return None


async def _visible(call: CommandCall, *, writing: bool = False) -> tuple[Scope, list[str]]:
    service = call.ctx.service
    active = await service.summaries.active(service.clock.now() - briefing.WEEK, MOST_REPOSITORIES)
    seen = [each for each in active if await may_see(service, each, call.login, writing=writing)]
    return Scope([each.id for each in seen], call.login), [each.name for each in seen]


async def _waiting(call: CommandCall) -> ChatReply:
    service = call.ctx.service
    scope, _ = await _visible(call)
    tasks, count = await service.summaries.waiting(scope, MOST_WAITING)
    web = service.github.hosts.web
    lines = [part for task in tasks for part in wording.listed(service.redact, task, web, wording.waiting_for(task))]
    listing = message(bold(f"Waiting ({count})"), *lines, briefing.more(count - len(tasks)))
    return ChatReply(
        message=listing if tasks else message(wording.NOTHING_WAITS), about=[name_of(each.subject) for each in tasks]
    )


async def _briefing(call: CommandCall) -> ChatReply:
    scope, names = await _visible(call, writing=True)
    ctx = call.ctx
    written = await briefing.compose(ctx.service, Scope(scope.repositories), ctx.now)
    return ChatReply(message=written, about=names, confidential=True)


async def _help(call: CommandCall) -> ChatReply:
    return ChatReply(
        message=wording.help_message(call.ctx.service.named(Command).values(), call.command.place), discreet=True
    )


async def _research(call: CommandCall) -> ChatReply:
    """Start research on an issue if one is named, or else on a repository."""
    word, _ = first_word(call.arguments)
    return await (_as_on_github if re.search(r"#\d|://", word) else model_commands.ask)(call)


# Other features' commands, which in chat take a repository in place of an issue.
ADAPTED = {"issue": model_commands.issue, "ask": model_commands.ask, "research": _research}
OWN: dict[str, Callable[[CommandCall], Awaitable[ChatReply]]] = {
    "help": _help,
    "waiting": _waiting,
    "briefing": _briefing,
    "summarize": model_commands.summarize,
    "summarise": model_commands.summarize,
}
