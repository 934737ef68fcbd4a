"""The bot's own metrics, counted from its tasks' events."""

from collections.abc import Iterator
from typing import Any

from autodev.agents.roles.registry import ROLES
from autodev.app import Router
from autodev.app.core.metrics import WAITS, Counts, Measures, Metric

APPROVALS = Metric(
    "autodev_approval_seconds",
    "histogram",
    "From a request for approval to a person's answer.",
    {"answer": ("approved", "rejected")},
    WAITS,
)
TEST_RUNS = Metric(
    "autodev_test_runs_total",
    "counter",
    "Changes tested in the sandbox. Tests that already fail on the base do not count against one.",
    {"outcome": ("passed", "failed", "unfinished")},
)


def count(event: Any, entered: Any) -> Iterator[Counts]:
    details = event.details
    if ruling := details.get("ruling"):
        yield APPROVALS.of(ruling["at"] - entered.at, "approved" if ruling["approved"] else "rejected")
    if outcome := details.get("tests"):
        yield TEST_RUNS.of(1, outcome)


router = Router()
router.supply(Measures(tuple(ROLES), (APPROVALS, TEST_RUNS), count))
