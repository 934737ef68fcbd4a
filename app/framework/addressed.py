"""Events that the service stores for one plugin alone: a schedule is due, a command was given, a writer decided."""

import json

from autodev.app.core.delivery import ADDRESSED, Delivery
from autodev.app.core.task import Json, Subject


def addressed(plugin: str, name: str, key: str, payload: Json) -> Delivery:
    """With a `handler` in the payload, it is for that one only."""
    payload = payload | {"plugin": plugin}
    return Delivery(f"{ADDRESSED}:{name}:{key}", ADDRESSED, f"autodev.{name}", json.dumps(payload).encode(), payload)


def about(subject: Subject, person: str) -> Json:
    """The parts of a payload that say where and who, in GitHub's shape."""
    payload: Json = {"sender": {"login": person, "type": "User"}}
    if repository := subject.repository:
        payload["repository"] = {"id": repository.id, "full_name": repository.name}
        payload["installation"] = {"id": repository.installation_id}
    return payload | ({"issue": {"number": subject.number}} if subject.number else {})
