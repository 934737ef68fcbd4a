"""The bodies of the issues that these roles open."""

from autodev.agents.roles.issue_writer import Draft
from autodev.app.core.task import Task
from autodev.app.github import text
from autodev.handlers.features.roles.data import Examination, Fault
from autodev.handlers.features.roles.views.examinations import bug_report
from autodev.handlers.features.roles.views.wording import NAMES
from autodev.handlers.views.markdown import joined, listed


def written(draft: Draft, task: Task) -> str:
    place = f" in #{task.subject.number}" if task.subject.number else ""
    return joined(
        text.block(draft.problem),
        listed("Steps to reproduce", draft.steps, bullet="1."),
        draft.expected and f"**Expected**\n{text.block(draft.expected)}",
        draft.observed and f"**Observed**\n{text.block(draft.observed)}",
        listed("Done when", draft.done, bullet="- [ ]"),
        listed("Where to look", draft.pointers),
        listed("Open questions", draft.questions),
        f"Related: {', '.join(f'#{number}' for number in draft.related)}" if draft.related else None,
        f"_Written by AutoDev from a request by {text.line(task.authorised_by)}{place}. Nothing in it was run._",
    )


def filed(examination: Examination, fault: Fault, pull: int) -> str:
    occasion = f"while testing #{pull}. That change is not the cause: its base fails in the same way."
    return joined(
        f"{NAMES[examination.examiner]} found this {occasion if examination.of_change else f'for #{pull}.'}",
        bug_report(examination, fault),
        "_The failure was measured; what is expected is a model's reading. "
        "If that is right, `/autodev run` has AutoDev mend it._",
    )
