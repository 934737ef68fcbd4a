"""When a full look has seen all that a glance saw."""

from autodev.app.github.graphql import CheckState, Glance
from autodev.app.github.models import CheckRun, CiFacts
from autodev.handlers.task.glancing import TaskGlance

OURS, THEIRS = 1, 2


def test_our_own_red_check_does_not_account_for_a_failed_suite_of_another_app():
    failed = CheckState("suite", "", "completed", "failure", THEIRS)
    glance = TaskGlance("resolve", Glance(open=True, suites=[failed]), None, OURS)

    def red(app):
        run = CheckRun(id=app, name="tests", status="completed", conclusion="failure", app_id=app, suite_id=app)
        return CiFacts(check_runs=[run])

    assert not glance.is_covered_by(red(OURS))
    assert glance.is_covered_by(red(THEIRS))
