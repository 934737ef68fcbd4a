"""The comments that AutoDev writes on tickets, in Markdown."""

from autodev.app.core.task import Json, Reason, Task
from autodev.app.github import text
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import outside, status
from autodev.handlers.views.spans import is_link

CLOSED = Reason("ticket_closed", "The ticket was closed.")
GONE = Reason("ticket_gone", "The ticket was deleted, or AutoDev can no longer see it.")
IS_CLOSED = "This ticket is closed. Reopen it, and add the label again."
NO_QUESTION = "I have asked nothing here. `/autodev fix TEXT` asks for a change."
SAY_THE_ANSWER = "Give the answer after the command, as in `/autodev answer Keep the old name`."
LABEL_MISSED = (
    "I learnt of the label late, and somebody else has changed the ticket since it was added. "
    "Read it again, then take the label off and add it again."
)
COMMAND_MISSED = "I learnt of a command here late, and it has been edited since, so I did not act on it. Send it again."
BAD_CONFIG = "The repository's configuration is wrong. `autodev check-config` says how."

COMMANDS = {
    "status": "`/autodev status` says where the task stands.",
    "answer": "`/autodev answer TEXT` answers my question.",
    "approve": "`/autodev approve VERSION` accepts the plan or diff that I have shown or linked.",
    "reject": "`/autodev reject VERSION REASON` turns it down.",
    "fix": "`/autodev fix TEXT` asks for a change.",
    "budget": "`/autodev budget DOLLARS` sets what the task may cost.",
    "retry": "`/autodev retry` tries again.",
    "cancel": "`/autodev cancel` stops the task.",
}
HELP = "On a ticket, a comment can begin with one of these:\n\n" + "\n".join(f"- {line}" for line in COMMANDS.values())


def link(words: str, url: str | None) -> str:
    return f"[{text.line(words)}]({url})" if url and is_link(url) else text.line(words)


def no_task(label: str) -> str:
    return f"I have no task for this ticket. The label {text.code(label)} starts one."


def unmapped_user(tracker: str, user_id: str | None) -> str:
    if user_id is None:
        return "I act only for a person, and was not told who did that."
    return (
        "I act only for people whose GitHub login I know. To give me yours, my operator adds "
        f"{text.code(f'{user_id}=LOGIN')} to `AUTODEV_{tracker.upper()}_USERS`."
    )


def unmapped_place(tracker: str, place: str) -> str:
    return (
        "I do not know this ticket's repository. To tell me, my operator adds "
        f"{text.code(f'{place}=OWNER/NAME')} to `AUTODEV_{tracker.upper()}_REPOS`."
    )


def not_installed(repository: str) -> str:
    return f"The GitHub App is not installed on {text.code(repository)}, or `AUTODEV_ALLOWED_REPOS` leaves it out."


def started(repository: str, login: str) -> str:
    return (
        f"I have started on this in {text.code(repository)}, for {text.code(login)}. "
        "I read the title and the description, but no comment or attachment. "
        "Removing the label stops me, and `/autodev help` lists the commands."
    )


def ticket_link(key: str, url: str) -> str:
    return f"This is for the ticket {link(key, url)}."


def details(task: Task, url: str | None) -> str:
    return link("Read the details", url) + "." if url else outside.without_link(task)


def short_status(task: Task, data: TaskData, url: str | None) -> str:
    """The reply to `status` where the ticket's readers may not see the plan or the costs."""
    return (
        f"The task is {status.HEADLINES[task.state]}. {text.block(outside.outline(task, data))}\n\n{details(task, url)}"
    )


def news(kind: str, payload: Json, reason: str) -> str:
    """The comment for any announcement but a pause."""
    pull = link("pull request", payload["pull_url"])
    see = f"\n\nSee the {pull}." if payload["pull_url"] else ""
    return {
        "opened": f"I have opened a {pull}. It is not ready until CI and my review are done.",
        "ready": f"The {pull} is ready for a person's review.",
        "completed": f"Done. {reason}{see}",
        "failed": f"I have stopped. {reason}{see}\n\n`/autodev retry` tries again.",
        "cancelled": f"The task is cancelled. {reason}{see}",
    }[kind]


def pause(task: Task, data: TaskData, url: str | None, *, quoting: bool) -> str:
    """The comment for a pause. It gives the version to approve only with what that names, or with a link to it."""
    assert data.pause
    if not quoting:
        said = f"{text.block(outside.outline(task, data))} {details(task, url)}"
    elif data.work.question:
        said = f"I need one answer before I can plan this:\n\n{text.block(data.work.question)}"
    else:
        said = outside.in_full(task, data)
    if data.work.question:
        return f"{said}\n\nBegin your reply with `/autodev answer`."
    if not data.pause.approvable:
        return said
    if not (quoting or url):
        return f"{said} Approve or reject it there."
    version = data.pause.version
    return f"{said}\n\nHere, name the version: `/autodev approve {version}` or `/autodev reject {version} REASON`."
