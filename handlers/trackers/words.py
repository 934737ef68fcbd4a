"""What is said on a ticket, in the Markdown that `markup` reads."""

from autodev.app.github import text
from autodev.app.tasks.task import Json, Task
from autodev.handlers.trackers.markup import is_link
from autodev.handlers.views import status
from autodev.handlers.work import Work

CLOSED = "The ticket was closed."
GONE = "The ticket was deleted, or AutoDev can no longer see it."
IS_CLOSED = "This ticket is closed. Reopen it, and add the label again."
NO_QUESTION = "I have asked nothing here. `/autodev fix TEXT` asks for a change."
SAY_THE_ANSWER = "Give the answer after the command, as in `/autodev answer Keep the old name`."

COMMANDS = {
    "status": "`/autodev status` says where the task stands.",
    "answer": "`/autodev answer TEXT` answers my question.",
    "approve": "`/autodev approve VERSION` accepts the plan or diff that I have shown.",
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


def not_served(repository: str) -> str:
    return f"The GitHub App is not installed on {text.code(repository)}, or `AUTODEV_ALLOWED_REPOS` leaves it out."


def needs_write(login: str, repository: str) -> str:
    return f"That needs write access to {text.code(repository)}, which the GitHub user {text.code(login)} lacks."


def started(repository: str, login: str) -> str:
    return (
        f"I have started on this in {text.code(repository)}, for {text.code(login)}. "
        "Removing the label stops me, and `/autodev help` lists the commands."
    )


def on_pull(key: str, url: str) -> str:
    return f"This is for the ticket {link(key, url)}."


def news(kind: str, told: Json) -> str:
    """Of anything but a pause. `told` is the announcement's payload."""
    pull, reason = link("pull request", told["pull_url"]), text.block(told["reason"])
    see = f"\n\nSee the {pull}." if told["pull_url"] else ""
    return {
        "opened": f"I have opened a {pull}. It is not ready until CI and my review are done.",
        "ready": f"The {pull} is ready for a person's review.",
        "completed": f"Done. {reason}{see}",
        "failed": f"I have stopped. {reason}{see}\n\n`/autodev retry` tries again.",
        "cancelled": f"The task is cancelled. {reason}{see}",
    }[kind]


def pause(task: Task, work: Work) -> str:
    notice = status.notice(task, work)
    assert notice
    assert work.pause
    if work.question:
        return (
            f"I need one answer before I can plan this:\n\n{text.block(work.question)}\n\n"
            "Begin your reply with `/autodev answer`."
        )
    version = work.pause.version
    how = f"Here, name the version: `/autodev approve {version}` or `/autodev reject {version} REASON`."
    return notice.text.removeprefix(f"@{task.authorised_by} ") + (f"\n\n{how}" if work.pause.approvable else "")
