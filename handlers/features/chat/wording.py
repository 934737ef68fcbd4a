"""What AutoDev says in chat. A string is Markdown, as a command's reply on GitHub is."""

from collections.abc import Iterable, Sequence

from autodev.app.core.logs import Redactor
from autodev.app.core.task import Json, State, Subject, Task
from autodev.app.framework.invocation import Command
from autodev.app.github import text
from autodev.handlers.features.chat.interface import ChatHistory
from autodev.handlers.features.chat.messages import ChatMessage, bold, fill, from_markdown, line, link, message
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import outside
from autodev.handlers.views.spans import Span

SHORT_ID = 6
# The subject of a task that was asked for in chat is this, and the id of the delivery.
SUBJECT = "chat:"
# Of what is to be approved: when there is a link to all of it, and when there is none.
MOST_BESIDE_LINK, MOST_ALONE = 1300, 6000

WHICH_REPOSITORY = "Name the repository first, as `OWNER/NAME`."
WHICH_TASK = "Name what that is about: a task's id, `OWNER/NAME#NUMBER`, or a link. `waiting` lists tasks."
NEEDS_ISSUE = "That command works on an issue or a pull request."
TOO_OLD = "That was sent over an hour ago, so I did not act on it. Send it again if it still stands."
NOTHING_WAITS = "Nothing is waiting for you."
NO_MESSAGES = "There is nothing here to summarise."
ISSUE_NEEDS_TEXT = "Say what the issue is about, or give the command in a thread or as a reply to a message."
STARTED = {
    "issue": "I am writing the issue for {}. If the repository is public, you see it first.",
    "ask": "I am reading {}, and will send the answer.",
    "research": "I am researching that in {}, and will send the report.",
}
# How other features' commands differ in chat.
ADAPTED_COMMANDS = {
    "issue": ("issue [OWNER/NAME] [TEXT]", "Turn this thread, or TEXT, into an issue."),
    "ask": ("ask [OWNER/NAME] QUESTION", "Answer from the repository's code. It changes nothing."),
}
OWN_COMMANDS = {
    "waiting": "List what waits for a person.",
    "summarize": "Sum up the last 50 messages here.",
    "briefing": "The daily briefing, now.",
}


def unmapped(person: str) -> str:
    return (
        "I do not know who you are on GitHub. "
        f"The operator can add `{person}=YOUR_GITHUB_LOGIN` to `AUTODEV_CHAT_PEOPLE`."
    )


def not_found(what: str, login: str) -> str:
    return f"There is no {text.code(what[:100])} that AutoDev serves and {text.code(login)} has access to."


def ambiguous(tasks: Sequence[Task]) -> str:
    return f"Several tasks begin so: {', '.join(f'`{task.id}`' for task in tasks)}. Give the whole id."


def type_the_reason(command: str) -> str:
    return f"Say what is wrong: send `/autodev {command} REASON`."


def left_out(said: ChatHistory, shortened: int) -> str:
    """What a model was not given of a conversation."""
    parts = {
        f"I read {len(said.remarks)} of the messages, and left out the others.": said.more,
        f"I read only the beginning of {shortened} long message{'s' * (shortened > 1)}.": shortened,
        "I did not read the attachments.": said.attachments,
    }
    return "".join(f"\n{part}" for part, holds in parts.items() if holds)


def help_message(commands: Iterable[Command], place: str) -> ChatMessage:
    usages = OWN_COMMANDS | dict(
        ADAPTED_COMMANDS.get(each.name) or (each.usage.replace(each.name, f"{each.name} TASK", 1), each.help)
        for each in commands
        if each.name not in (*OWN_COMMANDS, "help")
    )
    return message(
        bold("AutoDev's commands"),
        "\nTASK is a task's id, OWNER/NAME#NUMBER, or the link of an issue or pull request.\n",
        *(f"\n{usage}: {about.replace('`', '')}" for usage, about in usages.items()),
        f"\n\nThis channel is {place}.",
    )


def where(subject: Subject, web: str, number: int | None = None) -> Span:
    """A link to a subject's issue or repository, or to another number in that repository."""
    repository, number = subject.repository, number or subject.number
    if repository is None:
        return Span("an upload")
    if number is None:
        return link(repository.name, f"{web}/{repository.name}")
    return link(f"{repository.name}#{number}", f"{web}/{repository.name}/issues/{number}")


def listed(redact: Redactor, task: Task, web: str, detail: str = "") -> list[str | Span]:
    data = TaskData.of(task)
    pull = None if task.state in (State.PAUSED, State.FAILED) else data.pull
    place = where(task.subject, web, pull.number if pull else None)
    # What was asked in chat may be private.
    asked = f"{task.kind}, from chat" if task.subject.key.startswith(SUBJECT) else data.request.title
    title, detail = line(redact, asked, 60), line(redact, detail, 120)
    return [f"\n- {task.id[:SHORT_ID]} ", place, f" {title}", detail and f": {detail}"]


def waiting_for(task: Task) -> str:
    data = TaskData.of(task)
    if task.state != State.PAUSED or data.pause is None:
        return "to review"
    return f"to approve ({data.pause.kind})" if data.pause.approvable else outside.outline(task, data).replace("`", "")


def heading(redact: Redactor, headline: str, task: Task, data: TaskData, web: str) -> list[str | Span]:
    title = line(redact, data.request.title)
    return [bold(headline), f" · task {task.id[:SHORT_ID]} · ", where(task.subject, web), f"\n{title}"]


def finding(payload: Json) -> Span:
    name = payload.get("repository", {}).get("full_name", "an upload")
    return (
        link(f"{name}#{payload['number']}", payload["url"]) if payload["url"] else Span(f"in {name}: see the dashboard")
    )


def approval(
    redact: Redactor, task: Task, data: TaskData, web: str, whole: str | None, *, quoting: bool = True
) -> ChatMessage:
    """The request for approval. It has buttons only if all that is to be approved is shown, or linked as `whole`."""
    assert data.pause
    parts = [*heading(redact, "Needs approval", task, data, web), "\n\n"]
    if quoting:
        spans = from_markdown(outside.in_full(task, data.redacted(redact)))
        # What is to be published is in no comment, and is best read here.
        shown, rest = fill(spans, MOST_BESIDE_LINK if whole and data.pause.kind != "public" else MOST_ALONE)
        parts += [*shown, "\n…\n", bold("This is only the beginning.")] if rest else shown
        elsewhere = f" Read it with `autodev tasks show {task.id}` or on the dashboard, and answer there."
    else:
        parts.append(outside.outline(task, data))
        elsewhere = f"\nSend `approve {task.id[:SHORT_ID]}`, and I show it to you alone."
    partial = not quoting or bool(rest)
    if partial and not whole:
        return message(*parts, elsewhere)
    if whole:
        parts += ["\n", link("Read all of it before you approve" if partial else "Open it", whole)]
    if not data.terms.private:
        parts.append("\nThe repository is public, and a reason for rejecting may be shown there.")
    return message(*parts, decision=f"{task.id} {data.pause.version}")
