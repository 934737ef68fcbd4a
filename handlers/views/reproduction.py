"""What people are told of a bug's failing test, and of the commit that broke it."""

from autodev.agents.roles.reproducer import FailingTest
from autodev.app.github import text
from autodev.handlers.task.change import ReproducedBug
from autodev.handlers.views.markdown import counted, first_line, joined

WITHOUT_TEST = "No test reproduced the bug before the fix was planned."
NO_REGRESSION = {
    "finished": "I found no older commit on which it passes.",
    "timed_out": "The search for a commit that broke it ran out of time.",
}


def question(tried: str) -> str:
    return (
        f"I have no test that reproduces this, so I have not begun a fix. What I tried: {tried}\n\n"
        "Which input, version or setting shows it? Or say that I should go on without a test."
    )


def dismissed(test: FailingTest, why: str) -> str:
    return f"I wrote the test `{test.name}` in `{test.files[0]}`. {first_line(why)}"


def regression(bug: ReproducedBug) -> str:
    """What the search for the commit that broke it came to. GitHub links the ids."""
    if (found := bug.regression) is None:
        return NO_REGRESSION.get(bug.search, "")
    place = f"{found.commit[:12]} ({text.literal(found.subject)})"
    if found.untested:
        place += f", or in the {counted(found.untested, 'commit')} before it that cannot run the test"
    merged = f" The merge {found.merge[:12]} brought it here." if found.merge else ""
    return f"It broke in {place}, and passes on {found.last_good[:12]}.{merged}"


def report(bug: ReproducedBug) -> str:
    test = f"{text.code(bug.test.name)} in {text.code(bug.test.files[0])}"
    return joined(
        f"{test} fails on {bug.commit[:12]}. {regression(bug)}".strip(),
        text.fenced(bug.diff, "diff") if bug.diff else "",
        text.fenced(bug.failure),
    )
