"""The pull request's title and body. After it is opened, only the marked section is ever written."""

import re

from autodev.app.core.task import Task
from autodev.app.framework.invocation import OPERATOR
from autodev.app.github import text
from autodev.handlers.task.change import Commit, Purpose
from autodev.handlers.task.data import RESOLVE, REVERT, TaskData
from autodev.handlers.views import evidence
from autodev.handlers.views.markdown import first_line, joined, listed, titled

START, END = "<!-- autodev:start -->", "<!-- autodev:end -->"
MAX_SECTION = 30_000

_HEADING = re.compile(r"^ {0,3}(?:#{1,6} +(.+?)[ #]*|\*\*([^*]+)\*\*:?\s*)$")
_TICKED = re.compile(r"^(\s*(?:[-*+]|\d+[.)]) +\[)[xX](?=\])", re.MULTILINE)


def title(data: TaskData) -> str:
    return text.plain(data.request.title if len(_planned(data)) > 1 else first_line(data.branch.commits[0].message))


def _planned(data: TaskData) -> list[Commit]:
    """The commits that carry out the plan."""
    return [commit for commit in data.branch.commits if commit.purpose == Purpose.CODE] or data.branch.commits[:1]


def section(task: Task, data: TaskData) -> str:
    assert data.plan and data.proof
    planned = _planned(data)
    later = data.branch.commits[len(planned) :]
    relation = {RESOLVE: "Closes", REVERT: "Reverts"}.get(task.kind, "For")
    requester = OPERATOR if task.authorised_by == OPERATOR else f"@{task.authorised_by}"
    content = joined(
        text.block(text.cut(joined(*(commit.notes for commit in planned)) or data.plan.summary, 6000)),
        (f"{relation} #{task.subject.number}. " if task.subject.number else "") + f"Requested by {requester}.",
        listed("Definition of done", data.plan.done),
        titled("Beyond the plan", (f"{text.code(new.path)}: {text.line(new.reason)}" for new in data.work.amendments)),
        titled("Since then", (f"{commit.id[:7]} {text.line(first_line(commit.message))}" for commit in later)),
        evidence.markdown(data, data.proof),
    )
    return f"{START}\n{text.cut(content, MAX_SECTION)}\n\n{END}"


def body(task: Task, data: TaskData, template: str) -> str:
    answers = {_plainly(answer.heading): answer.text for answer in data.work.template_answers}
    return joined(section(task, data), _fill(template, answers))


def _plainly(heading: str) -> str:
    return " ".join(re.findall(r"\w+", heading.casefold()))


def _fill(template: str, answers: dict[str, str]) -> str:
    """Put each answer under its heading in the template. No box is ticked, since only a person can vouch for one."""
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
    """Replace AutoDev's section of a body. If a person has removed the markers, the body is left alone."""
    before, started, rest = body.partition(START)
    old, ended, after = rest.partition(END)
    if not (started and ended) or (START + old + END).replace("\r\n", "\n") == new:
        return body
    updated = before + new + after
    return updated if len(updated) <= 65_536 else body
