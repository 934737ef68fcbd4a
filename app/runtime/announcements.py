"""Events that the service sends to itself, and stores and handles like any webhook."""

import json

from autodev.app.core.delivery import Delivery
from autodev.app.core.task import Json, RepositoryRef


def announcement(name: str, key: str, payload: Json, repository: RepositoryRef | None = None) -> Delivery:
    if repository:
        place = {"id": repository.id, "full_name": repository.name}
        payload = payload | {"repository": place, "installation": {"id": repository.installation_id}}
    return Delivery(f"autodev:{name}:{key}", "autodev", f"autodev.{name}", json.dumps(payload).encode(), payload)
