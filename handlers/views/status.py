"""The status comment, the state label, the commit status, and the comments that must notify."""

from autodev.agents.roles.planner import Plan
from autodev.agents.roles.reviewer import Verdict as ReviewVerdict
from autodev.app.core.task import State, Task
from autodev.app.framework.invocation import OPERATOR
from autodev.app.github import text
from autodev.handlers.task.budget import Spending
from autodev.handlers.task.change import Purpose
from autodev.handlers.task.data import BY_CONFIGURATION, REPAIR, RESOLVE, REVERT, Notice, TaskData
from autodev.handlers.task.endings import gave_up
from autodev.handlers.task.governance import Pause
from autodev.handlers.task.verdict import CheckResult, CiState
from autodev.handlers.views import asking, evidence, governance, pull, reasons, recipe, reproduction, story
from autodev.handlers.views.markdown import counted, folded, joined, listed, titled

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
SEE_REQUEST = "My request for it, in a comment of its own, says why and how to answer."


def label(task: Task) -> str | None:
    special = {State.WAITING_HUMAN_REVIEW: TO_REVIEW, State.PAUSED: NEEDS_YOU, State.FAILED: FAILED}
    return special.get(task.state, WORKING if task.state.live else None)


def _is_routine(task: Task, data: TaskData) -> bool:
    """Whether the task is on the straight way to its first hand-over, and so has no news but its plan."""
    on_the_way = task.state in (State.NEW, State.PLANNING_DONE, State.WAITING_TESTS, State.READY_FOR_REVIEW)
    as_planned = all(commit.purpose == Purpose.CODE for commit in data.branch.commits)
    return on_the_way and as_planned and not data.review.handed_over


def comment(task: Task, data: TaskData, spending: Spending, *, kept: bool = False) -> str:
    """The status comment: where the task stands, what it needs from people, and what it has cost.

    The one that is `kept` up to date stands beside the notices. It omits routine progress, as each edit is a write.
    """
    routine = kept and _is_routine(task, data)
    pause = data.pause if task.state == State.PAUSED else None
    doing = "waiting for the operator" if pause and pause.kind == "account" else HEADLINES[task.state]
    asked_for = reasons.WAITS.get(pause.kind) if kept and pause and pause.approvable else None
    headline = f"**AutoDev · {doing}**" + (f" · #{data.pull.number}" if data.pull else "")
    spent = "Budget" if routine else f"${spending.spent:.2f} of"
    minutes = round((task.changed_at - task.started_at) / 60)
    cost = [f"{spent} ${spending.budget:.2f}"] if data.terms.private else []
    # The comment is not edited as time passes, so while the work goes on, any duration would be stale.
    took = [] if label(task) == WORKING else [f"after {_duration(minutes)}"]
    parts = [
        "**AutoDev · working**" if routine else headline,
        " &nbsp; ".join(_planning_milestones(data) if routine else _milestones(task, data)),
        f"{asked_for} {SEE_REQUEST}" if asked_for else _what_now(task, data),
        *map(text.line, data.notes),
        " · ".join([*cost, *took, "`/autodev help`"]),
    ]
    if data.plan:
        parts.append(folded("Plan", _plan(data.plan, data)))
    if data.bug:
        parts.append(folded("Reproduction", reproduction.report(data.bug)))
    if not data.work.dry_run_diff:  # Otherwise the evidence says it.
        parts.append(evidence.setup_problem(data))
    if repair := data.setup.repair:
        offered = text.fenced(recipe.as_config(repair), "yaml") if repair.recipe else ""
        parts.append(folded("How the tests are run", joined(text.line(recipe.repair_summary(repair)), offered)))
    if data.work.dry_run_diff and data.proof:
        parts.append(evidence.markdown(data, data.proof))
        parts.append(folded("The change", text.fenced(text.cut(data.work.dry_run_diff, 40_000), "diff")))
    return joined(*parts)


def _duration(minutes: int) -> str:
    if minutes < 120:
        return f"{max(minutes, 1)} min"
    return f"{minutes // 60} h" if minutes < 2880 else f"{minutes // 1440} d"


def _planning_milestones(data: TaskData) -> list[str]:
    marks = ["✔ Reproduced"] if data.bug else []
    if data.plan and not data.foreign:
        marks.append(f"✔ Planned ({data.plan.complexity}, {counted(len(data.plan.files), 'file')})")
    return marks


def _milestones(task: Task, data: TaskData) -> list[str]:
    marks = _planning_milestones(data)
    if task.state == State.CHANGES_REQUESTED or (data.cursor and data.cursor.purpose == Purpose.REVISE):
        return marks  # The rest is about a commit that is being replaced.
    if data.proof and (data.work.steps_done == data.steps or data.work.dry_run_diff):
        tried = data.work.tries
        coded = f"✔ Coded (best of {tried.made} tries)" if tried and tried.made > 1 else "✔ Coded"
        marks += [coded, *(["✔ Proven"] if data.proof.evidence.proven else [])]
        marks += [] if data.proof.evidence.ran else ["△ Tests not run"]
    if data.branch.commits and data.ci.verdict and data.ci.verdict.status != CiState.PENDING:
        fixes = sum(commit.purpose == Purpose.FIX for commit in data.branch.commits[1:])
        untested = "△ CI red, as on the base" if data.ci.verdict.named(CheckResult.AS_ON_BASE) else "○ CI did not run"
        after = f" after {fixes} fix{'es' * (fixes > 1)}" if fixes else ""
        marks.append(
            {CiState.PASSED: f"✔ CI green{after}", CiState.FAILED: f"✖ CI red{after}"}.get(
                data.ci.verdict.status, untested
            )
        )
    if data.review.history and not data.review.due:
        approved = data.review.history[-1].review.verdict == ReviewVerdict.APPROVE
        marks.append("✔ Reviewed" if approved else "△ Reviewed, with open points")
    return marks


def reason(task: Task, data: TaskData) -> str:
    return text.block(plain_reason(task, data))


def plain_reason(task: Task, data: TaskData) -> str:
    """Why the task is in its state. In a public repository, an internal error is not quoted."""
    if data.pause and task.state == State.PAUSED:
        return data.pause.text
    unexplained = task.state == State.FAILED and not gave_up(task)
    return reasons.INTERNAL if unexplained and not data.terms.private else task.reason


def _what_now(task: Task, data: TaskData) -> str:
    if task.state in (State.FAILED, State.CANCELLED):
        return f"{reason(task, data)}\n\n{_how_to_retry(task, data)}"
    if data.run.refusal and task.state.live and task.state != State.PAUSED:
        return text.block(joined(data.run.refusal.text, reasons.WAITING_OUT))
    if task.state != State.WAITING_HUMAN_REVIEW or data.pull is None:
        return reason(task, data)
    lines = [f"Review #{data.pull.number}, then merge it or request changes.", pull.already_approved(data)]
    unpassed = {
        "A person must settle these checks": (CheckResult.POLICY,),
        "Already failing on the base": (CheckResult.AS_ON_BASE,),
        "Not run, or not counted": (CheckResult.MISSING, CheckResult.SKIPPED),
    }
    for heading, results in unpassed.items():
        if names := data.ci.verdict and data.ci.verdict.named(*results):
            lines.append(f"{heading}: {', '.join(map(text.code, names[:20]))}.")
    return " ".join(filter(None, lines))


def _how_to_retry(task: Task, data: TaskData) -> str:
    if task.kind not in (RESOLVE, REPAIR, REVERT) and not data.terms.is_job:
        return f"`/autodev {task.kind}` tries again."
    if data.pull and data.pull.open:
        kept = " The finished change is kept." if data.undelivered else ""
        return f"#{data.pull.number} stays open: `/autodev retry` continues it.{kept}"
    if data.undelivered:
        on_branch = data.branch.commits and not data.branch.deleted
        where = f", on the branch {text.code(data.branch.name)}" if on_branch else ""
        anew = " `/autodev run` starts again." if task.kind == RESOLVE and not data.terms.is_job else ""
        return f"The finished work is kept{where}: `/autodev retry` delivers it.{anew}"
    return "`/autodev retry` starts again."


def _plan(plan: Plan, data: TaskData) -> str:
    return joined(
        text.block(plan.summary),
        listed("Steps", (f"{step.title}: {step.detail}" if step.detail else step.title for step in plan.steps)),
        listed("Done when", plan.done),
        # A repair has no planner. Its files are the pull request's own, and seldom those to mend.
        "" if data.foreign else titled("Files", map(text.code, plan.files[:50])),
        listed("Risks", plan.risks),
        governance.estimate(data),
    )


def settled(task: Task, data: TaskData) -> dict[str, str]:
    """What became of each request for approval that waits no longer, by the key of its comment."""
    waiting = data.pause.version if data.pause and task.state.live and not data.pause.answered else None
    rulings = {ruling.version: ruling for ruling in data.governance.rulings}
    asked = data.governance.asked
    return {key: governance.outcome(rulings.get(version)) for key, version in asked.items() if version != waiting}


def notice(task: Task, data: TaskData) -> Notice | None:
    """The new comment that announces a failure or a pause, since an edit notifies nobody."""
    if task.state == State.FAILED:
        body = f"{_mention(task)}**AutoDev stopped.** {reason(task, data)}\n\n{_how_to_retry(task, data)}"
        return Notice(key=f"failed:{task.run}", text=body)
    if task.state == State.PAUSED and data.pause:
        return Notice(key=data.pause.key(task.run), text=_mention(task) + pause_text(task, data, data.pause))
    return None


def reminder(task: Task, data: TaskData) -> Notice | None:
    if task.state == State.PAUSED and data.pause and data.pause.reminded:
        return Notice(key=f"reminder:{data.pause.key(task.run)}", text=_mention(task) + reasons.STILL_PAUSED)
    return None


def _mention(task: Task) -> str:
    return "" if task.authorised_by in (OPERATOR, BY_CONFIGURATION) else f"@{task.authorised_by} "


def pause_text(task: Task, data: TaskData, pause: Pause) -> str:
    """Why the task waits, with all that an approval would cover. No later version is put in its place."""
    shown = [reason(task, data), f"Version `{pause.version}`" if pause.approvable else ""]
    if pause.kind == "plan" and data.plan:
        shown.append(_plan(data.plan, data))
    elif pause.proposed:
        for position, item in enumerate(pause.proposed, 1):
            shown += [f"**{position}. {text.line(item.title)}** ({text.line(item.note)})", text.block(item.body)]
    elif pause.kind == "diff" and data.cursor and data.cursor.change and data.cursor.proof:
        shown.append(story.of_pending(data, data.cursor.change, data.cursor.proof))
    if pause.shown:
        shown.append(asking.diff(pause.shown, beside=joined(*shown)))
    return joined(*shown)


def commit_status(task: Task, data: TaskData, *, replacing: bool) -> tuple[str, str] | None:
    """The status of the head commit. That AutoDev is working goes without saying on a draft that has none yet."""
    if task.state == State.COMPLETED or (data.pull and not data.pull.open):
        return None
    if (
        label(task) == WORKING
        and data.pull
        and data.pull.opened_as_draft
        and not (data.review.handed_over or replacing)
    ):
        return None
    red = data.ci.verdict is None or data.ci.verdict.status == CiState.FAILED
    if (
        task.state in (State.WAITING_HUMAN_REVIEW, State.CANCELLED)
        and data.review.handed_over
        and not (red or data.review.due)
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
