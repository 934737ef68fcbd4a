"""Which requests count against which of GitHub's limits, and what the client does when it is refused."""

import json
import re

import pytest

from autodev.app.core.errors import RetryLater
from autodev.app.core.settings import ServiceSettings
from autodev.app.github.api import Rest
from autodev.app.github.app import open_app
from autodev.app.github.rate_limits import ALL_COUNT_SECONDS, REMEMBERED, SLOW_SECONDS, Cost, book_write
from autodev.app.testing.github import Refusal
from autodev.app.testing.github.faults import Fault
from support import downloads

TOO_QUICK = Refusal(422, "Validation Failed", errors=[{"code": "custom", "message": "was submitted too quickly"}])


class Bot:
    """The App's client for a repository with one issue and one pull request."""

    def __init__(self, github, app, repo, ref):
        self.github, self.clock, self.repo, self.client = github, github.clock, repo, app.repository(ref)
        self.rest = Rest(app.installation(ref.installation_id), f"/repos/{ref.name}")

    async def create(self):
        await self.rest.post("/issues/1/comments", body="Hello")

    async def edit(self):
        await self.rest.patch("/issues/1", title="Hello")

    async def read(self):
        await self.rest.get("/issues/1")

    async def query(self):
        await self.rest.graphql("query($id: ID!) { node(id: $id) { id } }", id=f"PR_{self.repo.pulls[0].id}")

    async def insist(self, request):
        """As a job does, which runs again when it is told to."""
        while True:
            try:
                return await request()
            except RetryLater as later:
                self.clock.advance(later.seconds)

    async def seconds_for(self, request, times):
        began = self.clock.now()
        for _ in range(times):
            await self.insist(request)
        return round(self.clock.now() - began)

    def refusals(self):
        return [request for request in self.github.requests if request.status >= 400]


@pytest.fixture
async def bot(harness):
    repo = harness.github.create_repository()
    repo.open_issue("One")
    repo.push("topic", {"a.txt": "a\n"})
    repo.open_pull("topic")
    harness.github.limits.writes_per_minute, harness.github.limits.writes_per_hour = 12, 22
    pace = {"AUTODEV_WRITES_PER_MINUTE": "10", "AUTODEV_WRITES_PER_HOUR": "20", "AUTODEV_WRITE_SPACING_SECONDS": "1"}
    async with open_app(ServiceSettings.load(harness.environ | pace), harness.clock) as app:
        yield Bot(harness.github, app, repo, await app.named(repo.full_name))


def test_the_writes_that_create_content_are_those_that_github_flags():
    paths = downloads.rest_description()["paths"]
    operations = [[method.upper(), path] for path in paths for method in paths[path]]
    ours = [each for each in operations if Cost.of_rest(each[0], re.sub(r"\{.*?\}", "1", each[1])).creates_content]
    assert sorted(ours) == sorted(downloads.notifying_operations())
    assert Cost.of_rest("POST", "/repositories/1/issues").creates_content


@pytest.mark.parametrize(
    ("query", "writes", "creates"),
    [
        ("query($name: String!) { viewer { login } }", False, False),
        ("mutation { updateIssueComment(input: {}) { clientMutationId } }", True, False),
        ("mutation { addComment(input: {}) { clientMutationId } }", True, True),
    ],
)
def test_a_graphql_request_is_judged_by_its_query_alone(query, writes, creates):
    body = json.dumps({"query": query, "variables": {"name": "mutation addComment("}}).encode()
    assert Cost.of_graphql(body) == ("graphql", writes, creates)


async def test_only_writes_that_create_content_are_held_to_the_content_budget(bot):
    assert await bot.seconds_for(bot.create, 20) < 120
    with pytest.raises(RetryLater):
        await bot.create()
    assert await bot.seconds_for(bot.edit, 30) == 30
    assert await bot.seconds_for(bot.create, 1) > 3000
    assert bot.refusals() == []


def test_a_lifted_limit_does_not_make_the_pace_grow_with_writes_that_do_not_count():
    settings, pace = ServiceSettings.load({"AUTODEV_WRITES_PER_HOUR": "1000000"}), {}
    for second in range(2 * REMEMBERED):
        pace = book_write(pace, Cost.of_rest("PATCH", "/repos/acme/project/issues/1"), settings, second)
    assert (len(pace["writes"]), pace["writes"][-1]) == (REMEMBERED + 1, second)


async def test_minting_tokens_is_never_held_to_the_content_budget(bot):
    async def mint():
        bot.github.expire_tokens()
        await bot.read()

    bot.github.throttle("POST", "/access_tokens", times=2)
    await bot.insist(mint)
    assert await bot.seconds_for(mint, 30) < 120


@pytest.mark.parametrize("refusal", [Refusal.secondary_limit(60), Refusal.secondary_limit(None, 429), TOO_QUICK])
async def test_after_a_refusal_writes_wait_and_stay_slower_for_a_while(bot, refusal):
    bot.github.before.append(Fault("PATCH", "", refusal, times=1))
    assert await bot.seconds_for(bot.edit, 1) == 60
    assert await bot.seconds_for(bot.edit, 30) == 60
    bot.clock.advance(SLOW_SECONDS)
    assert await bot.seconds_for(bot.edit, 31) == 30


async def test_if_all_writes_count_that_is_learnt_from_two_refusals_and_later_doubted_again(bot):
    bot.github.limits.all_writes_count = True
    assert await bot.seconds_for(bot.edit, 100) < 5 * 3600
    assert len(bot.refusals()) == 2
    bot.github.limits.all_writes_count = False
    bot.clock.advance(ALL_COUNT_SECONDS)
    assert await bot.seconds_for(bot.edit, 31) == 30


async def test_a_lower_limit_on_new_comments_does_not_put_other_writes_on_the_content_budget(bot):
    bot.github.throttle("POST", "/comments", times=3)
    await bot.insist(bot.create)
    assert await bot.seconds_for(bot.edit, 30) == 60


@pytest.mark.parametrize(("budget", "spent", "other"), [("graphql", "query", "edit"), ("core", "edit", "query")])
async def test_graphql_and_rest_each_go_on_when_the_budget_of_the_other_is_spent(bot, budget, spent, other):
    bot.github.limits.charge(bot.repo.installation.id, budget, 5000)
    bot.github.requests.clear()
    for _ in range(3):
        with pytest.raises(RetryLater) as later:
            await getattr(bot, spent)()
        await getattr(bot, other)()
    assert (len(bot.github.requests), 3500 < later.value.seconds < 3700) == (4, True)
    await bot.insist(getattr(bot, spent))


async def test_a_read_is_conditional_for_as_long_as_its_token_lasts(bot):
    for seconds in (0, 60, 3600, 60):
        bot.clock.advance(seconds)
        await bot.read()
    reads = [request for request in bot.github.requests if request.matches("GET", "/issues/1")]
    asked = [("If-None-Match" in read.headers, read.status) for read in reads]
    assert asked == [(False, 200), (True, 304), (False, 200), (True, 304)]
