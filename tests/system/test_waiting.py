"""Waiting pull requests are watched through GraphQL, and their tasks make a full look only when there is cause."""

import pytest

from autodev.app.core.task import RepositoryRef
from autodev.app.github import graphql
from autodev.app.store import kill_switch, schema
from autodev.app.testing.github.refusals import Refusal
from autodev.handlers.task.decisions import DAY
from support.world import CODER, FIXER, answered, done, write

pytestmark = pytest.mark.no_test_command
HOUR = 3600


def rest_reads(world):
    return [request for request in world.github.requests if request.matches("GET", "^/repos/")]


def glances(world):
    return [request for request in world.github.requests if "Glance" in str(request.body)]


async def handed_over_unheard(world, **options):
    issue, pull = await world.handed_over(**options)
    world.github.webhooks.drop()
    world.github.requests.clear()
    return issue, pull


async def test_one_query_covers_a_repository_and_wakes_only_the_task_that_changed(world, monkeypatch):
    repo = world.repository()
    (first, _), (second, pull) = await world.handed_over(repo), await handed_over_unheard(world, repo=repo)
    await world.wait(HOUR)
    assert (len(glances(world)), rest_reads(world), world.github.writes) == (1, [], [])

    monkeypatch.setattr(graphql, "PAGE", 3)
    pull.close()
    await world.wait(HOUR)
    assert (await world.state(first), await world.state(second)) == ("WAITING_HUMAN_REVIEW", "CANCELLED")
    assert not [read for read in rest_reads(world) if read.path.endswith(f"/issues/{first.number}")]


@pytest.mark.parametrize(
    ("deed", "state"),
    [
        (lambda issue, pull: pull.merge(), "COMPLETED"),
        (lambda issue, pull: issue.close(), "CANCELLED"),
        (lambda issue, pull: issue.delete(), "CANCELLED"),
        (lambda issue, pull: issue.unlabel("auto-dev"), "CANCELLED"),
        (lambda issue, pull: pull.push({"other.txt": "four\n"}), "WAITING_TESTS"),
    ],
    ids=["merge", "issue closed", "issue deleted", "label removed", "push"],
)
@pytest.mark.faults
async def test_what_no_webhook_told_is_noticed_within_the_hour(world, deed, state):
    issue, pull = await handed_over_unheard(world)
    deed(issue, pull)
    await world.wait(HOUR)
    assert await world.state(issue) == state


@pytest.mark.parametrize(
    "deed",
    [
        lambda pull: pull.repo.add_check(pull.head_sha, "late", "failure", text="greeting.txt:1: error: too quiet"),
        lambda pull: pull.repo.push("main", {"greeting.txt": "hi\n"}),
    ],
    ids=["check", "conflict"],
)
@pytest.mark.faults
async def test_a_late_failure_or_a_conflict_that_no_webhook_told_is_mended(world, deed):
    _, pull = await handed_over_unheard(world)
    world.model.script(FIXER, write("hello there\n"), done())
    deed(pull)
    await world.wait(HOUR)
    assert pull.repo.read(pull.head, "greeting.txt") == "hello there\n"


@pytest.mark.faults
async def test_a_workflow_that_could_not_start_is_noticed_though_it_has_no_check(world):
    issue, pull = await handed_over_unheard(world)
    pull.repo.add_run(pull.head_sha, "Nightly", conclusion="startup_failure")
    await world.wait(HOUR)
    assert (await world.data(issue)).ci.verdict.status == "failed"


@pytest.mark.settings(AUTODEV_CATCH_UP_SECONDS="300")
@pytest.mark.faults
async def test_a_lost_review_comes_from_the_delivery_log(world):
    _, pull = await handed_over_unheard(world)
    world.model.script(CODER, write("hello there\n"), answered)
    pull.request_changes("Say who is greeted.")
    await world.wait(300)
    assert pull.repo.read(pull.head, "greeting.txt") == "hello there\n"


async def test_glances_thin_out_with_age_and_the_reminder_comes_on_time(world):
    issue, pull = await handed_over_unheard(world)
    week_ends = (await world.data(issue)).work.active_at + 7 * DAY
    await world.wait(3 * DAY + HOUR)
    world.github.requests.clear()
    for _ in range(24):
        await world.wait(HOUR / 4)
    assert len(glances(world)) == 1
    await world.wait(week_ends - world.clock.now() - 1)
    assert (world.said(pull), rest_reads(world)) == ([], [])
    await world.wait(2)
    assert len(world.said(pull)) == 1
    assert any(read.path.endswith("/check-runs") for read in rest_reads(world))  # The weekly full look.


async def test_a_glance_that_fell_due_in_a_pause_is_made_after_it(world):
    issue, pull = await handed_over_unheard(world)
    write = world.harness.service.database.write
    await world.wait(3 * DAY - 2 * HOUR)  # By now, glances are six hours apart.
    await write(kill_switch.pause, RepositoryRef(0, pull.repo.id, pull.repo.full_name), 0)
    pull.merge()
    for _ in range(4):
        await world.wait(HOUR)
    await write(kill_switch.resume, pull.repo.id, 0)
    await world.wait(HOUR)
    assert await world.state(issue) == "COMPLETED"


async def test_approvals_do_not_put_the_full_look_off_for_ever(world):
    _, pull = await world.handed_over()
    world.github.requests.clear()
    for _ in range(2):
        await world.wait(5 * DAY)
        pull.approve()
        await world.settle()
    assert any(read.path.endswith("/check-runs") for read in rest_reads(world))


async def test_a_task_knows_its_checks_while_they_run(world):
    issue, pull = await world.drafted(ci=False)
    pull.repo.add_check(pull.head_sha, "test")
    pull.repo.add_check(pull.head_sha, "lint").finish()
    await world.wait(60)
    verdict = (await world.data(issue)).ci.verdict
    assert (verdict.status, verdict.named("running"), verdict.named("passed")) == ("pending", ["test"], ["lint"])


async def test_running_ci_and_an_approval_cost_no_full_look(world):
    issue, pull = await world.drafted(ci=False)
    check = pull.repo.add_check(pull.head_sha, "test")
    world.github.requests.clear()
    for _ in range(3):
        await world.wait(60)
    assert (len(glances(world)), rest_reads(world)) == (3, [])
    check.finish()
    assert await world.state(issue) == "WAITING_HUMAN_REVIEW"

    world.github.requests.clear()
    pull.approve()
    await world.settle()
    assert not [read for read in rest_reads(world) if read.path.endswith("/check-runs")]


def _answering(body):
    async def hook(exchange):
        if "Glance" in str(exchange.body):
            refusal = Refusal(200)
            refusal.body = body(exchange.response)
            raise refusal

    return lambda github: github.after.append(hook)


def _half_hidden(answer):
    """The head is withheld, and the rest would pass for a pull request that is still open."""
    answer["data"]["repository"]["n0"] |= {"headRef": None, "state": "OPEN"}
    return answer | {"errors": [{"type": "FORBIDDEN", "path": ["repository", "n0", "headRef"], "message": "No."}]}


@pytest.mark.parametrize(
    "break_graphql",
    [
        _answering(lambda _: {"errors": [{"message": "Field 'mergeable' doesn't exist on type 'PullRequest'"}]}),
        _answering(_half_hidden),
        lambda github: github.fail("POST", "graphql", times=float("inf")),
        lambda github: setattr(github.limits, "graphql_points_per_hour", 0),
    ],
    ids=["unknown field", "partial data", "outage", "rate limit"],
)
@pytest.mark.faults
async def test_without_graphql_a_task_looks_for_itself(world, break_graphql):
    issue, pull = await handed_over_unheard(world)
    break_graphql(world.github)
    await world.wait(2 * HOUR)
    assert rest_reads(world)
    pull.merge()
    await world.wait(2 * HOUR)
    assert await world.state(issue) == "COMPLETED"


@pytest.mark.faults
async def test_a_conflict_that_graphql_never_works_out_is_mended(world):
    def undecided(answer):
        answer["data"]["repository"]["n0"]["mergeable"] = "UNKNOWN"
        return answer

    _, pull = await handed_over_unheard(world)
    _answering(undecided)(world.github)
    world.model.script(FIXER, write("hello there\n"), done())
    pull.repo.push("main", {"greeting.txt": "hi\n"})
    await world.wait(2 * HOUR)
    assert pull.repo.read(pull.head, "greeting.txt") == "hello there\n"


@pytest.mark.faults
async def test_checks_that_rest_did_not_show_yet_are_not_taken_as_seen(world):
    issue, pull = await world.handed_over()

    async def lag(exchange):
        if exchange.path.endswith("/check-runs"):
            refusal = Refusal(200)
            refusal.body = {"total_count": 0, "check_runs": []}
            raise refusal

    world.github.after.append(lag)
    pull.repo.add_check(pull.head_sha, "late", "failure")
    await world.settle()
    world.github.after.remove(lag)
    await world.wait(HOUR)
    assert (await world.data(issue)).ci.verdict.status == "failed"


async def _while_rest_lags(world, deed, shown):
    """Hours after the push, when CI is no longer polled, REST lists the workflow runs as `shown` has them."""

    async def lag(exchange):
        if exchange.path.endswith("/actions/runs"):
            refusal = Refusal(200)
            refusal.body = exchange.response | {"workflow_runs": shown(exchange.response["workflow_runs"])}
            raise refusal

    await world.wait(4 * HOUR)
    world.github.after.append(lag)
    deed()
    await world.settle()
    world.github.after.remove(lag)


@pytest.mark.faults
async def test_a_workflow_that_rest_showed_as_running_is_not_taken_as_seen(world):
    _, pull = await world.handed_over()
    await _while_rest_lags(
        world,
        lambda: pull.repo.add_run(pull.head_sha, "Nightly", {"late": "failure"}, log="greeting.txt:1: error: quiet"),
        lambda runs: [run | {"status": "in_progress", "conclusion": None} for run in runs],
    )
    world.model.script(FIXER, write("hello there\n"), done())
    await world.wait(6 * HOUR)
    assert pull.repo.read(pull.head, "greeting.txt") == "hello there\n"


@pytest.mark.faults
@pytest.mark.parametrize("conclusion", ["startup_failure", "failure"])
async def test_a_workflow_without_jobs_that_rest_did_not_list_yet_is_not_taken_as_seen(world, conclusion):
    issue, pull = await world.handed_over()
    await _while_rest_lags(
        world, lambda: pull.repo.add_run(pull.head_sha, "Nightly", conclusion=conclusion), lambda _: []
    )
    await world.wait(6 * HOUR)
    assert (await world.data(issue)).ci.verdict.status == "failed"


@pytest.mark.faults
@pytest.mark.failing_jobs
async def test_a_hand_over_that_github_refused_for_a_while_is_shown_within_the_hour(world):
    fault = world.github.fail("POST", "/statuses/", 422, times=float("inf"))
    _, pull = await world.handed_over()
    for _ in range(4):
        await world.wait(10)
    assert {job["status"] for job in await world.retrying()} == {"dead"}
    fault.clear()
    await world.wait(HOUR)
    assert world.commit_status(pull) == "success"


async def test_a_task_of_an_earlier_release_joins_in_at_its_next_look(world):
    issue, pull = await handed_over_unheard(world)
    task, service = await world.task(issue), world.harness.service
    del task.data["ci"]["seen"]
    await service.database.write(lambda db: db.execute(schema.tasks.update().values(data=task.data)).close())
    await service.tasks.wake([task])  # As its hourly timer would.
    await world.settle()
    world.github.requests.clear()
    await world.wait(HOUR)
    assert (len(glances(world)), rest_reads(world)) == (1, [])
    pull.merge()
    await world.wait(HOUR)
    assert await world.state(issue) == "COMPLETED"
