"""Whether this machine can run the service."""

import os
import shutil
import textwrap
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

from autodev.agents.models import ModelError, ModelUnavailable
from autodev.agents.sandbox import SandboxUnavailable
from autodev.app.core.clock import Clock
from autodev.app.core.errors import Refused, RetryLater, SetupError
from autodev.app.core.settings import ServiceSettings, misspelt
from autodev.app.core.task import Json
from autodev.app.github.api import Unavailable
from autodev.app.github.app import GitHubApp, open_app
from autodev.app.github.manifest import NOWHERE, read_manifest
from autodev.app.ops.housekeeping.hosts import require_lasting_database
from autodev.handlers.pipeline.agent_runtime import start_sandbox
from autodev.handlers.pipeline.back_ends import open_model
from autodev.handlers.task.settings import BotSettings

LEAST_FREE_GB = 2
LEVELS = ("", "read", "write", "admin")
# AutoDev works without these events, but is deaf to what they bring.
OPTIONAL_EVENTS = {"commit_comment": "comments on commits", "pull_request_review_comment": "edits of comments on lines"}
GITHUB_CURE = "Check AUTODEV_APP_ID, the private key, AUTODEV_GITHUB_URL and this machine's clock."


@dataclass(frozen=True)
class Diagnosis:
    """The result of one check. It is a fault if it has a cure."""

    subject: str
    detail: str
    cure: str = ""

    def as_text(self) -> str:
        more = "\n".join([*self.detail.split("\n")[1:], *([f"Cure: {self.cure}"] if self.cure else [])])
        first = f"{'FAULT' if self.cure else 'ok':6}{self.subject}: {self.detail.partition(chr(10))[0]}"
        return f"{first}\n{textwrap.indent(more, ' ' * 6)}".rstrip()


async def check_service(environ: Mapping[str, str]) -> list[Diagnosis]:
    settings, bot = ServiceSettings.load(environ), BotSettings.load(environ)
    findings = [
        *(Diagnosis(name, "is not a setting", f"Did you mean {near}?") for name, near in misspelt(environ).items()),
        *[finding async for finding in _github(settings)],
        *[finding async for finding in _models(environ)],
        await _sandbox(bot, settings),
        _disk(settings),
    ]
    try:
        require_lasting_database(environ)
    except SetupError as error:
        findings.append(Diagnosis("database", "would be lost at the next restart", str(error)))
    return findings


async def _github(settings: ServiceSettings) -> AsyncIterator[Diagnosis]:
    if not settings.webhook_secret:
        yield Diagnosis("webhook secret", "not set", "Set AUTODEV_WEBHOOK_SECRET to the App's, or run `autodev setup`.")
    try:
        async with open_app(settings, Clock()) as app:
            identity = await app.identity()
            yield Diagnosis("credentials", f"the App {identity.slug}, owned by {identity.owner.login}")
            yield _permissions("permissions", identity.permissions, "Grant them under Permissions & events")
            yield _events(identity.events)
            installed = list(map(_installation, await app.installations()))
            for each in installed or [Diagnosis("installations", "none", "Install the App from its page on GitHub.")]:
                yield each
            yield await _deliveries(app)
    except SetupError as error:
        yield Diagnosis("credentials", "not usable", str(error))
    except (Refused, Unavailable, RetryLater) as error:
        yield Diagnosis("credentials", str(error), GITHUB_CURE)


def _permissions(subject: str, granted: Mapping[str, str], cure: str) -> Diagnosis:
    needed = read_manifest()["default_permissions"].items()
    lacking = [f"{name}: {want}" for name, want in needed if LEVELS.index(granted.get(name, "")) < LEVELS.index(want)]
    if lacking:
        return Diagnosis(subject, f"lacks {', '.join(lacking)}", f"{cure} in GitHub's settings.")
    return Diagnosis(subject, "has all the permissions that AutoDev needs")


def _events(subscribed: list[str]) -> Diagnosis:
    lacking = [event for event in read_manifest()["default_events"] if event not in subscribed]
    if set(lacking) - set(OPTIONAL_EVENTS):
        return Diagnosis("events", f"lacks {', '.join(lacking)}", "Subscribe to them under Permissions & events.")
    advice = (f"To have {OPTIONAL_EVENTS[event]} heard, add {event} under Permissions & events." for event in lacking)
    return Diagnosis("events", "\n".join(["subscribed to all that AutoDev needs", *advice]))


def _installation(installation: Json) -> Diagnosis:
    subject = f"installation on {installation['account'].get('login')}"
    if installation.get("suspended_at"):
        return Diagnosis(subject, "suspended", "Unsuspend it in the owner's settings.")
    return _permissions(subject, installation["permissions"], "An owner must accept the App's request")


async def _deliveries(app: GitHubApp) -> Diagnosis:
    url = (await app.rest.get("/app/hook/config")).get("url") or ""
    if url.startswith(NOWHERE):
        return Diagnosis("deliveries", "no public URL; events are read from GitHub's delivery log")
    recent = await app.rest.get("/app/hook/deliveries", per_page=30)
    failed = [delivery for delivery in recent if delivery["status"] != "OK"]
    if not recent or recent[0]["status"] == "OK":
        return Diagnosis("deliveries", f"{len(recent) - len(failed)} of the last {len(recent)} arrived at {url}")
    cures = {
        401: "The App's webhook secret differs from AUTODEV_WEBHOOK_SECRET. Set both to one value.",
        404: "The App's webhook URL must end in /webhooks/github.",
    }
    otherwise = f"Start `autodev serve` where GitHub can reach {url}. It then catches up by itself."
    cure = cures.get(recent[0]["status_code"], otherwise)
    return Diagnosis("deliveries", f"{len(failed)} of the last {len(recent)} failed: {recent[0]['status']}", cure)


async def _models(environ: Mapping[str, str]) -> AsyncIterator[Diagnosis]:
    try:
        model = open_model(environ)
    except SetupError as error:
        yield Diagnosis("model", "is not set up", str(error))
        return
    for name in BotSettings.load(environ).models_in_use():
        try:
            yield Diagnosis(f"model {name}", await model.check(name))
        except (ModelError, ModelUnavailable) as error:
            yield Diagnosis(f"model {name}", "cannot be used", str(error))
    await model.close()


async def _sandbox(bot: BotSettings, settings: ServiceSettings) -> Diagnosis:
    if not shutil.which("git"):
        return Diagnosis("sandbox", "git is not on PATH", "Install git.")
    try:
        sandbox = await start_sandbox(bot, settings)
    except SandboxUnavailable as error:
        return Diagnosis("sandbox", f"{bot.sandbox} does not start", str(error))
    return Diagnosis("sandbox", f"{bot.sandbox} starts" if sandbox.executes else "none: only CI will run tests")


def _disk(settings: ServiceSettings) -> Diagnosis:
    data = settings.data_dir.expanduser().absolute()
    folder = next(path for path in (data, *data.parents) if path.exists())
    free = shutil.disk_usage(folder).free / 2**30
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        return Diagnosis("disk", f"{folder} cannot be written to", "Change its owner, or set AUTODEV_DATA_DIR.")
    cure = f"Free at least {LEAST_FREE_GB} GB, or move AUTODEV_DATA_DIR." if free < LEAST_FREE_GB else ""
    return Diagnosis("disk", f"{free:.0f} GB free for {data}", cure)
