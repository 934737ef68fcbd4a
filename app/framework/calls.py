"""Commands: (person, subject, arguments) in, a reply out. Where they are typed only parses and renders."""

import difflib
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from markdown_it import MarkdownIt
from markdown_it.token import Token

from autodev.app.core.errors import Declined
from autodev.app.core.task import Subject, Task
from autodev.app.framework.permissions import Role, roles_of
from autodev.app.framework.router import Router
from autodev.app.github import text
from autodev.app.github.legible import legible
from autodev.app.github.visible import visible

if TYPE_CHECKING:
    from autodev.app.framework.context import Context
    from autodev.app.framework.service import Service
    from autodev.app.github.models import Issue

# No GitHub login has a space.
OPERATOR = "the operator"

_COMMAND = re.compile(r"^(\s*+/autodev)(?!\S)", re.IGNORECASE)
_MARK = "\ue000"
_NUMBERED = re.compile(rf"\s*/autodev{_MARK}(\d+){_MARK}", re.IGNORECASE)
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code|q|kbd|samp|tt)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Call:
    service: "Service"
    person: str
    subject: Subject
    # Plain text, whichever surface it came from.
    arguments: str
    # Names the comment or click, so that handling it again has no second effect.
    cause: str
    # The issue or pull request as the person saw it. A job has none.
    seen: "Issue | None"
    private: bool
    # Rises from one comment to the next, to tell which of two commands was given later. 0 if it is no comment.
    sequence: int = 0
    # What else the comment says, beside the command and its arguments.
    remark: str = ""
    # The one task of the subject that is meant, where the surface names tasks.
    task: Task | None = None

    @property
    def issue(self) -> "Issue":
        if self.seen is None:
            raise Declined("That command works on an issue or a pull request.")
        return self.seen

    @classmethod
    def of(
        cls, ctx: "Context", cause: str, issue: "Issue", arguments: str = "", sequence: int = 0, remark: str = ""
    ) -> "Call":
        assert ctx.sender
        return cls(
            ctx.service,
            ctx.sender,
            Subject.issue(ctx.repo.ref, issue.number),
            arguments,
            cause,
            issue,
            ctx.private,
            sequence,
            remark,
        )


CommandFunction = Callable[[Call], Awaitable[str | None]]


@dataclass(frozen=True)
class Command:
    usage: str
    help: str
    writers_only: bool
    run: CommandFunction
    # A plugin's command names the least role, and has a handler of its own.
    role: Role | None = None
    handler: str | None = None

    @property
    def name(self) -> str:
        return self.usage.split()[0]

    @property
    def least_role(self) -> Role:
        return self.role or ("write" if self.writers_only else "read")

    async def answer(self, call: Call) -> str | None:
        try:
            return await self.run(call)
        except Declined as declined:
            return str(declined)


def command(router: Router, usage: str, *, writers_only: bool = True) -> Callable[[CommandFunction], CommandFunction]:
    """Register a command whose function is given a `Call`."""

    def register(function: CommandFunction) -> CommandFunction:
        router.supply(Command(usage, inspect.getdoc(function) or "", writers_only, function))
        return function

    return register


async def give(
    service: "Service",
    person: str | None,
    subject: Subject,
    name: str,
    arguments: str = "",
    *,
    cause: str,
    task: Task | None = None,
    seen: "Issue | None" = None,
) -> str | None:
    """A command from anywhere but a comment. `person` is a GitHub login, or None for the operator.

    `arguments` is plain text, not Markdown. `seen` stands for the issue of a subject that has none, such as a ticket.
    The caller must have checked who may direct a subject that has no repository.
    """
    command = service.named(Command).get(name)
    if command is None:
        return no_such_command(name, service.named(Command))
    issue, private = seen, True
    if subject.repository:
        repo = service.github.repository(subject.repository)
        if person is not None and command.least_role not in await roles_of(repo, person):
            return f"That needs {command.least_role} access to {repo.ref.name}."
        private = (await repo.info()).private
        if subject.number:  # GitHub now and then answers one read with 404.
            issue = await repo.issues.get(subject.number) or await repo.issues.get(subject.number)
    return await command.answer(
        Call(service, person or OPERATOR, subject, legible(arguments), cause, issue, private, task=task)
    )


def no_such_command(name: str, known: Iterable[str]) -> str:
    guess = nearest(name, known)
    hint = f"Did you mean `/autodev {guess}`?" if guess else "`/autodev help` lists the commands."
    return f"There is no command {text.code(name[:50])}. {hint}"


def parse_command(comment: str) -> tuple[str, str] | None:
    """The first command that starts a line of plain text, and all the Markdown after its name."""
    found = _split(comment)
    return found and found[1:]


def remark_in(comment: str, known: Mapping[str, Command]) -> str:
    """What a reader sees of a comment, apart from a command and the arguments that it takes."""
    if (found := _split(comment)) is None:
        return visible(comment)
    before, name, after = found
    takes_arguments = name in known and known[name].usage != name
    return visible(before if takes_arguments else f"{before}\n{after}")


def _split(comment: str) -> tuple[str, str, str] | None:
    """What comes before the command, its name, and what comes after."""
    if "/autodev" not in comment.lower():
        return None
    lines = re.split(r"\r\n?|\n", comment.removeprefix("\ufeff"))
    # Markdown's tokens do not say which line they are on, so each candidate is given its number.
    numbered = (
        _COMMAND.sub(rf"\1{_MARK}{number}{_MARK}", line.replace(_MARK, "")) for number, line in enumerate(lines)
    )
    for number in _plain_lines(MarkdownIt().parse("\n".join(numbered))):
        _, name, rest = [*"\n".join(lines[number:]).split(None, 2), "", ""][:3]
        before, alone = "\n".join(lines[:number]), len(lines[number].split()) == 1
        return (before, "help", "") if alone else (before, name.lower().rstrip(".,:!"), rest.strip())
    return None


def _plain_lines(tokens: list[Token]) -> Iterator[int]:
    """The numbered lines that are in no quote, list, code or HTML."""
    quoting = 0
    for token in tokens:
        if token.type == "html_block":
            quoting = _nest(quoting, token)
        inner = quoting
        for child in token.children or []:
            if child.type == "html_inline":
                inner = _nest(inner, child)
            elif child.type == "text" and token.level == 1 and not inner and (mark := _NUMBERED.match(child.content)):
                yield int(mark[1])


def _nest(depth: int, html: Token) -> int:
    for closing in _QUOTING_TAG.findall(html.content):
        depth = max(depth - 1, 0) if closing else depth + 1
    return depth


def nearest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word, list(known), n=1)), None)
