"""Hosts that wipe their disk at each restart or deploy, where a SQLite file would lose every task."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings, database_file

# By a variable that the host sets in its own containers, and that its command-line tool does not copy to a laptop.
HOSTS = {
    "DYNO": "Heroku or Dokku",
    "K_SERVICE": "Cloud Run or Knative",
    "CLOUD_RUN_JOB": "Cloud Run",
    "CLOUD_RUN_WORKER_POOL": "Cloud Run",
    "GAE_INSTANCE": "App Engine",
    "AWS_LAMBDA_FUNCTION_NAME": "AWS Lambda",
    "AWS_EXECUTION_ENV=AWS_ECS_FARGATE": "AWS Fargate",
    "CONTAINER_APP_REPLICA_NAME": "Azure Container Apps",
    "FLY_MACHINE_ID": "Fly.io",
    "RENDER_SERVICE_ID": "Render",
    "RAILWAY_REPLICA_ID": "Railway",
}
# A host may mount these by itself, and wipes them with the rest.
_NO_VOLUMES = {Path(name) for name in ("/", "/app", "/tmp", "/dev", "/dev/shm", "/run", "/var/log")}


def wiping_host(environ: Mapping[str, str], file: Path, is_mount: Callable[[Path], bool] = os.path.ismount) -> str:
    """The host that would lose this file, and the variable that tells. Empty if the file is on a volume."""
    signs = {sign for name, value in environ.items() if value for sign in (name, f"{name}={value}")}
    sign = next((sign for sign in HOSTS if sign in signs), None)
    volume = environ.get("RAILWAY_VOLUME_MOUNT_PATH")
    if sign is None or (volume and file.is_relative_to(volume)):
        return ""
    on_volume = any(is_mount(folder) for folder in file.parents if folder not in _NO_VOLUMES)
    return "" if on_volume else f"{HOSTS[sign]} ({sign} is set)"


def require_lasting_database(environ: Mapping[str, str]) -> None:
    file = database_file(ServiceSettings.load(environ))
    if file and (host := wiping_host(environ, file.resolve())):
        raise SetupError(
            f"This is {host}, which wipes its disk at each restart or deploy, and {file.resolve()} is on no volume. "
            "Every task, the pause and the record of spending would be lost. Set AUTODEV_DATABASE_URL to "
            "postgres://USER:PASSWORD@HOST/DATABASE or, if the host offers volumes, put AUTODEV_DATA_DIR on one."
        )
