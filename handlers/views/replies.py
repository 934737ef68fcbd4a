"""Answers to commands and labels."""

from collections.abc import Sequence

from autodev.app.core.errors import ConfigError
from autodev.app.core.task import Task
from autodev.app.github import text
from autodev.handlers.task.governance import InboxMessage, Pause
from autodev.handlers.views.status import HEADLINES

NO_TASK = "AutoDev has no task here. `/autodev run` starts one on an issue."
NOTHING_TO_CANCEL = "AutoDev is not working on this, so there is nothing to cancel."
REJECT_NEEDS_REASON = "Say what is wrong, as in `/autodev reject Keep the old name`. `/autodev cancel` stops the task."
BUDGET_USAGE = "Give the task's whole budget in dollars, as in `/autodev budget 10` or `/autodev budget 7.50`."
ALREADY_MERGED = "AutoDev's pull request for this was merged. `/autodev run` starts a new task."
ISSUE_IS_CLOSED = "This is closed. Reopen it first."
ONLY_ON_ISSUES = "That command works on an issue. On a pull request, use `/autodev review` or `/autodev fix`."
ONLY_ON_PULLS = "There is no open pull request here to work on. `/autodev run` starts one from an issue."
NEEDS_ISSUE = "That command works on an issue or a pull request."
NEEDS_REPOSITORY = "That command needs a repository on GitHub."
NEEDS_WRITE = "AutoDev starts only for people with write access. A maintainer can comment `/autodev run`."
ONLY_WRITERS = "AutoDev works only for people with write access to this repository. Ask a maintainer."
NOT_ON_COMMITS = "I work on issues and pull requests, not on commits. Ask me again on one of those."
OFFER_FIX = "You approved this, so I have left it as it is. `/autodev fix` has me take up your notes."
TOO_LATE = "A request came just as I was finishing, and I have not taken it up. Please ask again."
WAITS_NO_LONGER = "Too late: the task no longer waits for that."
ALREADY_QUEUED = "You have sent that already, and it is queued."
ASKED_SINCE = "I have asked a question since you wrote that, so it is not the answer. Read the question, and reply."
TEAMS_UNREADABLE = (
    "`allowed_teams` is set, but the App cannot read teams. Grant it the organisation's `members` permission."
)


def deed(message: InboxMessage, pause: Pause | None) -> str:
    """Who told a task what, in a few words."""
    if ruling := message.ruling:
        return f"{'Approved' if ruling.approved else 'Rejected'} by {ruling.by}: {ruling.about}"
    by = message.by or next((piece.author for piece in message.feedback), "a writer")
    if message.kind == "budget":
        return f"Budget set to ${message.usd:.2f} by {by}"
    if message.kind == "retry":
        return f"Retried by {by}"
    answers = pause and pause.kind == "question" and message.is_for(pause)
    return f"Answered by {by}" if answers else f"Change asked for by {by}"


def second(first: str) -> str:
    return f"Too late: a reply is queued already, so this one was not sent. {first}."


def not_raised(usd: float) -> str:
    return f"The task stopped at ${usd:.2f}, so it needs a larger budget than that."


def budget_cannot_help(pause: Pause) -> str:
    return f"A larger budget cannot help, since the task is waiting for something else. {text.block(pause.text)}"


def needs_write(person: str, repository: str) -> str:
    return f"That needs write access to {repository}, which {text.code(person)} does not have."


def unsure(change: str) -> str:
    return (
        f"I am not sure what you would like. Is it an answer (`/autodev ask …`) or a change (`/autodev {change} …`)? "
        "`/autodev help` lists all that I can do."
    )


def type_it(usage: str) -> str:
    return f"That sounds like `/autodev {usage}`, which I do not run on a guess. Write the command if you mean it."


def bot_rounds_spent(most: int) -> str:
    return (
        f"A bot has reviewed again, but bots may start only {most} of my revisions (`max_bot_rounds`). "
        "`/autodev fix` has me take up the open threads."
    )


def already_live(task: Task) -> str:
    return f"AutoDev is already on this ({HEADLINES[task.state]}). `/autodev cancel` stops it."


def has_open_pull(number: int) -> str:
    return f"#{number} is still open for this issue. Close it to have a new plan, or go on with `/autodev retry`."


def over_ceiling(ceiling: float | None) -> str:
    amount = f" of \\${ceiling:.2f}" if ceiling else ""
    return f"That is over the ceiling{amount} for one task, which the operator sets in `AUTODEV_MAX_COST_USD_CEILING`."


def still_capped(pause: Pause) -> str:
    return f"The task's budget is set, but the task is waiting for something else. {text.block(pause.text)}"


def not_in_teams(teams: Sequence[str]) -> str:
    return f"Here, only members of {', '.join(map(text.code, teams))} can give AutoDev commands."


def bad_config(error: ConfigError) -> str:
    return (
        f"AutoDev did not start, because its configuration is wrong:\n\n{text.fenced(error.details)}\n\n"
        "`autodev check-config FILE` checks a file. Once it is fixed on the default branch, ask again."
    )


def too_long(most: int) -> str:
    return f"That is over {most:,} characters. Shorten it and ask again."
