"""What AutoDev says in chat. A string is Markdown, as a command's reply on GitHub is."""

from collections.abc import Iterable, Sequence

from autodev.app.commands import Command
from autodev.app.github import text
from autodev.app.logs import Redactor
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Task
from autodev.handlers.chat.notes import Note, Span, bold, fill, from_markdown, line, link, note
from autodev.handlers.views import status
from autodev.handlers.work import Work

SHORT_ID = 6
# Of what is to be approved: when there is a comment on GitHub to link to, and when there is none.
MOST_BESIDE_LINK, MOST_ALONE = 1300, 6000

WHICH_REPOSITORY = "Name the repository first, as `OWNER/NAME`."
WHICH_TASK = "Name what that is about: a task's id, `OWNER/NAME#NUMBER`, or a link. `waiting` lists tasks."
NEEDS_ISSUE = "That command works on an issue or a pull request."
TOO_OLD = "That was sent over an hour ago, so I did not act on it. Send it again if it still stands."
NOTHING_WAITS = "Nothing is waiting for you."
NOTHING_SAID = "There is nothing here to summarise."
ASK_SOMETHING = "Say what you want to know, as in `ask where are refunds worked out?`."
SAY_SOMETHING = "Say what the issue is about, or give the command in a thread or as a reply to a message."
ANSWERED = "The question is answered."
STARTED = {
    "issue": "I am writing the issue for {}, and will post its link.",
    "ask": "I am reading {}, and will post the answer.",
    "research": "I am researching that in {}, and will post the report.",
}
OWN_COMMANDS = {
    "waiting": "List what waits for a person.",
    "issue [OWNER/NAME] [TEXT]": "Turn this thread, or TEXT, into an issue.",
    "ask [OWNER/NAME] QUESTION": "Answer from the repository's code. It changes nothing.",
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


def needs_write(repository: str) -> str:
    return f"That needs write access to {repository}."


def ambiguous(tasks: Sequence[Task]) -> str:
    return f"Several tasks begin so: {', '.join(f'`{task.id}`' for task in tasks)}. Give the whole id."


def type_the_reason(command: str) -> str:
    return f"Say what is wrong: send `/autodev {command} REASON`."


def too_long(most: int) -> str:
    return f"That is over {most:,} characters. Shorten it and send it again."


def help_note(commands: Iterable[Command], place: str) -> Note:
    own = {usage.split()[0] for usage in OWN_COMMANDS} | {"help"}
    usages = OWN_COMMANDS | {
        each.usage.replace(each.name, f"{each.name} TASK", 1): " ".join(each.help.split())
        for each in commands
        if each.name not in own
    }
    return note(
        bold("AutoDev's commands"),
        "\nTASK is a task's id, OWNER/NAME#NUMBER, or the link of an issue or pull request.\n",
        *(f"\n{usage}: {about.replace('`', '')}" for usage, about in usages.items()),
        f"\n\nThis channel is {place}.",
    )


def short(task_id: str) -> str:
    return task_id[:SHORT_ID]


def where(task: Task, web: str, work: Work | None = None) -> Span:
    """With `work`, the pull request if there is one."""
    repository = task.subject.repository
    number = work.pull.number if work and work.pull else task.subject.number
    if repository is None:
        return Span("an upload")
    if number is None:
        return link(repository.name, f"{web}/{repository.name}")
    return link(f"{repository.name}#{number}", f"{web}/{repository.name}/issues/{number}")


def listed(redact: Redactor, task: Task, web: str, detail: str = "") -> list[str | Span]:
    work = Work.of(task)
    place = where(task, web, None if task.state in (State.PAUSED, State.FAILED) else work)
    title, detail = line(redact, work.asked.title, 60), line(redact, detail, 120)
    return [f"\n- {short(task.id)} ", place, f" {title}", detail and f": {detail}"]


def awaited(task: Task) -> str:
    pause = Work.of(task).pause
    if task.state != State.PAUSED or pause is None:
        return "to review"
    return f"to approve ({pause.kind})" if pause.approvable else pause.text.replace("`", "")


def heading(redact: Redactor, headline: str, task: Task, work: Work, web: str) -> list[str | Span]:
    title = line(redact, work.asked.title)
    return [bold(headline), f" · task {short(task.id)} · ", where(task, web), f"\n{title}"]


def approval(redact: Redactor, task: Task, work: Work, web: str, whole: str | None) -> Note:
    """It shows what the comment on GitHub shows. There are no buttons unless all of that is shown or linked."""
    notice, pause = status.notice(task, work.redacted(redact)), work.pause
    assert notice and pause
    spans = from_markdown(notice.text.removeprefix(f"@{task.authorised_by} "))
    shown, rest = fill(spans, MOST_BESIDE_LINK if whole else MOST_ALONE)
    parts = [*heading(redact, "Needs approval", task, work, web), "\n\n", *shown]
    if rest:
        parts += ["\n…\n", bold("This is only the beginning.")]
    if whole:
        parts += ["\n", link("Read all of it before you approve" if rest else "See it on GitHub", whole)]
    elif rest:
        return note(*parts, f" Read it with `autodev tasks show {task.id}` or on the dashboard, and answer there.")
    return note(*parts, decision=f"{task.id} {pause.version}")
