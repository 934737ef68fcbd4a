"""What a task's events add to the counters. Each is counted once, with the dashboard's figures."""

from collections.abc import Iterator, Sequence
from typing import Any

from autodev.app.core.states import State
from autodev.app.ops.telemetry import catalogue
from autodev.app.ops.telemetry.metrics import Counts, Measures, add


def counts_of(events: Sequence[Any], measures: Sequence[Measures]) -> Counts:
    """`events` are all of one task's, in order."""
    total: Counts = {}
    start = entered = events[0]
    handed_over = False
    conversations: dict[object, Any] = {}
    for event in events:
        found: list[Counts] = []
        if event is start or event.run != start.run:
            start = entered = event
            handed_over = False
            found.append(catalogue.STARTS.of(1))
        elif event.state != entered.state:
            found += _moved(entered, event)
            if event.state == State.WAITING_HUMAN_REVIEW and not handed_over:
                handed_over = True
                found.append(catalogue.HAND_OVER.of(event.at - start.at))
            entered = event
        if event.agent and "ending" in event.details:
            name = event.details.get("conversation", event.id)
            found += _agent_ended(event, conversations.get(name, {}))
            conversations[name] = event.details
        if not event.counted:
            add(total, *found, *(counts for each in measures for counts in each.count(event, entered)))
    return total


def _moved(old: Any, new: Any) -> Iterator[Counts]:
    yield catalogue.MOVES.of(1, new.state)
    # What was cut off says nothing of how long a state takes.
    if State(old.state).live and new.state != State.CANCELLED:
        yield catalogue.IN_STATE.of(new.at - old.at, old.state)


def _agent_ended(event: Any, before: Any) -> Iterator[Counts]:
    """An agent that is sent back goes on in its conversation, and reports figures for the whole of it."""
    yield catalogue.AGENT_RUNS.of(1, event.agent, event.details["ending"])
    for metric, figure in ((catalogue.TURNS, "turns"), (catalogue.AGENT_SECONDS, "seconds")):
        yield metric.of(max(event.details.get(figure, 0) - before.get(figure, 0), 0), event.agent)
