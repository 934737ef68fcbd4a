import json
from dataclasses import dataclass
from typing import Any

import aiohttp
import jwt
import pytest
from aiohttp import web

from autodev.app.testing.clock import ManualClock
from autodev.app.testing.github import FakeGitHub
from autodev.app.testing.github.host import app_key
from support import openapi


@dataclass
class Answer:
    status: int
    headers: Any
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def text(self):
        return self.data.decode()


class Client:
    """Plain HTTP, so that nothing here leans on AutoDev's own client. A relative path is below the repository."""

    def __init__(self, github, session, repo):
        self.github, self.session, self.repo, self.token = github, session, repo, None

    def jwt(self, **claims):
        now = int(self.github.clock.now())
        claims = {"iat": now - 60, "exp": now + 540, "iss": str(self.github.app_id)} | claims
        return jwt.encode(claims, app_key(), "RS256")

    async def __call__(self, method, path, body=None, *, token=None, headers=None, follow=False):
        if not path.startswith("http"):
            path = self.github.api_url + (path if path.startswith("/") else f"/repos/acme/project/{path}")
        token = self.token if token is None else token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        async with self.session.request(method, path, json=body, headers=headers, allow_redirects=follow) as response:
            return Answer(response.status, response.headers, await response.read())

    async def get(self, path, **options):
        answer = await self("GET", path, **options)
        assert answer.status == 200, answer
        return answer.json

    async def as_app(self, method, path, body=None):
        return await self(method, path, body, token=self.jwt())

    async def mint(self, **narrowing):
        return await self.as_app("POST", f"/app/installations/{self.repo.installation.id}/access_tokens", narrowing)

    async def sign_in(self, **narrowing):
        self.token = (await self.mint(**narrowing)).json["token"]

    async def grant(self, **permissions):
        self.repo.installation.accept_permissions(permissions)
        await self.sign_in()

    async def graphql(self, query, **variables):
        return (await self("POST", f"{self.github.url}/api/graphql", {"query": query, "variables": variables})).json

    async def commit(self, files, parent="main", **fields):
        base = self.repo.resolve(parent)
        entries = [{"path": path, "mode": "100644", "content": content} for path, content in files.items()]
        tree = (await self("POST", "git/trees", {"base_tree": base.tree, "tree": entries})).json["sha"]
        body = {"message": "Change", "tree": tree, "parents": [base.sha], **fields}
        return (await self("POST", "git/commits", body)).json["sha"]


@pytest.fixture
def clock():
    return ManualClock(1_800_000_000)


@pytest.fixture
async def github(tmp_path, clock):
    async with FakeGitHub(tmp_path / "github", clock=clock) as github:
        github.events |= {"push", "delete", "pull_request_review_comment"}
        yield github
    # Tests send wrong requests on purpose, but the stand-in must accept none of them.
    assert openapi.problems(exchange for exchange in github.requests if _accepted(exchange)) == []
    assert openapi.webhook_problems(github.webhooks.events) == []


def _accepted(exchange):
    return exchange.status < 300 and exchange.path != "/graphql"


@pytest.fixture
def repo(github):
    return github.create_repository("project", {"README.md": "# Project\n", "src/lines.txt": "line\n" * 30})


@pytest.fixture
def pull(repo):
    repo.push("topic", {"src/lines.txt": "first\n" + "line\n" * 30 + "last\n"}, by="contributor")
    return repo.open_pull("topic", by="contributor")


@pytest.fixture
async def api(github, repo):
    async with aiohttp.ClientSession() as session:
        client = Client(github, session, repo)
        await client.sign_in()
        yield client


@pytest.fixture
async def received(github, aiohttp_server):
    """The headers and body of each webhook that arrives."""
    arrivals = []

    async def receive(request):
        arrivals.append((request.headers, await request.read()))
        return web.Response(status=202)

    app = web.Application()
    app.router.add_post("/hook", receive)
    github.webhook_url = str((await aiohttp_server(app)).make_url("/hook"))
    return arrivals
