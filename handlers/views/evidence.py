"""What was run and what it showed. What was not run is reported as not run."""

from autodev.app.github import text
from autodev.handlers.verdict import Ci, Result
from autodev.handlers.work import Work


def in_sandbox(work: Work) -> str:
    last = work.commits[-1]
    tests = last.tests
    if tests.not_run:
        return f"Tests were not run before the push: {tests.not_run}. Only the repository's CI tests this change."
    outcome = "passes" if tests.passed else "**fails**" if tests.broken else "fails, as it does on the base"
    row = f"| {text.code(tests.command or '')} in the sandbox | {outcome} |"
    return f"| evidence | head {last.id[:7]} |\n| --- | --- |\n{row}"


def in_words(work: Work) -> str:
    tests = work.commits[-1].tests
    if tests.not_run:
        return f"Tests were not run: {tests.not_run}."
    return f"`{tests.command}` {'passes' if tests.passed else 'fails' if tests.broken else 'fails, as on the base'}."


def for_reviewer(work: Work) -> str:
    if not work.commits:
        return ""
    lines = [in_words(work)]
    if work.ci:
        passed = ", ".join(work.ci.named(Result.PASSED))
        lines.append(f"CI passed: {passed}." if work.ci.status == Ci.PASSED else "CI has not tested this commit.")
    return "\n".join(lines)
