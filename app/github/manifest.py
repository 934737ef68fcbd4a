"""The App's manifest, and keeping the credentials that GitHub gives in return for it."""

import os
import secrets
from importlib.resources import files
from pathlib import Path

import yaml
from dotenv import set_key

from autodev.app.core.task import Json

# A name that can never resolve. Deliveries to it fail, and are then read from GitHub's delivery log.
NOWHERE = "https://autodev.invalid"
POLL_SECONDS = 15
CALLBACK_PATH = "/sign-in/github/callback"
# Where `autodev serve` listens by default.
LOCAL_URLS = ("http://127.0.0.1:3000", "http://localhost:3000")


def read_manifest() -> Json:
    manifest: Json = yaml.safe_load(files("autodev.app.github").joinpath("manifest.yml").read_bytes())
    return manifest


def complete_manifest(
    *, name: str, homepage: str, public_url: str | None, redirect_url: str, teams: bool, public: bool = False
) -> Json:
    manifest = read_manifest()
    if teams:
        manifest["default_permissions"]["members"] = "read"
    hook = {"url": f"{(public_url or NOWHERE).rstrip('/')}/webhooks/github", "active": True}
    callbacks = [url.rstrip("/") + CALLBACK_PATH for url in ([public_url] if public_url else LOCAL_URLS)]
    places = {"url": homepage, "hook_attributes": hook, "redirect_url": redirect_url, "callback_urls": callbacks}
    return manifest | {"name": name, "public": public} | places


def save_credentials(folder: Path, app: Json, *, api_url: str, public_url: str | None, known: set[str]) -> None:
    """Write the credentials to `.env` and a key file, which only their owner can read. Other lines are kept."""
    key_file, env_file = folder / f"autodev-{app['id']}.pem", folder / ".env"
    for file in (key_file, env_file):
        os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
        file.chmod(0o600)
    key_file.write_text(app["pem"])
    values = {
        "AUTODEV_APP_ID": str(app["id"]),
        "AUTODEV_PRIVATE_KEY_FILE": str(key_file.resolve()),
        "AUTODEV_WEBHOOK_SECRET": app["webhook_secret"] or secrets.token_hex(32),
        "AUTODEV_GITHUB_URL": api_url,
        "AUTODEV_CLIENT_ID": app["client_id"],
        "AUTODEV_CLIENT_SECRET": app["client_secret"],
    }
    optional = {"AUTODEV_ADMIN_TOKEN": secrets.token_urlsafe(32)}
    if public_url:
        optional["AUTODEV_DASHBOARD_URL"] = public_url
    else:
        optional["AUTODEV_CATCH_UP_SECONDS"] = str(POLL_SECONDS)
    for name, value in (values | {name: value for name, value in optional.items() if name not in known}).items():
        set_key(env_file, name, value, quote_mode="auto")
