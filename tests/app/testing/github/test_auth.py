import json
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa

from autodev.app.testing.github import FakeGitHub
from support import ROOT

MANIFEST = {"url": "https://example.com", "redirect_url": "http://127.0.0.1/done"}


def test_defaults_are_those_of_the_manifest(tmp_path):
    manifest = yaml.safe_load((ROOT / "manifest.yml").read_text())
    github = FakeGitHub(tmp_path)
    assert (github.permissions, github.events) == (manifest["default_permissions"], set(manifest["default_events"]))


@pytest.mark.parametrize(("claim", "offset"), [("iat", 30), ("exp", -1), ("exp", 700), ("iss", 0)])
async def test_a_jwt_with_a_wrong_claim_is_refused(api, clock, claim, offset):
    value = "1" if claim == "iss" else int(clock.now()) + offset
    assert (await api("GET", "/app", token=api.jwt(**{claim: value}))).status == 401


async def test_only_the_apps_key_signs_a_jwt(api, github):
    claims = jwt.decode(api.jwt(iss=github.client_id), options={"verify_signature": False})
    assert (await api("GET", "/app", token=jwt.encode(claims, github.private_key, "RS256"))).status == 200
    other = rsa.generate_private_key(65537, 2048)
    assert (await api("GET", "/app", token=jwt.encode(claims, other, "RS256"))).status == 401


async def test_jwts_and_tokens_do_not_stand_in_for_each_other(api):
    assert (await api("GET", "/app")).status == 401
    assert (await api.as_app("GET", "issues")).status == 401


async def test_a_token_lasts_an_hour(api, clock):
    clock.advance(3500)
    assert (await api("GET", "issues")).status == 200
    clock.advance(101)
    assert (await api("GET", "issues")).status == 401


async def test_tokens_can_expire_early(api, github):
    github.expire_tokens()
    assert (await api("GET", "issues")).status == 401
    await api.sign_in()
    assert (await api("GET", "issues")).status == 200


async def test_a_narrowed_token_reaches_no_further(api, github, repo):
    github.create_repository("sibling")
    await api.sign_in(repository_ids=[repo.id], permissions={"contents": "read"})
    assert (await api("GET", "contents/README.md")).status == 200
    assert (await api("POST", "git/blobs", {"content": ""})).status == 403
    assert (await api("GET", "issues")).status == 403
    assert (await api("GET", "/repos/acme/sibling")).status == 404


async def test_a_token_cannot_exceed_the_grant(api, github):
    foreign = github.create_repository(owner="other")
    assert (await api.mint(repository_ids=[foreign.id])).status == 422
    assert (await api.mint(permissions={"actions": "write"})).status == 422


async def test_anyone_reads_a_public_repository_but_does_not_write(api, github):
    github.create_repository("open", owner="other", private=False)
    assert (await api("GET", "/repos/other/open/issues", token="")).status == 200
    assert (await api("POST", "/repos/other/open/issues", {"title": "Hello"})).status == 403
    assert (await api("GET", "/repos/other/open/collaborators/maintainer/permission")).status == 403


async def test_suspension_stops_the_api_and_the_events(api, github, repo):
    installation = repo.installation
    installation.suspend()
    repo.open_issue("Unheard")
    assert [(await api.mint()).status, (await api("GET", "issues")).status] == [403, 403]
    installation.unsuspend()
    assert (await api("GET", "issues")).status == 200
    installation.uninstall()
    assert (await api.as_app("POST", f"/app/installations/{installation.id}/access_tokens")).status == 404
    assert (await api("GET", "issues")).status == 401
    github.install("acme")
    assert [event.action for event in github.webhooks.events] == ["suspend", "unsuspend", "deleted", "created"]


@pytest.mark.parametrize(("role", "permission"), [("maintain", "write"), ("triage", "read"), ("admin", "admin")])
async def test_a_teams_role_counts_for_its_members(api, github, repo, role, permission):
    github.add_team("core", ["member"])
    repo.set_role("acme/core", role)
    answer = await api.get("collaborators/member/permission")
    assert (answer["permission"], answer["role_name"]) == (permission, role)


async def test_team_membership_needs_its_own_permission(api, github):
    github.add_team("core", ["member"])
    assert (await api("GET", "/orgs/acme/teams/core/memberships/member")).status == 403
    await api.grant(members="read")
    assert (await api("GET", "/orgs/acme/teams/core/memberships/member")).status == 200
    assert (await api("GET", "/orgs/acme/teams/core/memberships/stranger")).status == 404


async def register(api, manifest):
    url = f"{api.github.url}/organizations/acme/settings/apps/new?state=abc"
    async with api.session.post(url, data={"manifest": json.dumps(manifest)}, allow_redirects=False) as response:
        return response.status, dict(parse_qsl(urlsplit(response.headers.get("Location", "")).query))


async def test_a_manifest_code_works_once(api, github):
    status, query = await register(api, MANIFEST | {"default_permissions": {"issues": "write"}})
    assert (status, query["state"]) == (302, "abc")
    app = (await api("POST", f"/app-manifests/{query['code']}/conversions", token="")).json
    assert (app["pem"], app["webhook_secret"]) == (github.private_key, None)
    assert app["permissions"] == {"issues": "write", "metadata": "read"}
    assert (await api("POST", f"/app-manifests/{query['code']}/conversions", token="")).status == 404


@pytest.mark.parametrize(
    "change",
    [{"url": ""}, {"default_events": ["installation"]}, {"hook_attributes": {"url": "http://localhost/"}}, {"x": 1}],
)
async def test_a_wrong_manifest_is_refused(api, change):
    assert await register(api, MANIFEST | change) == (422, {})
