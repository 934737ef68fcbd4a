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
from autodev.handlers.features.chat import briefing, conversation, notify, words
from autodev.handlers.features.chat.conversation import Request
from autodev.handlers.features.chat.notes import bold, from_markdown, link, note
from autodev.handlers.features.chat.sending import FAILURES, Reply, answer, chat_of, remembered
from autodev.handlers.features.chat.settings import ChatSettings
from autodev.handlers.features.chat.talk import ChatCommand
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
async def obey_chat(ctx: Context) -> None:
    heard = ChatCommand.model_validate(ctx.payload)
    chat, login = chat_of(ctx, heard.service), ctx.settings(ChatSettings).login_of(heard.person)
    if not await chat.is_meant(heard):
        return
    with contextlib.suppress(*FAILURES):  # The click counts all the same.
        await chat.acknowledge(heard)
    if not (login and heard.lacks_reason and await chat.ask_reason(heard)):
        await answer(ctx, heard, await remembered(ctx, "reply", Reply, lambda: _reply(ctx, heard, login)))


async def _reply(ctx: Context, heard: ChatCommand, login: str | None) -> Reply:
    name, arguments = first_word(heard.text.removeprefix("/autodev"))
    name, commands = name.lower().rstrip(".,:!") or "help", ctx.service.named(Command)
    try:
        if login is None:
            raise Declined(words.unmapped(heard.person))
        if ctx.now.timestamp() - heard.at > OLDEST_SECONDS:
            raise Declined(words.TOO_OLD)
        if len(arguments) > MAX_TEXT:
            raise Declined(words.too_long(MAX_TEXT))
        if heard.lacks_reason:
            raise Declined(words.type_the_reason(heard.text))
        if name not in OWN and name not in commands:
            raise Declined(no_such_command(name, [*OWN, *commands]))
        return await (OWN | ADAPTED).get(name, _as_on_github)(Request(ctx, heard, login, name, arguments))
    except Declined as declined:
        return Reply(note=note(*from_markdown(str(declined))), discreet=True)


async def _as_on_github(request: Request) -> Reply:
    service, name = request.ctx.service, request.name
    target, arguments = await target_in(service, request.login, request.arguments, request.home)
    subject, command = target.subject, service.named(Command)[name]
    if command.queued and not subject.number:  # Another plugin's, which expects `ctx.number`.
        raise Declined(words.NEEDS_ISSUE)
    if name == "approve" and not arguments and (shown := await _to_approve(request, target)):
        return shown
    cause = request.ctx.delivery_id
    said = await as_reply(
        service, give(service, request.login, subject, name, arguments, cause=cause, task=target.task)
    )
    web, about = service.github.hosts.web, [name_of(subject)]
    if target.task:
        place = words.where(target.task, web)
    else:
        place = link(f"{about[0]}#{subject.number}", f"{web}/{about[0]}/issues/{subject.number}")
    if said:
        # A plugin's reply, like `status`, may hold anything that the repository does.
        confidential = not await is_public(service, subject.repository)
        reply = note(place, "\n", *from_markdown(said))
        return Reply(note=reply, about=about, discreet=name in ("approve", "reject"), confidential=confidential)
    did = {"approve": "approved", "reject": "rejected"}.get(name, f"gave `{name}` on")
    return Reply(note=note(*from_markdown(f"{text.line(request.login)} {did}"), " ", place, "."), about=about)


async def _to_approve(request: Request, target: Target) -> Reply | None:
    """An approval that names no version gets to see the present one."""
    service = request.ctx.service
    for task in await own_tasks(service, target.subject):
        if task.state == State.PAUSED and (pause := TaskData.of(task).pause) and pause.approvable:
            public = pause.kind != "public" and await is_public(service, task.subject.repository)
            shown = await notify.approval(service, task, quoting=True)
            return Reply(note=shown, about=[name_of(task.subject)], confidential=not public)
    return None


async def _visible(request: Request, *, writing: bool = False) -> tuple[Scope, list[str]]:
    service = request.ctx.service
    active = await service.summaries.active(service.clock.now() - briefing.WEEK, MOST_REPOSITORIES)
    seen = [each for each in active if await may_see(service, each, request.login, writing=writing)]
    return Scope([each.id for each in seen], request.login), [each.name for each in seen]


async def _waiting(request: Request) -> Reply:
    service = request.ctx.service
    scope, _ = await _visible(request)
    tasks, count = await service.summaries.waiting(scope, MOST_WAITING)
    web = service.github.hosts.web
    lines = [part for task in tasks for part in words.listed(service.redact, task, web, words.awaited(task))]
    listing = note(bold(f"Waiting ({count})"), *lines, briefing.more(count - len(tasks)))
    return Reply(note=listing if tasks else note(words.NOTHING_WAITS), about=[name_of(each.subject) for each in tasks])


async def _briefing(request: Request) -> Reply:
    scope, names = await _visible(request, writing=True)
    ctx = request.ctx
    written = await briefing.compose(ctx.service, Scope(scope.repositories), ctx.now)
    return Reply(note=written, about=names, confidential=True)


async def _help(request: Request) -> Reply:
    return Reply(note=words.help_note(request.ctx.service.named(Command).values(), request.heard.place), discreet=True)


async def _research(request: Request) -> Reply:
    """On an issue as on GitHub, or else about a repository."""
    word, _ = first_word(request.arguments)
    return await (_as_on_github if re.search(r"#\d|://", word) else conversation.ask)(request)


# Other features' commands, which in chat take a repository in place of an issue.
ADAPTED = {"issue": conversation.issue, "ask": conversation.ask, "research": _research}
OWN: dict[str, Callable[[Request], Awaitable[Reply]]] = {
    "help": _help,
    "waiting": _waiting,
    "briefing": _briefing,
    "summarize": conversation.summarize,
    "summarise": conversation.summarize,
}
