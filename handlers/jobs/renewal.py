"""A job's work at the start of a run, with the configuration as it is now."""

from autodev.app.service import Service
from autodev.app.tasks.task import RepositoryRef, Task
from autodev.handlers.config.fetch import fetch_config
from autodev.handlers.config.model import combine
from autodev.handlers.jobs.memory import Job
from autodev.handlers.jobs.settings import UploadSettings
from autodev.handlers.settings import BotSettings
from autodev.handlers.work import Asked, Work

NO_SETUP = (
    "No dependency was installed and no test was run: set-up would give the upload's scripts the operator's "
    "registry credentials, and AUTODEV_UPLOAD_SETUP_CREDENTIALS does not allow that."
)
DRY_RUN = "No pull request is opened, because the repository's configuration has `dry_run`."


async def new_work(service: Service, repository: RepositoryRef | None, asked: Asked, job: Job) -> Work:
    """Raises `ConfigError`. An upload has the operator's defaults: its sender must not set its own limits."""
    operator = service.settings_of(BotSettings)
    effective = (
        await fetch_config(service.github.repository(repository), operator) if repository else combine([], operator)
    )
    config, notes = effective.config, [*job.notes, *effective.notes]
    changes: dict[str, object] = {"dry_run": False, "test_command": job.test_command or config.test_command}
    if (
        not repository
        and operator.setup_credentials
        and not service.settings_of(UploadSettings).upload_setup_credentials
    ):
        changes["local_tests"] = False
        notes.append(NO_SETUP)
    if job.wants_pull and config.dry_run:
        notes.append(DRY_RUN)
    job = job.model_copy(update={"pushes": job.wants_pull and not config.dry_run, "result": None})
    return Work(asked=asked, config=config.model_copy(update=changes), notes=notes, job=job)


async def renewed(service: Service, task: Task) -> Work:
    """For a retry. An open pull request is kept."""
    earlier = Work.of(task)
    assert earlier.job
    work = await new_work(service, task.subject.repository, earlier.asked.anew(), earlier.job)
    if not (earlier.pull and work.job and work.job.pushes):
        return work
    return earlier.resumed(work.asked).model_copy(update={"config": work.config, "notes": work.notes})
