"""A task's page on the dashboard: how far it has come, what it has written, and what a person can do."""

import re
from dataclasses import replace

from autodev.agents.roles.coder import CODER
from autodev.agents.roles.reviewer import Verdict
from autodev.app.core.task import State, Task
from autodev.app.framework.page import Action, Detail, Patch, Stage, TaskPage, Tone
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Kind, question_of
from autodev.handlers.features.dashboard import sections, transcript
from autodev.handlers.pipeline.hooks import AddSections
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.spending import spending_of
from autodev.handlers.task.change import Purpose
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.task.governance import Pause
from autodev.handlers.task.replying import open_pause
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.task.verdict import CiState
from autodev.handlers.views import evidence
from autodev.handlers.views.markdown import counted, first_line, joined

STAGE_OF = {
    State.NEW: "Plan",
    State.PLANNING_DONE: "Code",
    State.WAITING_TESTS: "CI",
    State.TESTS_FAILED: "CI",
    State.READY_FOR_REVIEW: "Review",
    State.CHANGES_REQUESTED: "Review",
    State.WAITING_HUMAN_REVIEW: "Merge",
}
STOPS: dict[State, Tone] = {
    State.PAUSED: "waiting",
    State.WAITING_HUMAN_REVIEW: "waiting",
    State.FAILED: "bad",
    State.CANCELLED: "stopped",
}
RETRY = Action("retry", "Retry", "primary")
CANCEL = Action(
    "cancel",
    "Cancel the task",
    "danger",
    about="This stops all work on the task, and drops replies that are queued. An open pull request stays open.",
    confirm="End the task",
)


def _reached(data: TaskData) -> list[Stage]:
    stages = []
    if plan := data.plan:
        stages.append(Stage("Plan", "good", f"{plan.complexity}, {counted(len(plan.files), 'file')}"))
    if data.proof:
        said = evidence.conclusion(data, data.proof)
        stages.append(Stage("Code", sections.PROOF_TONES[said.outcome], said.headline))
    if data.ci.verdict and data.ci.verdict.status != CiState.PENDING:
        fixes = sum(commit.purpose == Purpose.FIX for commit in data.branch.commits[1:])
        after = f" after {fixes} fix{'es' * (fixes != 1)}" if fixes else ""
        known = {
            CiState.PASSED: Stage("CI", "good", f"Green{after}"),
            CiState.FAILED: Stage("CI", "bad", f"Red{after}"),
        }
        stages.append(known.get(data.ci.verdict.status, Stage("CI", "stopped", "No verdict")))
    if data.review.history and not data.review.due:
        approved = data.review.history[-1].review.verdict == Verdict.APPROVE
        stages.append(Stage("Review", "good", "Approved") if approved else Stage("Review", "waiting", "Open points"))
    return stages


def stages(task: Task, data: TaskData, *, for_merging: bool) -> list[Stage]:
    names = ["Plan", "Code", "CI", "Review", "Merge"] if for_merging else ["Plan", "Code", "Review"]
    found = {name: Stage(name, "idle") for name in names}
    found |= {stage.name: stage for stage in _reached(data) if stage.name in names}
    if task.state == State.COMPLETED:
        return list((found | ({"Merge": Stage("Merge", "good", "Merged")} if for_merging else {})).values())
    unfinished = next((name for name, stage in found.items() if stage.tone in ("idle", "bad")), names[-1])
    at = STAGE_OF.get(data.pause.resume if data.pause else task.state, unfinished)
    if data.pause and data.pause.kind == "plan":
        at = "Plan"
    if at in found:
        found[at] = replace(found[at], tone=STOPS.get(task.state, "busy"))
    return list(found.values())


def patches(data: TaskData) -> list[Patch]:
    found = [
        Patch(first_line(commit.message), f"`{commit.id[:7]}` {joined(commit.cause, commit.notes)}", commit.patch)
        for commit in data.branch.commits
    ]
    if data.work.dry_run_diff:
        return [*found, Patch("The dry run's change", "Nothing was pushed.", text=data.work.dry_run_diff)]
    if data.cursor:
        found.append(Patch("Not committed", "The agent's files as they last stood.", data.cursor.name))
    return found


def left_behind(blobs: list[str]) -> list[Patch]:
    return [
        Patch(f"Left in the checkout of run {found[1]}", "Saved when the checkout was deleted.", name, key=name)
        for name in blobs
        if (found := re.match(r"(\d+)/left-in-checkout", name))
    ]


def _ways_on(pause: Pause, question: str, ceiling: float) -> list[Action]:
    """What can end the pause. Each names its version, so that it reaches no later one."""
    version = (("version", pause.version),)
    if pause.approvable:
        reject = Action("reject", "Reject", fixed=version, asks=("text", "What should be different?"))
        return [Action("approve", "Approve", "primary", version), reject]
    if pause.kind == "question":
        return [Action("answer", "Answer", "primary", version, ("text", "Your answer"), question)]
    if pause.cap and not pause.cap.renews_at and pause.cap.usd < ceiling:
        limits = f"The task stopped at ${pause.cap.usd:.2f}. The operator allows up to ${ceiling:.2f}."
        return [Action("budget", "Raise the budget", "primary", version, ("usd", "The task's budget in all"), limits)]
    return [replace(RETRY, fixed=version)] if pause.kind in ("ci", "failure") else []


def actions(task: Task, pause: Pause | None, question: str, *, ceiling: float, retriable: bool) -> list[Action]:
    """The buttons that can help. `pause` is what the task waits for, if no reply to it is queued."""
    if not task.state.live:
        return [RETRY] if retriable and task.state != State.COMPLETED else []
    return [*(_ways_on(pause, question, ceiling) if pause else []), CANCEL]


async def describe(service: Service, task: Task) -> TaskPage:
    data = TaskData.of(task)
    changes = State.PLANNING_DONE in service.named(Kind)[task.kind].steps
    for_merging = changes and not data.config.dry_run and data.terms.pushes
    question = await question_of(service, task)

    async def detail() -> Detail:
        pause = None if question and question.queued else open_pause(task)
        is_latest = (await task_at(service, task.subject) or task).id == task.id
        asked, ceiling = service.redact(data.work.question or ""), service.settings_of(BotSettings).cost_ceiling
        added = (hook.run(task.id, data) for hook in service.supplied(AddSections))
        return Detail(
            stages=stages(task, data, for_merging=for_merging) if changes else [],
            sections=sections.sections(data, {title: blocks for each in added for title, blocks in each.items()}),
            patches=patches(data) + left_behind(await service.storage(task.id).blob_names()),
            actions=actions(task, pause, asked, ceiling=ceiling, retriable=changes and is_latest),
            budget_usd=(await spending_of(service, task)).budget,
            read=transcript.read,
        )

    return TaskPage(
        data.request.title,
        pull=data.pull.number if data.pull else None,
        merged=(task.state == State.COMPLETED and task.reason_code == ReasonCode.MERGED) if for_merging else None,
        attempts=task.run + sum(commit.purpose in (Purpose.FIX, Purpose.REVISE) for commit in data.branch.commits[1:]),
        proven=data.proof.evidence.proven if data.proof else None,
        author=CODER.name,
        detail=detail,
        question=question and replace(question, text=service.redact(question.text)),
    )
