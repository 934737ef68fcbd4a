"""The pull request's title and body. After it is opened, only the marked section is ever written."""

import re

from autodev.app.core.task import Task
from autodev.app.framework.invocation import OPERATOR
from autodev.app.github import text
from autodev.handlers.task.data import RESOLVE, REVERT, Commit, Purpose, TaskData
from autodev.handlers.views import evidence

START, END = "<!-- autodev:start -->", "<!-- autodev:end -->"
MAX_SECTION = 30_000

_HEADING = re.compile(r"^ {0,3}(?:#{1,6} +(.+?)[ #]*|\*\*([^*]+)\*\*:?\s*)$")
_TICKED = re.compile(r"^(\s*(?:[-*+]|\d+[.)]) +\[)[xX](?=\])", re.MULTILINE)


def title(data: TaskData) -> str:
    return text.plain(
        data.request.title if len(_planned(data)) > 1 else data.branch.commits[0].message.partition("\n")[0]
    )


def _planned(data: TaskData) -> list[Commit]:
    """The commits that carry out the plan."""
    return [commit for commit in data.branch.commits if commit.purpose == Purpose.CODE] or data.branch.commits[:1]


def section(task: Task, data: TaskData) -> str:
    assert data.plan and data.proof
    planned = _planned(data)
    later = data.branch.commits[len(planned) :]
    relation = {RESOLVE: "Closes", REVERT: "Reverts"}.get(task.kind, "For")
    requester = OPERATOR if task.authorised_by == OPERATOR else f"@{task.authorised_by}"
    parts = [
        text.block(
            text.cut("\n\n".join(filter(None, (commit.notes for commit in planned))) or data.plan.summary, 6000)
        ),
        (f"{relation} #{task.subject.number}. " if task.subject.number else "") + f"Requested by {requester}.",
        _listed("Definition of done", [text.line(item) for item in data.plan.done]),
        _listed(
            "Beyond the plan", [f"{text.code(extra.path)}: {text.line(extra.reason)}" for extra in data.work.amendments]
        ),
        _listed(
            "Since then", [f"{commit.id[:7]} {text.line(commit.message.partition(chr(10))[0])}" for commit in later]
        ),
        evidence.markdown(data, data.proof),
    ]
    content = text.cut("\n\n".join(part for part in parts if part), MAX_SECTION)
    return f"{START}\n{content}\n\n{END}"


def _listed(heading: str, items: list[str]) -> str:
    return f"**{heading}**\n" + "\n".join(f"- {item}" for item in items) if items else ""


def body(task: Task, data: TaskData, template: str) -> str:
    answers = {_plainly(answer.heading): answer.text for answer in data.work.template_answers}
    return "\n\n".join(filter(None, [section(task, data), _fill(template, answers)]))


def _plainly(heading: str) -> str:
    return " ".join(re.findall(r"\w+", heading.casefold()))


def _fill(template: str, answers: dict[str, str]) -> str:
    """Each answer goes under its heading. A box is a person's word, so none is ticked."""
    lines, hidden = [], False
    for line in _TICKED.sub(r"\1 ", text.disarm(template)).split("\n"):
        lines.append(line)
        heading = None if hidden else _HEADING.match(line)
        if heading and (answer := answers.pop(_plainly(heading[1] or heading[2]), "")):
            lines.append(f"\n{text.block(answer)}\n")
        if "<!--" in line or "-->" in line:
            hidden = line.rfind("<!--") > line.rfind("-->")
    return "\n".join(lines)


def with_section(body: str, new: str) -> str:
    """If a person has removed the markers, the body is theirs."""
    before, started, rest = body.partition(START)
    old, ended, after = rest.partition(END)
    if not (started and ended) or (START + old + END).replace("\r\n", "\n") == new:
        return body
    updated = before + new + after
    return updated if len(updated) <= 65_536 else body
