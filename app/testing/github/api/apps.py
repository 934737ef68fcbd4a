"""Endpoints about the App, its installations, its deliveries, and people."""

import secrets
from collections.abc import Iterator
from itertools import islice

from autodev.app.testing.github.api.call import ANYONE, APP, INSTALLATION, PERSON, Call, Reply, Routes
from autodev.app.testing.github.contents import ROLES
from autodev.app.testing.github.faults import HOUR
from autodev.app.testing.github.host import SUSPENDED, Installation, Token, allows
from autodev.app.testing.github.refusals import Json, Refusal, not_accessible, not_found
from autodev.app.testing.github.repository import Repository
from autodev.app.testing.github.shapes import timestamp
from autodev.app.testing.github.webhooks import Delivery

routes = Routes("")
DELIVERY_WINDOW = 72 * HOUR
LEAST_ROLE = {"pull": "read", "triage": "triage", "push": "write", "maintain": "maintain", "admin": "admin"}


@routes.on("GET", "/app", APP)
def get_app(call: Call) -> Json:
    github = call.github
    granted = {"permissions": dict(github.permissions), "events": sorted(github.events)}
    counted = {"client_id": github.client_id, "installations_count": len(github.installations)}
    return github.app_json(github.slug) | granted | counted


@routes.on("POST", "/app-manifests/{code}/conversions", ANYONE)
def convert_manifest(call: Call) -> Reply:
    """The stand-in's one App takes on the manifest's permissions and events."""
    github = call.github
    expires_at, manifest = call.site.manifest_codes.pop(call.params["code"], (0, {}))
    if github.clock.now() >= expires_at:
        raise not_found()
    github.permissions = {"metadata": "read"} | manifest.get("default_permissions", {})
    github.events = set(manifest.get("default_events", ()))
    secret = github.webhook_secret if "hook_attributes" in manifest else None
    call.people.callback_urls = list(manifest.get("callback_urls", ()))
    credentials = {"pem": github.private_key, "webhook_secret": secret, "client_secret": call.people.client_secret}
    return Reply(201, get_app(call) | credentials)


@routes.on("GET", "/app/installations", APP)
def list_installations(call: Call) -> Reply:
    return call.page(list(call.github.installations.values()), Installation.json)


@routes.on("POST", "/app/installations/{id}/access_tokens", APP)
def mint_token(call: Call) -> Reply:
    github, now = call.github, call.github.clock.now()
    installation = call.by_id(github.installations.values())
    if installation.suspended_at:
        raise Refusal(403, SUSPENDED)
    permissions = {"metadata": "read"} | (call.body.get("permissions", dict) or installation.permissions)
    if not all(allows(installation.permissions, *wanted) for wanted in permissions.items() if wanted[0] != "metadata"):
        raise Refusal(422, "The permissions requested are not granted to this installation.")
    chosen = _chosen_repositories(call, installation)
    token = Token(installation, permissions, {repo.id for repo in chosen} or None, now + HOUR)
    secret = f"ghs_{github.app_id}_" + ".".join(secrets.token_urlsafe(size) for size in (27, 290, 64))
    github.tokens[secret] = token
    shown = {"token": secret, "expires_at": timestamp(token.expires_at), "permissions": permissions}
    listed = {"repositories": [repo.json() for repo in chosen]} if chosen else {}
    return Reply(201, shown | listed | {"repository_selection": "selected"})


def _chosen_repositories(call: Call, installation: Installation) -> list[Repository]:
    wanted = (call.body.get("repository_ids", list) or []) + (call.body.get("repositories", list) or [])
    covered = [repo for repo in call.github.repositories if repo.installation is installation]
    known = {key: repo for repo in covered for key in (repo.id, repo.name)}
    if len(wanted) > 500 or not all(key in known for key in wanted):
        raise Refusal(
            422, "There is at least one repository that does not exist or is not accessible to the parent installation."
        )
    return [known[key] for key in wanted]


@routes.on("GET", "/installation/repositories", INSTALLATION)
def list_repositories(call: Call) -> Reply:
    covered = [repo for repo in call.github.repositories if call.token and call.token.covers(repo)]
    return call.page(covered, Repository.json, "repositories", repository_selection="selected")


@routes.on("GET", "/app/hook/config", APP)
def get_hook_config(call: Call) -> Json:
    return {"url": call.github.webhook_url or "", "content_type": "json", "secret": "********", "insecure_ssl": "0"}


def _recent_deliveries(call: Call) -> Iterator[Delivery]:
    oldest = call.github.clock.now() - DELIVERY_WINDOW
    return (delivery for delivery in reversed(call.github.webhooks.deliveries) if delivery.at >= oldest)


def _delivery(delivery: Delivery) -> Json:
    event, payload = delivery.event, delivery.event.payload
    return {
        "id": delivery.id,
        "guid": event.guid,
        "event": event.type,
        "action": event.action,
        "delivered_at": timestamp(delivery.at),
        "redelivery": delivery.redelivery,
        "duration": 0.01,
        "status": delivery.status,
        "status_code": delivery.status_code,
        "installation_id": payload.get("installation", {}).get("id"),
        "repository_id": payload.get("repository", {}).get("id"),
    }


@routes.on("GET", "/app/hook/deliveries", APP)
def list_deliveries(call: Call) -> Reply:
    deliveries = _recent_deliveries(call)
    if cursor := call.query.get("cursor"):
        if not cursor.removeprefix("v1_").isdecimal():
            raise Refusal(400, "Invalid cursor")
        newest = int(cursor.removeprefix("v1_"))
        deliveries = (delivery for delivery in deliveries if delivery.id <= newest)
    if status := call.query.get("status"):  # A delivery that timed out has neither.
        codes = range(400, 600) if status == "failure" else range(200, 400)
        deliveries = (delivery for delivery in deliveries if delivery.status_code in codes)
    shown, rest = list(islice(deliveries, call.per_page)), next(deliveries, None)
    links = {"Link": call.link("next", cursor=f"v1_{rest.id}")} if rest else {}
    return Reply(200, [_delivery(delivery) for delivery in shown], links)


@routes.on("GET", "/app/hook/deliveries/{id}", APP)
def get_delivery(call: Call) -> Json:
    delivery = call.by_id(_recent_deliveries(call))
    request = {"headers": call.github.webhooks.headers(delivery.event), "payload": delivery.event.payload}
    return _delivery(delivery) | {"request": request, "response": {"headers": {}, "payload": ""}}


@routes.on("POST", "/app/hook/deliveries/{id}/attempts", APP)
def redeliver(call: Call) -> Reply:
    call.github.webhooks.repeat(call.by_id(_recent_deliveries(call)).event)
    return Reply(202, {})


@routes.on("GET", "/users/{login}", ANYONE)
def get_user(call: Call) -> Json:
    account = call.github.accounts.get(call.params["login"].lower())
    if not account or account.deleted:
        raise not_found()
    return call.github.user_json(account.login) | {"name": None, "email": None}


@routes.on("GET", "/orgs/{org}/teams/{slug}/memberships/{login}", INSTALLATION)
def get_membership(call: Call) -> Json:
    if not (call.token and call.token.installation.owner == call.params["org"] and call.may("members", "read")):
        raise not_accessible()
    if call.params["login"] not in call.github.teams.get("{org}/{slug}".format_map(call.params), ()):
        raise not_found()
    return {"url": call.github.api_url + call.exchange.path, "role": "member", "state": "active"}


def _reachable(call: Call) -> list[Repository]:
    login = call.params[PERSON]
    return [repo for repo in call.github.repositories if repo.installation and repo.role_of(login) != "none"]


@routes.on("GET", "/user", PERSON)
def get_person(call: Call) -> Json:
    return call.github.user_json(call.params[PERSON])


@routes.on("GET", "/user/installations", PERSON)
def list_installations_of_person(call: Call) -> Reply:
    installations = dict.fromkeys(repo.installation for repo in _reachable(call) if repo.installation)
    return call.page(list(installations), Installation.json, "installations")


@routes.on("GET", "/user/installations/{id}/repositories", PERSON)
def list_repositories_of_person(call: Call) -> Reply:
    def show(repo: Repository) -> Json:
        rank = ROLES.index(repo.role_of(call.params[PERSON]))
        granted = {name: rank >= ROLES.index(role) for name, role in LEAST_ROLE.items()}
        return repo.json() | {"permissions": granted}

    installation = call.by_id(call.github.installations.values())
    if not (covered := [repo for repo in _reachable(call) if repo.installation is installation]):
        raise not_found()
    return call.page(covered, show, "repositories", repository_selection="selected")
