"""Why the bot did nothing about a delivery. Operators and writers read these; nobody is sent them."""

FROM_BOT = "It came from a bot, and only people can direct AutoDev."
OWN_DOING = "It is about AutoDev's own doing."
STATUS_LABEL = "That label only shows a task's state."
NOT_ON_OPENING = "Opening an issue starts no task in this repository: the label does."
OUTDATED = "It was out of date: the label is off again, or the issue or pull request is closed."
ENDS_NO_TASK = "It ends no task."
NO_TASK_OF_PULL = "The pull request is not one of AutoDev's."
NO_TASK_OF_COMMIT = "No task is waiting for this commit's CI."
NO_TASK_IN_REPOSITORY = "No task was under way there."
NOT_ADDRESSED = "It is not addressed to AutoDev."


def no_write_access(login: str | None) -> str:
    return f"`{login}` has no write access to the repository." if login else FROM_BOT


def other_label(label: str) -> str:
    return f"`{label}` is not the label that starts a task."


def cap_reached(work: str) -> str:
    return f"Today's cap on {work} is reached."
