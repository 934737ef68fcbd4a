"""The status comment, the state label, the commit status, and the comments that must notify."""

from autodev.agents.planner import Plan
from autodev.agents.reviewer import Verdict as ReviewVerdict
from autodev.app.commands import OPERATOR
from autodev.app.github import text
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Task
from autodev.handlers.governance.budget import Purse
from autodev.handlers.verdict import Ci, Result
from autodev.handlers.views import asking, evidence, governance, reasons, split
from autodev.handlers.work import REPAIR, RESOLVE, REVERT, Notice, Pause, Purpose, Work

WORKING, TO_REVIEW, NEEDS_YOU, FAILED = "autodev:working", "autodev:review", "autodev:needs-you", "autodev:failed"
LABELS = {WORKING, TO_REVIEW, NEEDS_YOU, FAILED}

HEADLINES = {
    State.NEW: "planning",
    State.PLANNING_DONE: "coding",
    State.WAITING_TESTS: "waiting for CI",
    State.TESTS_FAILED: "fixing CI",
    State.READY_FOR_REVIEW: "reviewing",
    State.CHANGES_REQUESTED: "revising",
    State.WAITING_HUMAN_REVIEW: "waiting for your review",
    State.RUNNING: "working",
    State.PAUSED: "waiting for you",
    State.COMPLETED: "done",
    State.FAILED: "failed",
    State.CANCELLED: "cancelled",
}


def label(task: Task) -> str | None:
    special = {State.WAITING_HUMAN_REVIEW: TO_REVIEW, State.PAUSED: NEEDS_YOU, State.FAILED: FAILED}
    return special.get(task.state, WORKING if task.state.live else None)


def comment(task: Task, work: Work, purse: Purse) -> str:
    """Where is it, what do you need from me, what did it cost."""
    spent = task.state == State.PAUSED and work.pause and work.pause.kind == "account"
    doing = "waiting for the operator" if spent else HEADLINES[task.state]
    headline = f"**AutoDev · {doing}**" + (f" · #{work.pull.number}" if work.pull else "")
    minutes = round((task.changed_at - task.started_at) / 60)
    cost = [f"${purse.spent:.2f} of ${purse.budget:.2f}"] if work.private else []
    parts = [
        headline,
        " &nbsp; ".join(_milestones(work)),
        _what_now(task, work),
        *map(text.line, work.notes),
        " · ".join([*cost, _duration(minutes), "`/autodev help`"]),
    ]
    if work.plan:
        parts.append(_folded("Plan", _plan(work.plan, work)))
    if decided := governance.rows(work):
        parts.append(_folded("Risk and approval", governance.table(decided)))
    if work.dry_run_diff and work.proof:
        parts.append(evidence.markdown(work, work.proof))
        parts.append(_folded("The change", text.fenced(text.cut(work.dry_run_diff, 40_000), "diff")))
    return "\n\n".join(part for part in parts if part)


def _duration(minutes: int) -> str:
    return (
        f"{max(minutes, 1)} min"
        if minutes < 120
        else f"{minutes // 60} h"
        if minutes < 2880
        else f"{minutes // 1440} d"
    )


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{content}\n\n</details>"


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def _milestones(work: Work) -> list[str]:
    marks = []
    if work.plan:
        marks.append(f"✔ Planned ({work.plan.complexity}, {_count(len(work.plan.files), 'file', 'files')})")
    if work.proof and (work.steps_done == work.steps or work.dry_run_diff):
        marks += ["✔ Coded", *(["✔ Proven"] if work.proof.evidence.proven else [])]
    if work.commits and work.ci and work.ci.status != Ci.PENDING:
        fixes = sum(commit.purpose == Purpose.FIX for commit in work.commits[1:])
        untested = "△ CI red, as on the base" if work.ci.named(Result.AS_ON_BASE) else "○ CI did not run"
        after = f" after {_count(fixes, 'fix', 'fixes')}" if fixes else ""
        marks.append({Ci.PASSED: f"✔ CI green{after}", Ci.FAILED: f"✖ CI red{after}"}.get(work.ci.status, untested))
    if work.reviews and not work.unreviewed:
        approved = work.reviews[-1].review.verdict == ReviewVerdict.APPROVE
        marks.append("✔ Reviewed" if approved else "△ Reviewed, with open points")
    return marks


def reason(task: Task, work: Work) -> str:
    return text.block(plain_reason(task, work))


def plain_reason(task: Task, work: Work) -> str:
    if work.pause and task.state == State.PAUSED:
        return work.pause.text
    unexplained = task.state == State.FAILED and task.reason != work.explained
    return reasons.INTERNAL if unexplained and not work.private else task.reason


def _what_now(task: Task, work: Work) -> str:
    if task.state in (State.FAILED, State.CANCELLED):
        return f"{reason(task, work)}\n\n{_how_to_retry(task, work)}"
    if work.refusal and task.state.live and task.state != State.PAUSED:
        return text.block(reasons.waiting_out(work.refusal.text))
    if task.state != State.WAITING_HUMAN_REVIEW or work.pull is None:
        return reason(task, work)
    lines = [f"Review #{work.pull.number}, then merge it or request changes."]
    if work.ci and (policy := work.ci.named(Result.POLICY)):
        lines.append(f"These checks are for a person to settle: {', '.join(map(text.code, policy))}.")
    if work.ci and (as_on_base := work.ci.named(Result.AS_ON_BASE)):
        lines.append(f"Already failing on the base: {', '.join(map(text.code, as_on_base))}.")
    if work.ci and (not_run := work.ci.named(Result.MISSING, Result.SKIPPED)):
        lines.append(f"Not run, or not counted: {', '.join(map(text.code, not_run[:20]))}.")
    return " ".join(lines)


def _how_to_retry(task: Task, work: Work) -> str:
    if task.kind not in (RESOLVE, REPAIR, REVERT) and not work.job:
        return f"`/autodev {task.kind}` tries again."
    if work.pull and work.pull.open:
        kept = " The finished change is kept." if work.undelivered else ""
        return f"#{work.pull.number} stays open: `/autodev retry` goes on with it.{kept}"
    if work.undelivered:
        where = f", on the branch {text.code(work.branch)}" if work.commits and not work.branch_deleted else ""
        anew = " `/autodev run` starts again." if task.kind == RESOLVE and not work.job else ""
        return f"The finished work is kept{where}: `/autodev retry` delivers it.{anew}"
    return "`/autodev retry` starts again."


def _plan(plan: Plan, work: Work) -> str:
    def listed(title: str, items: list[str]) -> str:
        return f"**{title}**\n" + "\n".join(f"- {item}" for item in items) if items else ""

    sections = [
        text.block(plan.summary),
        listed(
            "Steps", [text.line(f"{step.title}: {step.detail}" if step.detail else step.title) for step in plan.steps]
        ),
        listed("Done when", [text.line(line) for line in plan.done]),
        listed("Files", [text.code(path) for path in plan.files[:50]]),
        listed("Risks", [text.line(risk) for risk in plan.risks]),
        governance.estimate(work),
    ]
    return "\n\n".join(section for section in sections if section)


def pause_key(task: Task, pause: Pause) -> str:
    return f"paused:{task.run}:{pause.number}"


def notice(task: Task, work: Work) -> Notice | None:
    """Edits notify nobody, so a failure or a question is a new comment."""
    if task.state == State.FAILED:
        body = f"{_mention(task)}**AutoDev stopped.** {reason(task, work)}\n\n{_how_to_retry(task, work)}"
        return Notice(key=f"failed:{task.run}", text=body)
    if task.state == State.PAUSED and work.pause:
        parts = [_mention(task) + reason(task, work), *_to_approve(work, work.pause)]
        return Notice(key=pause_key(task, work.pause), text="\n\n".join(parts))
    return None


def reminder(task: Task, work: Work) -> Notice | None:
    if task.state == State.PAUSED and work.pause and work.pause.reminded:
        return Notice(key=f"reminder:{pause_key(task, work.pause)}", text=_mention(task) + reasons.STILL_PAUSED)
    return None


def _mention(task: Task) -> str:
    return "" if task.authorised_by == OPERATOR else f"@{task.authorised_by} "


def _to_approve(work: Work, pause: Pause) -> list[str]:
    """An approval is of what this comment shows, and the comment is never edited."""
    shown = [f"Version `{pause.version}`"] if pause.approvable else []
    if pause.kind == "plan" and work.plan:
        shown.append(_plan(work.plan, work))
    elif pause.kind == "split":
        shown.append(split.proposal(work.governance.parts))
    elif pause.kind == "diff" and work.cursor and work.cursor.proof:
        shown += [text.block(evidence.in_words(work, work.cursor.proof)[:3000]), asking.diff(pause)]
    elif pause.shown:
        shown.append(asking.diff(pause))
    return shown


def commit_status(task: Task, work: Work) -> tuple[str, str] | None:
    if task.state == State.COMPLETED or (work.pull and not work.pull.open):
        return None
    red = work.ci is None or work.ci.status == Ci.FAILED
    if (
        task.state in (State.WAITING_HUMAN_REVIEW, State.CANCELLED)
        and work.handed_over
        and not (red or work.unreviewed)
    ):
        return "success", "Ready for a person's review"
    return {
        State.WAITING_HUMAN_REVIEW: ("failure" if red else "pending", "Work is waiting, and AutoDev may not push"),
        State.PAUSED: ("pending", "Waiting for a person; see the issue"),
        State.FAILED: ("failure", "AutoDev stopped; see the issue"),
        State.CANCELLED: ("error", "Cancelled before it was finished"),
    }.get(task.state, ("pending", "AutoDev is working"))


def reviewer_refused(name: str) -> str:
    return f"GitHub would not let me ask {text.code(name)} for a review. Check `reviewers` in `.github/autodev.yml`."
