"""The events `autodev.NAME`, which the service sends to itself, and stores and handles like any webhook."""

import json

from autodev.app.core.delivery import ADDRESSED, Delivery
from autodev.app.core.task import Json, RepositoryRef, Subject


def announcement(name: str, key: str, payload: Json, repository: RepositoryRef | None = None) -> Delivery:
    """An event for every plugin that asks for it."""
    return _delivery("autodev", name, key, payload | _place(repository))


def addressed(plugin: str, name: str, key: str, payload: Json) -> Delivery:
    """An event for one plugin, such as a due schedule. With a `handler` in the payload, it is for that one only."""
    return _delivery(ADDRESSED, name, key, payload | {"plugin": plugin})


def about(subject: Subject, person: str) -> Json:
    """The parts of a payload that say where and who, in GitHub's shape."""
    issue = {"issue": {"number": subject.number}} if subject.number else {}
    return {"sender": {"login": person, "type": "User"}} | _place(subject.repository) | issue


def _place(repository: RepositoryRef | None) -> Json:
    if repository is None:
        return {}
    named = {"id": repository.id, "full_name": repository.name}
    return {"repository": named, "installation": {"id": repository.installation_id}}


def _delivery(source: str, name: str, key: str, payload: Json) -> Delivery:
    return Delivery(f"{source}:{name}:{key}", source, f"autodev.{name}", json.dumps(payload).encode(), payload)
