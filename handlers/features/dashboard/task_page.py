"""A task's page on the dashboard, put together from its parts."""

from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.app.framework.page import Detail, TaskPage
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Kind
from autodev.handlers.features.dashboard import progress, sections, transcript
from autodev.handlers.pipeline.hooks import AddSections
from autodev.handlers.pipeline.spending import spending_of
from autodev.handlers.task.data import Purpose, TaskData
from autodev.handlers.task.endings import ReasonCode


async def describe(service: Service, task: Task) -> TaskPage:
    data = TaskData.of(task)
    changes = State.PLANNING_DONE in service.named(Kind)[task.kind].steps
    for_merging = changes and not data.config.dry_run and data.terms.pushes

    async def detail() -> Detail:
        added = (hook.run(task.id, data) for hook in service.supplied(AddSections))
        return Detail(
            stages=progress.stages(task, data, for_merging=for_merging) if changes else [],
            sections=sections.sections(data, {title: blocks for each in added for title, blocks in each.items()}),
            patches=progress.patches(data) + progress.left_behind(await service.storage(task.id).blob_names()),
            actions=progress.actions(task, data, retriable=changes),
            budget_usd=(await spending_of(service, task)).budget,
            read=transcript.read,
        )

    return TaskPage(
        data.request.title,
        pull=data.pull.number if data.pull else None,
        merged=(task.state == State.COMPLETED and task.reason_code == ReasonCode.MERGED) if for_merging else None,
        attempts=task.run + sum(commit.purpose in (Purpose.FIX, Purpose.REVISE) for commit in data.branch.commits[1:]),
        detail=detail,
    )
