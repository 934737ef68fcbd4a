import re

import aiohttp
import pytest

from autodev.app.testing.github import Refusal
from autodev.app.testing.github.api.gateway import all_routes
from autodev.app.testing.github.faults import CREATING_CONTENT
from support import downloads


async def test_lists_come_in_pages(api, repo):
    for number in range(105):
        repo.open_issue(f"Issue {number}")
    assert len(await api.get("issues")) == 30
    first = await api("GET", "issues?per_page=500")
    rest = await api("GET", first.headers["Link"].partition(">")[0][1:])
    assert (len(first.json), [issue["number"] for issue in rest.json]) == (100, [5, 4, 3, 2, 1])
    assert 'rel="next"' not in rest.headers["Link"]


async def test_an_unchanged_answer_costs_no_quota(api, repo):
    first = await api("GET", "issues")
    again = await api("GET", "issues", headers={"If-None-Match": first.headers["ETag"]})
    assert (again.status, again.headers["X-RateLimit-Remaining"]) == (304, first.headers["X-RateLimit-Remaining"])
    repo.open_issue("New")
    assert (await api("GET", "issues", headers={"If-None-Match": first.headers["ETag"]})).status == 200


async def test_an_etag_holds_only_for_the_token_that_got_it(api):
    first = await api("GET", "issues")
    await api.sign_in()
    assert (await api("GET", "issues", headers={"If-None-Match": first.headers["ETag"]})).status == 200


async def test_a_wrong_version_or_address_is_refused(api):
    assert (await api("GET", "issues", headers={"X-GitHub-Api-Version": "2020-01-01"})).status == 400
    assert (await api("POST", "/graphql", {"query": "{}"})).status == 404


async def test_the_primary_limit_holds_until_its_reset(api, github, clock):
    github.limits.requests_per_hour = 1
    await api.get("issues")
    refused = await api("GET", "issues")
    assert (refused.status, refused.headers["X-RateLimit-Remaining"]) == (403, "0")
    clock.advance(int(refused.headers["X-RateLimit-Reset"]) - clock.now())
    await api.sign_in()
    assert await api.get("issues") == []


async def test_graphql_has_its_own_budget_and_refuses_with_status_200(api, github, repo, pull, clock):
    async def ask():
        query = f'{{ node(id: "PR_{pull.id}") {{ id }} }}'
        return await api("POST", f"{github.url}/api/graphql", {"query": query})

    github.limits.charge(repo.installation.id, "graphql", 4999)
    last, refused = await ask(), await ask()
    assert "errors" not in last.json
    assert (refused.status, refused.json["errors"][0]["type"]) == (200, "RATE_LIMITED")
    assert (refused.headers["X-RateLimit-Remaining"], refused.headers["X-RateLimit-Resource"]) == ("0", "graphql")
    assert (await api("GET", "issues")).headers["X-RateLimit-Remaining"] == "4999"
    clock.advance(int(refused.headers["X-RateLimit-Reset"]) - clock.now())
    await api.sign_in()
    assert "errors" not in (await ask()).json


def test_the_writes_that_create_content_are_those_that_github_flags():
    def shape(method, template):
        return method, re.sub(r"\{.*?\}", "{}", template)

    flagged = {shape(*operation) for operation in downloads.notifying_operations()}
    served = {(route.method, route.template) for route in all_routes()}
    assert {endpoint for endpoint in served if shape(*endpoint) in flagged} == CREATING_CONTENT


@pytest.mark.parametrize(("all_count", "other_write"), [(False, 200), (True, 403)])
async def test_the_eighty_first_new_issue_of_a_minute_must_wait(api, github, clock, all_count, other_write):
    github.limits.all_writes_count = all_count
    answers = [await api("POST", "issues", {"title": "Hello"}) for _ in range(81)]
    assert [answer.status for answer in answers] == [201] * 80 + [403]
    assert (await api("POST", "issues/1/labels", {"labels": ["bug"]})).status == other_write
    clock.advance(int(answers[-1].headers["Retry-After"]))
    assert (await api("POST", "issues", {"title": "Hello"})).status == 201


async def test_an_endpoint_takes_900_points_a_minute_and_a_write_is_five(api, github, repo, clock):
    repo.open_issue("One")
    answers = [await api("PATCH", "issues/1", {"title": "One"}) for _ in range(181)]
    assert [answer.status for answer in answers] == [200] * 180 + [403]
    github.limits.points_per_minute = 2
    assert [(await api("GET", "issues/1")).status for _ in range(3)] == [200, 200, 403]
    assert [(await api.as_app("GET", "/app")).status for _ in range(3)] == [200, 200, 403]
    github.limits.points_per_minute = 900
    clock.advance(int(answers[-1].headers["Retry-After"]))
    assert (await api("PATCH", "issues/1", {"title": "One"})).status == 200


async def test_rate_limits_can_be_injected(api, github, clock):
    github.throttle(retry_after=7, status=429)
    throttled = await api("GET", "issues")
    assert (throttled.status, throttled.headers["Retry-After"]) == (429, "7")
    github.exhaust_rate_limit(30)
    assert (await api("GET", "issues")).headers["X-RateLimit-Remaining"] == "0"
    clock.advance(31)
    assert await api.get("issues") == []


@pytest.mark.parametrize(("after", "issues"), [(False, 1), (True, 2)])
async def test_a_write_fails_before_or_after_it_lands(api, github, repo, after, issues):
    github.fail("POST", "/issues$", after=after)
    assert [(await api("POST", "issues", {"title": "Hello"})).status for _ in range(2)] == [502, 201]
    assert len(repo.issues) == issues
    assert [(write.status, write.injected) for write in github.writes] == [(502, True), (201, False)]


async def test_a_connection_can_be_cut(api, github, repo):
    github.fail("POST", "/issues$", 0, after=True)
    with pytest.raises(aiohttp.ClientError):
        await api("POST", "issues", {"title": "Hello"})
    assert len(repo.issues) == 1


async def test_hooks_see_each_request_and_may_refuse_it(api, github):
    seen = []

    async def refuse_writes(exchange):
        if exchange.is_write:
            raise Refusal(500)

    async def watch(exchange):
        seen.append((exchange.path, exchange.status))

    github.before.append(refuse_writes)
    github.after.append(watch)
    assert (await api("POST", "issues", {"title": "Hello"})).status == 500
    assert await api.get("issues") == []
    assert seen == [("/repos/acme/project/issues", 200)]


async def test_a_crash_in_a_hook_reaches_the_test(api, github):
    async def broken(exchange):
        raise KeyError("oops")

    github.before.append(broken)
    await api("GET", "issues")
    with pytest.raises(KeyError):
        await github.idle()


async def test_the_whole_api_can_be_down(api, github):
    github.down = True
    assert (await api.as_app("GET", "/app")).status == 503


async def test_a_renamed_repository_redirects(api, repo):
    repo.rename("renamed")
    assert (await api("GET", "issues")).status == 301
    assert (await api("POST", "issues", {"title": "Hello"})).status == 307
    created = await api("POST", "issues", {"title": "Hello"}, follow=True)
    assert created.json["url"].endswith("/repos/acme/renamed/issues/1")


async def test_a_transferred_repository_belongs_to_the_new_installation(api, github, repo):
    github.install("other")
    repo.transfer("other")
    assert (await api("GET", "issues")).status == 404
    assert github.webhooks.named("repository.transferred")[0].payload["installation"]["id"] == repo.installation.id
    await api.sign_in()
    assert (await api.get("/repos/acme/project", follow=True))["full_name"] == "other/project"


async def test_an_archived_repository_is_read_only_and_a_deleted_one_is_gone(api, repo):
    repo.archive()
    assert [(await api("GET", "issues")).status, (await api("POST", "issues", {"title": "Hi"})).status] == [200, 403]
    repo.delete()
    assert (await api("GET", "issues")).status == 404
