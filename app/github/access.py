"""Telling a missing thing from a repository that is out of reach. GitHub answers alike for both."""

from collections.abc import Mapping

from autodev.app.core.task import RepositoryRef
from autodev.app.github.api import Client, Credential, NoAccess, Transport
from autodev.app.github.limits import Limits
from autodev.app.github.rest import JSON
from autodev.app.github.usage import Response

DENIED = (403, 404)


class RepositoryClient(Client):
    """Otherwise a passing loss of access would read as no configuration, no such writer or no required checks."""

    def __init__(self, transport: Transport, credential: Credential, limits: Limits, ref: RepositoryRef) -> None:
        super().__init__(transport, credential, limits, ref.id)
        self._name = ref.name

    async def _request(self, method: str, url: str, headers: Mapping[str, str], body: bytes = b"") -> Response:
        response = await super()._request(method, url, headers, body)
        if response[0] in DENIED:
            asking = {"user-agent": self.requester, "accept": JSON}
            status, _, _ = await super()._request("GET", f"{self.base_url}/repos/{self._name}", asking)
            if status in DENIED:
                raise NoAccess(f"AutoDev has no access to {self._name}: GitHub answers {status}.")
        return response
