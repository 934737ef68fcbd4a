"""Make GitHub show what these roles found."""

from autodev.app.framework.steps import Publication
from autodev.app.github.issues import MOVED_OR_GONE
from autodev.app.github.repository import Repository
from autodev.app.github.rest import unless
from autodev.handlers.features.roles.data import Examination, RolesData
from autodev.handlers.features.roles.views import examinations, reports, wording
from autodev.handlers.task.data import TaskData


async def show_roles(publication: Publication) -> None:
    task, data = publication.task, TaskData.of(publication.task)
    if task.subject.repository is None:
        return
    repo, roles = publication.service.github.repository(task.subject.repository), data.feature(RolesData)
    number = task.subject.number
    if roles.report:
        await _comment(publication, number, roles.report.key, reports.research(roles.report))
    if roles.triaged and roles.triaged.assessment.nature != "noise":
        await _comment(publication, number, f"triage:{task.id}", reports.triage(roles.triaged, data.config.label))
    if roles.opened:
        await _comment(publication, number, f"opened:{task.id}:{roles.opened}", wording.opened(roles.opened))
    pull = data.pull.number if data.pull else number
    for examination in roles.examinations.values():
        if pull and examination.settled:
            await _examination(publication, repo, pull, examination, data.terms.private)


async def _comment(publication: Publication, number: int | None, key: str, body: str) -> None:
    if number:
        with unless(*MOVED_OR_GONE):
            await publication.keep_comment(number, key, body)


async def _examination(
    publication: Publication, repo: Repository, number: int, examination: Examination, private: bool
) -> None:
    """Show a check run, and also a comment if somebody asked or a fault was found."""
    report = examinations.report(examination, private=private)
    if examination.commanded or examination.faults:
        await _comment(publication, number, examination.key, report.summary)
    key, name = f"{examination.key}/{examination.checked}", examinations.CHECKS[examination.examiner]
    await publication.show(
        f"check:{key}", report, lambda _: repo.checks.keep_run(examination.checked, name, key, report, may_exist=True)
    )
