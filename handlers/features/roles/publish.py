"""Make GitHub show what these roles found."""

from autodev.app.framework.steps import Publication
from autodev.app.github.issues import MOVED_OR_GONE
from autodev.app.github.repository import Repository
from autodev.app.github.rest import unless
from autodev.handlers.features.roles.memory import Examination, RolesMemory
from autodev.handlers.features.roles.views import examinations, reports, words
from autodev.handlers.task.data import TaskData


async def show_roles(publication: Publication) -> None:
    task, data = publication.task, TaskData.of(publication.task)
    if task.subject.repository is None:
        return
    repo, memory = publication.service.github.repository(task.subject.repository), data.feature(RolesMemory)
    number = task.subject.number
    if memory.report:
        await _comment(publication, repo, number, memory.report.key, reports.research(memory.report))
    if memory.triaged and memory.triaged.assessment.nature != "noise":
        await _comment(
            publication, repo, number, f"triage:{task.id}", reports.triage(memory.triaged, data.config.label)
        )
    if memory.opened:
        await _comment(publication, repo, number, f"opened:{task.id}:{memory.opened}", words.opened(memory.opened))
    pull = data.pull.number if data.pull else number
    for examination in memory.examinations.values():
        if pull and examination.settled:
            await _examination(publication, repo, pull, examination, data.terms.private)


async def _comment(publication: Publication, repo: Repository, number: int | None, key: str, body: str) -> None:
    if number:
        with unless(*MOVED_OR_GONE):
            await publication.show(key, body, lambda known: repo.comments.keep(number, key, body, known))


async def _examination(
    publication: Publication, repo: Repository, number: int, examination: Examination, private: bool
) -> None:
    """A comment is for what somebody asked for or must know. A check run is for every examination."""
    report = examinations.report(examination, private=private)
    if examination.commanded or examination.faults:
        await _comment(publication, repo, number, examination.key, report.summary)
    key, name = f"{examination.key}/{examination.checked}", examinations.CHECKS[examination.examiner]
    await publication.show(
        f"check:{key}", report, lambda _: repo.checks.keep_run(examination.checked, name, key, report, may_exist=True)
    )
