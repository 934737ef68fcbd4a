"""When a waiting task looks at its pull request again, in case an event never comes. Less often as it ages."""

from autodev.app.core.task import State
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.decisions import DAY, IDLE_AFTER, REMIND_AFTER, WATCH_SECONDS
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.task.verdict import CiState, CiVerdict

HOUR = 3600
# The ages at which a task makes a full look if glances fail. After these, it does so daily.
LOOK_AGES = (HOUR, 3 * HOUR, 9 * HOUR)
# Up to each age, the time between two glances. After these, it is a day.
GLANCE_PERIODS = ((2 * DAY, HOUR), (IDLE_AFTER, 6 * HOUR))


def rests(state: State, data: TaskData) -> bool:
    """Whether the task waits for people, and a glance would show anything that it must act on."""
    paused = state == State.PAUSED and data.pause is not None and data.pause.kind in ("failure", "weakened")
    return bool(data.ci.seen and data.ci.verdict) and (paused or state == State.WAITING_HUMAN_REVIEW)


def polls_ci(state: State, data: TaskData, settings: BotSettings, now: float) -> bool:
    """Whether CI that is pending would be read every minute or so."""
    return state != State.PAUSED and now - data.ci.since < settings.ci_timeout_seconds


def seconds_to_next_look(
    state: State, data: TaskData, ci: CiVerdict, settings: BotSettings, now: float, *, held: bool = False
) -> float:
    age = now - data.work.active_at
    if ci.status == CiState.PENDING and polls_ci(state, data, settings, now):
        return settings.ci_poll_seconds
    if state == State.WAITING_HUMAN_REVIEW and rests(state, data):
        return REMIND_AFTER - age % REMIND_AFTER
    # No glance shows that a hold has ended, or that the configuration now ignores a stuck check.
    if (held or (ci.status == CiState.PENDING and state != State.WAITING_HUMAN_REVIEW)) and age < IDLE_AFTER:
        return WATCH_SECONDS
    return _next_look_age(age) - age


def _next_look_age(age: float) -> float:
    return next((later for later in LOOK_AGES if later > age), (age // DAY + 1) * DAY)


def passes(since: float, until: float, period: float) -> bool:
    """Whether a multiple of the period lies in this stretch of time."""
    return since // period != until // period


def is_glance_due(data: TaskData, since: float, until: float) -> bool:
    """Whether a glance at a resting task has fallen due in this stretch of time."""
    was, age = since - data.work.active_at, until - data.work.active_at
    return passes(was, age, next((period for up_to, period in GLANCE_PERIODS if was < up_to), DAY))


def is_look_due(data: TaskData, since: float, until: float) -> bool:
    """The same for a full look, which is made if the glance fails."""
    return _next_look_age(since - data.work.active_at) <= until - data.work.active_at
