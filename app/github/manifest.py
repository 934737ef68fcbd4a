"""The App's manifest: the permissions and events that it asks for."""

from importlib.resources import files

import yaml

from autodev.app.core.task import Json

# A name that can never resolve. Deliveries to it fail, and are then read from GitHub's delivery log.
NOWHERE = "https://autodev.invalid"
WEBHOOK_PATH = "/webhooks/github"
CALLBACK_PATH = "/sign-in/github/callback"


def read_manifest() -> Json:
    manifest: Json = yaml.safe_load(files("autodev.app.github").joinpath("manifest.yml").read_bytes())
    return manifest
