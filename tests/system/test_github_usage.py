"""How much AutoDev asks of GitHub, and how little it needs from it."""

import pytest

from autodev.app.testing.model import Gate
from support import downloads
from support.world import (
    CODER,
    PLANNER,
    REVIEWER,
    approve,
    done,
    plan,
    write,
)

pytestmark = pytest.mark.no_test_command


async def test_a_straight_task_takes_at_most_22_writes_and_50_requests(world):
    """The agents are held until each state is published, so that no write is saved by coalescing."""
    gates = {"planning": Gate(), "coding": Gate(), "reviewing": Gate()}
    world.model.script(PLANNER, gates["planning"], plan())
    world.model.script(CODER, gates["coding"], write("hello\n"), done())
    world.model.script(REVIEWER, gates["reviewing"], approve())

    async def open_gate(exchange):
        for headline, gate in gates.items():
            if exchange.is_write and f"AutoDev · {headline}" in str(exchange.body):
                gate.release()

    issue = world.repository(tested=True).open_issue("Fix the greeting")
    await world.settle()
    await world.restart()  # So that the tokens are counted too.
    world.github.after.append(open_gate)
    world.github.requests.clear()
    issue.label("auto-dev")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    issue.repo.pulls[0].merge()
    await world.until(issue, "COMPLETED")

    polls = r"/actions/runs$|/status$|/rules/branches/|/branches/main$|/app/hook/deliveries"
    counted = [
        request
        for request in world.github.requests
        if not request.matches("GET", polls) and request.query.get("filter") != "latest"
    ]
    print(f"{len(world.github.writes)} writes, {len(counted)} requests")
    assert len(issue.comments[0].earlier_bodies) == 5
    assert len(world.github.writes) <= 22
    assert len(counted) <= 50


async def test_tokens_are_cached_renewed_and_narrowed(world):
    issue, pull = await world.handed_over()

    def minted():
        return [request.body for request in world.github.requests if request.path.endswith("access_tokens")]

    assert sorted(minted(), key=str) == [{"permissions": {"contents": "read"}}, {"repository_ids": [issue.repo.id]}]
    await world.wait(3600)
    assert len(minted()) == 3
    assert not [request for request in world.github.requests if request.status == 401]

    world.github.expire_tokens()
    assert "waiting for your review" in await world.command(pull, "/autodev status")


@pytest.mark.faults
@pytest.mark.settings(AUTODEV_WRITES_PER_MINUTE="10", AUTODEV_WRITES_PER_HOUR="11")
async def test_if_github_counts_all_writes_as_content_nothing_is_lost_or_doubled_and_it_is_not_hammered(world):
    limits = world.github.limits
    limits.writes_per_minute, limits.writes_per_hour, limits.all_writes_count = 11, 12, True
    issues = [world.labelled(world.repository(name)) for name in ("one", "two", "three")]
    for issue in issues:
        await world.published(issue)
        world.assert_one_of_each(issue)
    assert (len(world.asked(PLANNER)), len(world.asked(CODER))) == (3, 6)
    # Three tasks can each have a write under way when a refusal comes.
    refused = [request.at for request in world.github.requests if request.status in (403, 429)]
    assert len({round(at) for at in refused}) == 2
    assert len(refused) <= 6


@pytest.mark.settings(AUTODEV_CATCH_UP_SECONDS="15")
async def test_it_works_behind_a_firewall(world):
    world.github.webhook_url = None
    issue = world.labelled()
    await world.published(issue)
    world.assert_one_of_each(issue)
    issue.comment("/autodev cancel")
    await world.wait(15)
    assert await world.state(issue) == "CANCELLED"


@pytest.mark.settings(AUTODEV_ALLOWED_REPOS="*/*", AUTODEV_JOB_ATTEMPTS="1")
async def test_the_handlers_take_githubs_own_example_payloads(world):
    repo = world.repository()
    issue = repo.open_issue("One")
    repo.push("feature", {"other.txt": "x\n"})
    pull = repo.open_pull("feature")
    sent = 0
    for kind, examples in downloads.webhook_examples().items():
        for payload in examples:
            if not world.harness.service.plugins.wanting(f"{kind}.{payload.get('action')}"):
                continue
            # Only what says where the event belongs is changed, so that each handler runs to its end.
            payload = payload | {"installation": {"id": repo.installation.id}}
            if "repository" in payload:
                payload["repository"] = payload["repository"] | {"id": repo.id, "full_name": repo.full_name}
            for part, number in (("issue", issue.number), ("pull_request", pull.number)):
                if part in payload:
                    payload[part] = payload[part] | {"number": number}
            repo.set_role(payload["sender"]["login"], "write")
            world.github.webhooks.send(kind, payload)
            sent += 1
    await world.settle()
    assert sent > 50
    assert await world.retrying() == []
