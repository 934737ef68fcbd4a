"""A task's page offers only what can help."""

from types import SimpleNamespace

import pytest

from autodev.app.core.task import State
from autodev.handlers.features.dashboard.task_page import actions
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.governance import Pause


@pytest.mark.parametrize(
    ("kind", "details", "offered"),
    [
        ("question", {}, ["answer"]),
        ("diff", {"approvable": ["x"]}, ["approve", "reject"]),
        ("budget", {"cap": Cap("task", "", 5)}, ["budget"]),
        ("budget", {"cap": Cap("task", "", 10)}, []),
        ("budget", {"cap": Cap("repository", "", 5, renews_at=1)}, []),
        ("ci", {}, ["retry"]),
        ("account", {}, []),
    ],
)
def test_a_pause_offers_what_ends_it_and_binds_that_to_its_version(kind, details, offered):
    pause = Pause(kind=kind, number=1, text="", resume=State.NEW, version="v1", **details)
    *ways_on, cancel = actions(SimpleNamespace(state=State.PAUSED), pause, "Which?", ceiling=10, retriable=True)
    assert [(each.operation, each.fixed) for each in ways_on] == [(name, (("version", "v1"),)) for name in offered]
    assert (cancel.operation, cancel.confirm) == ("cancel", "End the task")
