"""The pull request's title and body. After it is opened, only the marked section is ever written."""

import re
from collections.abc import Sequence

from autodev.agents.roles.coder import TemplateAnswer
from autodev.app.core.task import Task
from autodev.app.framework.invocation import OPERATOR
from autodev.app.github import text
from autodev.handlers.task.change import Commit, Purpose
from autodev.handlers.task.data import BY_CONFIGURATION, RESOLVE, REVERT, TaskData
from autodev.handlers.views import evidence, story
from autodev.handlers.views.markdown import first_line, joined, titled

START, END = "<!-- autodev:start -->", "<!-- autodev:end -->"
MAX_SECTION = 30_000
HOW_TO_ASK = "To ask for changes, request them in a review, or comment `/autodev fix` and what you want."

_HEADING = re.compile(r"^ {0,3}(?:#{1,6} +(.+?)[ #]*|\*\*([^*]+)\*\*:?\s*)$")
_DESCRIPTION = re.compile(
    r"((pr|pull request|change) )?(description|summary|overview)( of (the |your )?changes?)?|(proposed )?changes"
    r"|describe (the|your) changes?|what( changed| does this (pr|pull request|change) do| this pr does.*)?"
)
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
# No box is ticked, since only a person can vouch for one.
_TICKED = re.compile(r"^(\s*(?:[-*+]|\d+[.)]) +\[)[xX](?=\])", re.MULTILINE)


def title(data: TaskData) -> str:
    return text.plain(data.request.title if len(_planned(data)) > 1 else first_line(data.branch.commits[0].message))


def _planned(data: TaskData) -> list[Commit]:
    """The commits that carry out the plan."""
    return [commit for commit in data.branch.commits if commit.purpose == Purpose.CODE] or data.branch.commits[:1]


def section(task: Task, data: TaskData, task_url: str | None) -> str:
    assert data.proof
    planned = _planned(data)
    later = data.branch.commits[len(planned) :]
    relation = {RESOLVE: "Closes", REVERT: "Reverts"}.get(task.kind, "For")
    content = joined(
        story.opening(data, planned),
        story.risk_list(story.risks(data)),
        titled("Beyond the plan", (f"{text.code(new.path)}: {text.line(new.reason)}" for new in data.work.amendments)),
        titled("Since then", (f"{commit.id[:7]} {text.line(first_line(commit.message))}" for commit in later)),
        evidence.markdown(data, data.proof),
        story.checks(data.proof),
    )
    footer = [
        f"{relation} #{task.subject.number}." if task.subject.number else "",
        _requested(task, data),
        f"[Transcript]({task_url}) (sign-in needed)." if task_url else "",
    ]
    return joined(f"{START}\n{text.cut(content, MAX_SECTION)}", " ".join(filter(None, footer)), HOW_TO_ASK, END)


def _requested(task: Task, data: TaskData) -> str:
    person = task.authorised_by
    requester = person if person in (OPERATOR, BY_CONFIGURATION) else f"@{person}"
    if {commit.approved_by for commit in data.branch.commits} - {""} == {person}:
        return f"Requested by {requester}, {already_approved(data, called='who')}"
    return f"Requested by {requester}. {already_approved(data)}".strip()


def already_approved(data: TaskData, *, called: str = "") -> str:
    """Who has read what before it was pushed, so that they need not read it again. It mentions nobody."""
    commits = data.branch.commits
    read = [commit for commit in commits if commit.approved_by]
    who = called or " and ".join(dict.fromkeys(text.literal(commit.approved_by) for commit in read))
    if not read:
        return ""
    # Between AutoDev's commits there may be a person's.
    if read == commits and commits[-1].id == data.branch.head and data.branch.bot_diff.since == data.branch.base:
        return f"{who} approved this diff before it was pushed."
    return f"{who} approved {', '.join(commit.id[:7] for commit in read)} before the push; the rest is new."


def body(section: str, template: str, answers: Sequence[TemplateAnswer]) -> str:
    """The section and the filled template. The section is the description, so that is not given a second time."""
    by_heading = {_plainly(answer.heading): answer.text for answer in answers}
    lines = _TICKED.sub(r"\1 ", text.disarm(template)).split("\n")
    headings = _headings(lines)
    filled = {number: text.block(by_heading.pop(heading, "")) for number, heading in headings.items()}
    described = [number for number, heading in headings.items() if _DESCRIPTION.fullmatch(heading)]
    filled |= dict.fromkeys(described[:1], "See above.")
    if described and not _COMMENT.sub("", "\n".join(lines[: described[0]])).strip():
        filled[described[0]], section = section, ""
    parts = (f"{line}\n\n{filled[number]}\n" if filled.get(number) else line for number, line in enumerate(lines))
    return joined(section, "\n".join(parts))


def _plainly(heading: str) -> str:
    return " ".join(re.findall(r"\w+", heading.casefold()))


def _headings(lines: Sequence[str]) -> dict[int, str]:
    """The headings that a reader sees, by the number of their line."""
    found, hidden = {}, False
    for number, line in enumerate(lines):
        if not hidden and (heading := _HEADING.match(line)):
            found[number] = _plainly(heading[1] or heading[2])
        if "<!--" in line or "-->" in line:
            hidden = line.rfind("<!--") > line.rfind("-->")
    return found


def with_section(body: str, new: str) -> str:
    """Replace AutoDev's section of a body. If a person has removed the markers, the body is left alone."""
    before, started, rest = body.partition(START)
    old, ended, after = rest.partition(END)
    if not (started and ended) or (START + old + END).replace("\r\n", "\n") == new:
        return body
    updated = before + new + after
    return updated if len(updated) <= 65_536 else body
