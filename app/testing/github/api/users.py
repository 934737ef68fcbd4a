"""Endpoints about the person whose token is used."""

from autodev.app.testing.github import render
from autodev.app.testing.github.api.call import Call, Reply, Routes
from autodev.app.testing.github.refusals import Json, not_found
from autodev.app.testing.github.repository import ROLES, Repository

PERSON = "person"
LEAST_ROLE = {"pull": "read", "triage": "triage", "push": "write", "maintain": "maintain", "admin": "admin"}

routes = Routes("/user")


def _reachable(call: Call) -> list[Repository]:
    login = call.params[PERSON]
    return [repo for repo in call.github.repositories if repo.installation and repo.role_of(login) != "none"]


@routes.on("GET", "", PERSON)
def get_person(call: Call) -> Json:
    return render.user(call.github, call.params[PERSON])


@routes.on("GET", "/installations", PERSON)
def list_installations(call: Call) -> Reply:
    installations = dict.fromkeys(repo.installation for repo in _reachable(call) if repo.installation)
    return call.page(list(installations), render.installation, "installations")


@routes.on("GET", "/installations/{id}/repositories", PERSON)
def list_repositories(call: Call) -> Reply:
    def show(repo: Repository) -> Json:
        rank = ROLES.index(repo.role_of(call.params[PERSON]))
        granted = {name: rank >= ROLES.index(role) for name, role in LEAST_ROLE.items()}
        return render.repository(repo) | {"permissions": granted}

    installation = call.by_id(call.github.installations.values())
    if not (covered := [repo for repo in _reachable(call) if repo.installation is installation]):
        raise not_found()
    return call.page(covered, show, "repositories", repository_selection="selected")
