"""What the dashboard shows of AutoDev's own tasks."""

from autodev.app.service import Service
from autodev.app.tasks.page import Detail, TaskPage
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Task
from autodev.handlers.governance.budget import purse_of
from autodev.handlers.page import progress, sections, transcript
from autodev.handlers.views import reasons
from autodev.handlers.work import Purpose, Work


async def describe(service: Service, task: Task) -> TaskPage:
    work = Work.of(task)
    changes = State.PLANNING_DONE in service.plugins.kinds[task.kind].steps
    for_merging = changes and not work.config.dry_run and (work.job is None or work.job.wants_pull)

    async def detail() -> Detail:
        return Detail(
            stages=progress.stages(task, work, for_merging=for_merging) if changes else [],
            sections=sections.sections(task.id, work),
            patches=progress.patches(work) + progress.left_behind(await service.storage(task.id).blob_names()),
            actions=progress.actions(task, work, retriable=changes),
            budget_usd=(await purse_of(service, task)).budget,
            read=transcript.read,
        )

    return TaskPage(
        work.asked.title,
        pull=work.pull.number if work.pull else None,
        merged=(task.state == State.COMPLETED and task.reason == reasons.MERGED) if for_merging else None,
        attempts=task.run + sum(commit.purpose in (Purpose.FIX, Purpose.REVISE) for commit in work.commits[1:]),
        detail=detail,
    )
