"""Checks of the App, its installations, its webhook and this machine."""

import contextlib
import os
import shutil
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import gidgethub

from autodev.app.core.clock import Clock
from autodev.app.core.errors import Refused, RetryLater, SetupError
from autodev.app.core.settings import UNGUESSABLE, ServiceSettings, misspelt
from autodev.app.core.task import Json
from autodev.app.framework.diagnosis import Diagnosis, Findings
from autodev.app.github.api import NoAccess, Rest, Unavailable
from autodev.app.github.app import GitHubApp
from autodev.app.github.manifest import NOWHERE, WEBHOOK_PATH, read_manifest
from autodev.app.github.models import Identity
from autodev.app.ops.housekeeping.hosts import require_lasting_database

APP, INSTALLATION, WEBHOOK = "App", "Installation", "Webhook"
LEAST_FREE_GB = 2
LEVELS = ("", "read", "write", "admin")
# AutoDev works without these events, but is deaf to what they bring.
OPTIONAL_EVENTS = {"commit_comment": "comments on commits", "pull_request_review_comment": "edits of comments on lines"}
GITHUB_CURE = "Check AUTODEV_APP_ID, the private key, AUTODEV_GITHUB_URL and this machine's clock."
OUTAGE_CURE = "If GitHub is down or busy, wait: the work goes on by itself. If not, check AUTODEV_GITHUB_URL."
# Between looks at the log for a delivery that is sent again. GitHub gives one up after ten seconds.
REDELIVERY_WAITS = (0.2, 0.3, 0.5, 1, 2, 4, 4)


async def diagnose_github(app: GitHubApp, settings: ServiceSettings, clock: Clock, *, started: bool) -> Findings:
    """The App, its installations and its webhook, as far as GitHub answers. `started`: the service has ever run."""
    found: dict[str, list[Diagnosis]] = {}
    try:
        identity = Identity.model_validate(await app.rest.get("/app"))  # Afresh, since a cure changes it.
        owner = f"/organizations/{identity.owner.login}" if identity.owner.type == "Organization" else ""
        page = f"{app.hosts.web}{owner}/settings/apps/{identity.slug}"
        found[APP] = [
            Diagnosis("credentials", f"the App {identity.slug}, owned by {identity.owner.login}"),
            _permissions(
                "permissions", identity.permissions, "Grant them under Permissions & events", f"{page}/permissions"
            ),
            _events(identity.events, f"{page}/permissions"),
        ]
        found[INSTALLATION] = await _installations(app, settings, identity)
        found[WEBHOOK] = [await _deliveries(app, clock, page, started=started)]
    except (Refused, Unavailable, RetryLater) as error:
        step = next(step for step in (APP, INSTALLATION, WEBHOOK) if step not in found)
        refused = isinstance(error, Refused) or isinstance(error.__cause__, gidgethub.HTTPException)
        subject = "credentials" if step == APP else "GitHub"
        found[step] = [Diagnosis(subject, str(error), GITHUB_CURE if refused else OUTAGE_CURE)]
    return found


def _permissions(subject: str, granted: Mapping[str, str], cure: str, link: str) -> Diagnosis:
    needed = read_manifest()["default_permissions"].items()
    lacking = [f"{name}: {want}" for name, want in needed if LEVELS.index(granted.get(name, "")) < LEVELS.index(want)]
    if lacking:
        return Diagnosis(subject, f"lacks {', '.join(lacking)}", f"{cure} in GitHub's settings.", link)
    return Diagnosis(subject, "has all the permissions that AutoDev needs")


def _events(subscribed: list[str], link: str) -> Diagnosis:
    lacking = [event for event in read_manifest()["default_events"] if event not in subscribed]
    if set(lacking) - set(OPTIONAL_EVENTS):
        return Diagnosis("events", f"lacks {', '.join(lacking)}", "Subscribe to them under Permissions & events.", link)
    advice = (f"To have {OPTIONAL_EVENTS[event]} heard, add {event} under Permissions & events." for event in lacking)
    return Diagnosis("events", "\n".join(["subscribed to all that AutoDev needs", *advice]))


async def _installations(app: GitHubApp, settings: ServiceSettings, identity: Identity) -> list[Diagnosis]:
    """Those on the accounts that are served. Anybody can install a public App, and that is no fault of the set-up."""
    link, patterns = f"{identity.html_url}/installations/new", settings.allowed_repos or [f"{identity.owner.login}/*"]
    if not (installed := await app.installations()):
        return [Diagnosis("installations", "none", "Install the App on the repositories that it is to work on.", link)]
    owners = [pattern.lower().partition("/")[0] for pattern in patterns]
    served = [each for each in installed if any(fnmatchcase(_account(each).lower(), owner) for owner in owners)]
    found = [_installation(each) for each in served]
    if any(each.cure for each in found) or await _serves_a_repository(app, served):
        return found
    cure = "Install the App on such a repository, or change AUTODEV_ALLOWED_REPOS."
    return [*found, Diagnosis("repositories", f"the App is on none that matches {', '.join(patterns)}", cure, link)]


def _account(installation: Json) -> str:
    return str(installation["account"].get("login", ""))


def _installation(installation: Json) -> Diagnosis:
    subject, link = f"installation on {_account(installation)}", installation["html_url"]
    if installation.get("suspended_at"):
        return Diagnosis(subject, "suspended", "Unsuspend it in the owner's settings.", link)
    return _permissions(subject, installation["permissions"], "An owner must accept the App's request", link)


async def _serves_a_repository(app: GitHubApp, installations: list[Json]) -> bool:
    for installation in installations:
        try:
            async for each in Rest(app.installation(installation["id"])).each(
                "/installation/repositories", "repositories"
            ):
                if not each["archived"] and await app.allows(each["full_name"]):
                    return True
        except NoAccess:  # It was removed just now.
            continue
        except RetryLater:  # What has used up its rate limit is at work.
            return True
    return False


async def _deliveries(app: GitHubApp, clock: Clock, page: str, *, started: bool) -> Diagnosis:
    """A failure in the log is the past, so GitHub is asked to send that delivery again. A repeated one runs once."""

    async def log() -> list[Json]:
        return list(await app.rest.get("/app/hook/deliveries", per_page=30))

    url = (await app.rest.find("/app/hook/config") or {}).get("url") or ""
    if url.startswith(NOWHERE):
        return Diagnosis("deliveries", "no public URL; events are read from GitHub's delivery log")
    if not url:
        cure = f"Make the App's webhook active, with the service's address and then {WEBHOOK_PATH} as its URL."
        return Diagnosis("deliveries", "the App has no webhook", cure, page)
    recent = await log()
    if recent and (last := recent[0])["status"] != "OK":
        with contextlib.suppress(Refused):  # Then the log is all there is to go by.
            await app.rest.post(f"/app/hook/deliveries/{last['id']}/attempts")
            for seconds in REDELIVERY_WAITS:
                await clock.sleep(seconds)
                if (recent := await log())[:1] != [last]:
                    break
    return judge_deliveries(url, recent, page, started=started)


def judge_deliveries(url: str, recent: Sequence[Json], page: str, *, started: bool) -> Diagnosis:
    """What the log, newest first, says of the webhook. Before the service's first start, none can have arrived."""
    arrived = sum(delivery["status"] == "OK" for delivery in recent)
    if not recent:
        return Diagnosis("deliveries", f"GitHub has sent none to {url} in three days", is_tried=False)
    if recent[0]["status"] == "OK":
        return Diagnosis("deliveries", f"{arrived} of the last {len(recent)} arrived at {url}")
    if not (started or arrived or recent[0]["status_code"] == 401):
        later = "Start `autodev serve`. Its overview, or `autodev doctor`, then shows whether GitHub reaches it."
        detail = f"none has arrived at {url} yet, and the service has not run here\n{later}"
        return Diagnosis("deliveries", detail, is_tried=False)
    cures = {
        401: "The App's webhook secret differs from AUTODEV_WEBHOOK_SECRET. Set both to one value; "
        "the variable is read when the service starts.",
        404: f"The App's webhook URL must lead to this service, and end in {WEBHOOK_PATH}. It is {url}.",
    }
    otherwise = f"Run `autodev serve` where GitHub can reach {url}: check the name, the certificate and the proxy."
    detail = f"{len(recent) - arrived} of the last {len(recent)} failed: {recent[0]['status']}"
    cure = f"{cures.get(recent[0]['status_code'], otherwise)} What was missed is then caught up."
    return Diagnosis("deliveries", detail, cure, page)


def diagnose_machine(environ: Mapping[str, str]) -> list[Diagnosis]:
    """The settings and the disk."""
    settings = ServiceSettings.load(environ)
    found = [Diagnosis(name, "is not a setting", f"Did you mean {near}?") for name, near in misspelt(environ).items()]
    if not settings.webhook_secret:
        cure = "Set AUTODEV_WEBHOOK_SECRET to the App's, or run `autodev setup`."
        found.append(Diagnosis("webhook secret", "not set", cure))
    if settings.admin_token and len(settings.admin_token.get_secret_value()) < UNGUESSABLE:
        advice = f"With {UNGUESSABLE} characters or more, nobody's wrong guesses can keep it out."
        found.append(Diagnosis("admin token", f"is short enough to be guessed\n{advice}"))
    try:
        require_lasting_database(environ)
    except SetupError as error:
        found.append(Diagnosis("database", "would be lost at the next restart", str(error)))
    return [*found, _disk(settings)]


def _disk(settings: ServiceSettings) -> Diagnosis:
    data = settings.data_dir.expanduser().absolute()
    folder = next(path for path in (data, *data.parents) if path.exists())
    free = shutil.disk_usage(folder).free / 2**30
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        return Diagnosis("disk", f"{folder} cannot be written to", "Change its owner, or set AUTODEV_DATA_DIR.")
    cure = f"Free at least {LEAST_FREE_GB} GB, or move AUTODEV_DATA_DIR." if free < LEAST_FREE_GB else ""
    return Diagnosis("disk", f"{free:.0f} GB free for {data}", cure)
