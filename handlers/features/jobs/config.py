"""Apply a job's own options to the configuration, at the start of each run."""

from autodev.agents.environment import credentials_among
from autodev.app.core.task import RepositoryRef
from autodev.app.framework.service import Service
from autodev.handlers.features.jobs.data import Job
from autodev.handlers.features.jobs.settings import UploadSettings
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.settings import BotSettings

NO_SETUP = (
    "No dependency was installed and no test was run: set-up would give the upload's scripts the operator's "
    "registry credentials, and AUTODEV_UPLOAD_SETUP_CREDENTIALS does not allow that."
)
DRY_RUN = "No pull request is opened, because the repository's configuration has `dry_run`."


def apply_job_options(service: Service, repository: RepositoryRef | None, data: TaskData) -> None:
    """Lay what the job asked for over a configuration that has just been read."""
    if not data.terms.is_job:
        return
    job, config = data.feature(Job), data.config
    notes, local_tests = [*job.notes, *job.left_out], config.local_tests
    if repository is None:
        operator = service.settings_of(BotSettings)
        secret = operator.setup_credentials or credentials_among(operator.setup_env)
        local_tests = not secret or service.settings_of(UploadSettings).upload_setup_credentials
        notes += [] if local_tests else [NO_SETUP]
    if not data.pull:  # An open pull request is kept.
        data.terms.pushes, job.result = job.wants_pull and not config.dry_run, None
        notes += [DRY_RUN] if job.wants_pull and config.dry_run else []
    changes = {
        "dry_run": config.dry_run and data.terms.pushes,
        "local_tests": local_tests,
        "test_command": job.test_command or config.test_command,
    }
    data.config, data.notes = config.model_copy(update=changes), notes + data.notes
