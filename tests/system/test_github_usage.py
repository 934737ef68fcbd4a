"""How much AutoDev asks of GitHub, and how little it needs from it."""

import asyncio

import pytest

from autodev.app.store import jobs, schema
from autodev.app.testing.github import Refusal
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


async def slowly_to_merge(world, repo):
    """Take an issue from label to merge, with time for each state to be shown, so that no write is saved by haste."""
    gates = [Gate(), Gate(), Gate()]
    world.model.script(PLANNER, gates[0], plan())
    world.model.script(CODER, gates[1], write(f"hello {len(repo.pulls)}\n"), done())
    world.model.script(REVIEWER, gates[2], approve())

    async def let_pass(gate, seconds):
        await gate.reached.wait()
        while await world.harness.service.database.read(jobs.describe, schema.jobs.c.kind == "publish"):
            pass
        shown = (world.status(issue), issue.labels[1:])
        world.clock.advance(seconds)
        gate.release()
        return shown

    issue = repo.open_issue("Fix the greeting")
    await world.settle()
    world.github.requests.clear()
    issue.label("auto-dev")
    acknowledged, planned = await let_pass(gates[0], 20), await let_pass(gates[1], 180)
    assert ("AutoDev · working" in acknowledged[0], acknowledged[1]) == (True, ["autodev:working"])
    assert "Correct the greeting." in planned[0]

    await world.until(issue, "WAITING_TESTS")
    ci = repo.add_run((pull := repo.pulls[-1]).head_sha, jobs={"test": None})
    await world.wait(480)
    ci.jobs["test"].finish()
    await asyncio.gather(world.until(issue, "WAITING_HUMAN_REVIEW"), let_pass(gates[2], 20))
    assert ("waiting for your review" in world.status(issue), issue.labels[1:]) == (True, ["autodev:review"])
    assert (pull.draft, world.commit_status(pull)) == (False, "success")

    pull.merge()
    await world.until(issue, "COMPLETED")
    assert ("AutoDev · done" in world.status(issue), issue.labels[1:], list(repo.branches)) == (True, [], ["main"])


async def test_a_straight_task_takes_14_writes_and_at_most_50_requests(world):
    repo = world.repository(ci=False, tested=True)
    repo.require_checks("test")
    await slowly_to_merge(world, repo)
    assert len(world.github.writes) == 15  # A repository's first task also creates the label `autodev:review`.

    await world.restart()  # So that the tokens are counted too.
    await slowly_to_merge(world, repo)
    polls = r"/actions/runs$|/status$|/rules/branches/|/branches/main$|/app/hook/deliveries"
    counted = [
        request
        for request in world.github.requests
        if not request.matches("GET", polls) and request.query.get("filter") != "latest"
    ]
    print(f"{len(world.github.writes)} writes, {len(counted)} requests")
    assert len(world.github.writes) == 14
    assert len(counted) <= 50


@pytest.mark.faults
@pytest.mark.parametrize("trouble", ["refused", "answer lost", "budget spent", "comment deleted", "label taken off"])
async def test_the_comment_and_label_come_right_whatever_befalls_their_one_write(world, trouble):
    issue, pull = await world.handed_over()
    issue.label("theirs")

    async def fail(exchange):
        if "updateIssueComment" in str(exchange.body):
            raise Refusal(403 if trouble == "refused" else 502)

    if trouble == "budget spent":
        world.github.limits.charge(issue.repo.installation.id, "graphql", 5000)
    elif trouble == "comment deleted":
        issue.comments[0].delete()
    elif trouble == "label taken off":
        issue.unlabel("autodev:review")
    else:
        (world.github.before if trouble == "refused" else world.github.after).append(fail)
    pull.merge()
    await world.wait(10)
    assert ("AutoDev · done" in world.status(issue), issue.labels) == (True, ["auto-dev", "theirs"])


async def test_a_pull_request_that_is_no_draft_has_a_pending_status_until_it_is_handed_over(world):
    _, pull = await world.drafted(config="draft: false")
    assert (pull.draft, world.commit_status(pull)) == (False, "pending")


async def test_a_draft_that_a_person_marks_ready_has_a_pending_status_until_it_is_handed_over(world):
    _, pull = await world.drafted(ci=False)
    pull.repo.add_check(pull.head_sha, "test")
    pull.mark_ready()
    await world.wait(60)
    assert (pull.draft, world.commit_status(pull)) == (False, "pending")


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


async def refusals_in_three_tasks_when_all_writes_count(world):
    limits = world.github.limits
    limits.writes_per_minute, limits.writes_per_hour, limits.all_writes_count = 11, 12, True
    issues = [world.labelled(world.repository(name)) for name in ("one", "two", "three")]
    for issue in issues:
        await world.published(issue)
        world.assert_one_of_each(issue)
    assert (len(world.asked(PLANNER)), len(world.asked(CODER))) == (3, 6)
    return [request for request in world.github.requests if request.status in (403, 429)]


@pytest.mark.faults
@pytest.mark.settings(AUTODEV_WRITES_PER_MINUTE="10", AUTODEV_WRITES_PER_HOUR="11")
async def test_if_github_counts_all_writes_as_content_nothing_is_lost_or_doubled_and_it_is_not_hammered(world):
    # Each task can have a write under way at each of the two refusals that tell.
    assert 2 <= len(await refusals_in_three_tasks_when_all_writes_count(world)) <= 6


# One step at a time: side by side, one write's pause moves the test clock while another is on its way.
@pytest.mark.faults
@pytest.mark.settings(AUTODEV_WRITES_PER_MINUTE="10", AUTODEV_WRITES_PER_HOUR="11", AUTODEV_CONCURRENCY="1")
async def test_two_refused_writes_that_create_no_content_tell_that_and_no_write_is_refused_after_them(world):
    refused = await refusals_in_three_tasks_when_all_writes_count(world)
    assert [bool(request.matches("POST", "/(comments|pulls)$")) for request in refused] == [False, True, False]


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
