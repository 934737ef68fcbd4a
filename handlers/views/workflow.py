"""What the Action writes on GitHub for a labelled issue. No server listens there, so it names no command."""

from autodev.app.github import text
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import evidence, story, verdict
from autodev.handlers.views.markdown import joined, listed
from autodev.handlers.views.pull import MAX_SECTION

OUTSIDER = (
    "This issue's author is not a writer, and a workflow cannot wait for somebody to read the diff. "
    "Open an issue in your own words, or set `approval: never` in .github/autodev.yml."
)
NO_CHANGE = "There is no change to deliver."
NO_FIT = "The patch does not apply to its base."
MAY_NOT_OPEN = (
    "Give the job `pull-requests: write`, and allow GitHub Actions to create pull requests in the repository's "
    "settings. Then re-run the failed job."
)
START_CI = "GitHub does not start workflows by itself for a workflow's pull request. Close and reopen this to run CI."


def section(data: TaskData, number: int, writer: str, run_url: str) -> str:
    assert data.proof
    said = evidence.conclusion(data, data.proof)
    content = joined(
        story.opening(data, data.branch.commits),
        story.risk_list(story.risks(data)),
        verdict.markdown(data.proof.evidence, said, notes=evidence.how_run(data, data.proof, said)),
        story.checks(data.proof),
        listed("Notes", data.notes[:10]),
    )
    footer = f"Closes #{number}. Requested by @{writer}. [Log]({run_url})."
    return joined(text.cut(content, MAX_SECTION), footer, START_CI)


def stopped(problem: str, run_url: str) -> str:
    again = f"[The run]({run_url}) has the log and any patch. To try again, take the label off and put it back."
    return joined("**AutoDev opened no pull request.**", text.block(text.cut(problem, 4000)), again)


def foreign_base(branch: str) -> str:
    return f"The change does not start from a commit of `{branch}`."


def branch_taken(branch: str) -> str:
    return f"The branch `{branch}` holds another change. Delete it, and re-run the failed job."


def other_ci(accepting: str) -> str:
    return (
        "Another CI service would run this change before anybody has read it, so it was not pushed. The patch is in "
        f"the run's artifact. If that service gives branches no secret, put `{accepting}` in .github/autodev.yml."
    )
