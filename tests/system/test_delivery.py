"""A finished change outlives whatever keeps it from reaching GitHub, and is paid for once."""

import pytest

from autodev.app.github.rate_limits import rate_limit_wait
from autodev.app.testing.github import Refusal
from autodev.app.testing.github.faults import Fault
from autodev.app.testing.model import call, refusal
from autodev.handlers.pipeline.per_repository import history_of
from autodev.handlers.pipeline.steps.deliver import PATIENCE, Cause, next_wait
from support.world import CODER, FIXER, PLANNER, answered, done, plan, write

pytestmark = pytest.mark.faults

WORKFLOW = ".github/workflows/ci.yml"


def workflow(version):
    job = f"jobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n      - run: make test{version}\n"
    return {WORKFLOW: "on: pull_request\npermissions:\n  contents: read\n" + job}


def refuse(world, method, path, status, message, times=1):
    world.github.before.append(fault := Fault(method, path, Refusal(status, message), times))
    return fault


def meanwhile(world, deed, *turns):
    """Somebody does `deed` on GitHub just before the coder finishes."""

    def last_turn(request):
        deed()
        return answered(request)

    world.model.script(CODER, write("hello\n"), last_turn, *turns)


async def delivered_once(world, issue):
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    [pull] = issue.repo.pulls
    assert (issue.repo.read(pull.head, "greeting.txt"), len(pull.commits)) == ("hello\n", 1)
    assert (len(world.asked(PLANNER)), len(world.asked(CODER))) == (1, 2)
    return pull


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("Repository rule violations found\n\nCannot create ref due to creations being restricted.", Cause.RULE),
        ("Protected branch update failed for refs/heads/x.", Cause.RULE),
        ("Repository rule violations found\n\nSecret detected in content", Cause.SECRET),
        ("refusing to allow a GitHub App to update workflow `x` without `workflows` permission", Cause.WORKFLOW),
        ("Validation Failed: 'Draft pull requests are not supported in this repository.'", Cause.NO_DRAFTS),
        ("Unable to determine if workflow can be created or updated due to timeout", Cause.UNKNOWN),
        ("Reference update failed", Cause.UNKNOWN),
        ("Resource not accessible by integration", Cause.UNKNOWN),
    ],
)
def test_a_refusal_is_understood(words, cause):
    assert Cause.of(Exception(words)) == cause


def test_a_refusal_is_waited_out_for_half_an_hour_in_few_tries():
    waits = []
    while wait := next_wait(sum(waits)):
        waits.append(wait)
    assert (sum(waits), waits[0], len(waits)) == (PATIENCE, 15, 8)


@pytest.mark.parametrize(
    ("body", "wait"),
    [
        (b'{"errors":[{"resource":"PullRequest","code":"abuse"}]}', 120),
        (b'{"errors":[{"code":"custom","message":"was submitted too quickly"}]}', 120),
        (b'{"errors":[{"code":"custom","message":"No commits between main and rate limit"}]}', None),
    ],
)
def test_the_content_throttle_is_told_from_other_422s(body, wait):
    assert rate_limit_wait(422, {}, body, now=0, strikes=1) == wait


@pytest.mark.long
async def test_refusals_that_pass_are_waited_out(world):
    refuse(world, "POST", "/git/trees", 403, "Resource not accessible by integration")
    refuse(world, "POST", "/git/commits", 409, "Conflict")
    refuse(world, "POST", "/git/refs", 422, "Reference update failed")
    refuse(world, "POST", "/pulls$", 422, "Validation Failed")
    refuse(world, "GET", "/git/ref/heads/autodev/", 404, "Not Found", times=99)
    issue = world.labelled()
    await world.settle()
    assert "The change is stored, and I am trying again." in world.status(issue)
    await delivered_once(world, issue)
    assert "trying again" not in world.status(issue)


@pytest.mark.long
@pytest.mark.parametrize("path", ["/pulls$", "/git/refs"])
async def test_after_a_lasting_refusal_a_retry_delivers_with_no_model_call(world, path):
    fault = refuse(world, "POST", path, 403, "Resource not accessible by integration", times=99)
    issue = world.labelled(private=False)
    await world.until(issue, "FAILED")
    await world.wait(30 * 86400)
    stopped = world.said(issue)[-1]
    assert "not accessible" in stopped and "`/autodev retry` delivers it" in stopped and "ruleset" not in stopped
    assert len(issue.repo.branches) == 1 + (path == "/pulls$")
    fault.clear()
    issue.comment("/autodev retry")
    await delivered_once(world, issue)


@pytest.mark.long
async def test_a_retry_keeps_a_change_that_had_gone_back_to_the_coder(world):
    world.model.script(PLANNER, plan(files=["greeting.txt", "other.txt"]))
    world.model.script(CODER, write("broken\n") + write("paid for\n", "other.txt"), done(), refusal())
    issue = world.labelled()
    await world.until(issue, "FAILED")
    assert "The finished work is kept" in world.said(issue)[-1]

    await world.command(issue, "/autodev retry")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    told = world.conversations(CODER)[-1].opening
    assert "already in your working tree" in told and "the greeting is broken" in told
    [pull] = issue.repo.pulls
    assert [issue.repo.read(pull.head, path) for path in ("greeting.txt", "other.txt")] == ["hello\n", "paid for\n"]
    assert len(world.conversations(PLANNER)) == 1


@pytest.mark.long
@pytest.mark.parametrize("path", ["/git/refs", "/git/trees", "/pulls$"])
async def test_a_write_that_is_not_found_for_a_while_is_waited_out(world, path):
    refuse(world, "POST", path, 404, "Not Found", times=4)
    await delivered_once(world, world.labelled())


@pytest.mark.long
@pytest.mark.parametrize("path", ["/pulls$", "/git/refs"])
async def test_a_retry_waits_its_turn_for_a_pull_request(world, path):
    await world.restart(AUTODEV_MAX_OPEN_PULLS="1")
    fault = refuse(world, "POST", path, 422, "Validation Failed", times=99)
    first = world.labelled()
    await world.until(first, "FAILED")
    fault.clear()
    _, other = await world.handed_over(first.repo)
    paid = len(world.asked(CODER))
    assert "which is its limit" in await world.command(first, "/autodev retry")
    other.close()
    await world.until(first, "WAITING_HUMAN_REVIEW")
    pull = first.repo.pulls[-1]
    assert (first.repo.read(pull.head, "greeting.txt"), len(world.asked(CODER))) == ("hello\n", paid)
    assert (await world.data(first)).branch.head == first.repo.branches[pull.head]


@pytest.mark.long
async def test_a_reopened_pull_request_counts_against_the_cap(world):
    await world.restart(AUTODEV_MAX_OPEN_PULLS="1")
    issue, pull = await world.handed_over()
    pull.close()
    await world.until(issue, "CANCELLED")
    pull.reopen()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    second = world.labelled(issue.repo)
    await world.until(second, "PAUSED")
    assert "which is its limit" in world.said(second)[-1]


@pytest.mark.long
async def test_a_stale_read_deletes_no_branch_that_has_a_later_commit(world):
    issue, pull = await world.handed_over()
    repo, known = issue.repo, issue.repo.branches[pull.head]

    async def lag(exchange):
        if exchange.matches("GET", "/git/ref/heads/autodev/") and exchange.status == 200:
            exchange.response["object"]["sha"] = known

    pull.close()
    await world.until(issue, "CANCELLED")
    repo.push(pull.head, {"other.txt": "later\n"})
    world.github.after.append(lag)
    await world.wait(2 * 86400)
    assert repo.read(pull.head, "other.txt") == "later\n"


async def test_a_rule_stops_the_push_at_once_and_a_retry_delivers(world):
    repo = world.repository()
    repo.add_ruleset("autodev/*", "creation")
    issue = world.labelled(repo)
    assert await world.state(issue) == "FAILED"
    repo.rulesets.clear()
    issue.comment("/autodev retry")
    await delivered_once(world, issue)


@pytest.mark.long
@pytest.mark.parametrize("how", ["run", "edit the issue"])
async def test_stored_work_is_not_delivered_for_another_request(world, how):
    repo = world.repository()
    repo.add_ruleset("autodev/*", "creation")
    issue = world.labelled(repo)
    await world.until(issue, "FAILED")
    repo.rulesets.clear()
    world.model.script(CODER, write("Hi\n"), done())
    if how != "run":
        issue.edit(body="It should say Hi.")
    issue.comment("/autodev run" if how == "run" else "/autodev retry")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert repo.read(repo.pulls[0].head, "greeting.txt") == "Hi\n"


@pytest.mark.long
@pytest.mark.parametrize("purpose", ["fix", "revision"])
async def test_a_later_commit_that_was_refused_is_delivered_by_a_retry(world, purpose):
    if purpose == "fix":
        world.model.script(CODER, write("hello!\n"), done())
        world.model.script(FIXER, write("Hello\n"), done())
        issue = world.labelled()
        await world.until(issue, "WAITING_TESTS")
    else:
        issue, pull = await world.handed_over()
        world.model.script(CODER, write("Hello\n"), answered)
        pull.comment("/autodev fix A capital")
    repo = issue.repo
    repo.add_ruleset("autodev/*", "update")
    await world.until(issue, "FAILED")
    paid = len(world.asked(CODER) + world.asked(FIXER))
    repo.rulesets.clear()
    issue.comment("/autodev retry")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert repo.read(repo.pulls[0].head, "greeting.txt") == "Hello\n"
    assert len(world.asked(CODER) + world.asked(FIXER)) == paid


@pytest.mark.long
async def test_a_revision_that_waits_is_moved_onto_a_persons_push(world):
    issue, pull = await world.handed_over()
    issue.repo.add_ruleset("autodev/*", "update")
    world.model.script(CODER, write("Hello\n"), answered)
    pull.comment("/autodev fix A capital")
    await world.until(issue, "FAILED")
    issue.repo.rulesets.clear()
    pull.push({"other.txt": "theirs\n"})
    issue.comment("/autodev retry")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert [pull.repo.read(pull.head, path) for path in ("greeting.txt", "other.txt")] == ["Hello\n", "theirs\n"]
    assert len(world.asked(CODER)) == 4


@pytest.mark.long
async def test_a_finished_step_stays_on_its_branch_when_the_next_one_fails(world):
    steps = [{"title": "Greet"}, {"title": "Count"}]
    world.model.script(PLANNER, plan(steps=steps, files=["greeting.txt", "other.txt"], complexity="S"))
    world.model.script(CODER, write("hello\n"), done())
    world.model.script(CODER, refusal())
    issue = world.labelled()
    await world.until(issue, "FAILED")
    [branch] = set(issue.repo.branches) - {"main"}
    assert f"on the branch `{branch}`" in world.said(issue)[-1]
    world.model.script(CODER, write("1\n", "other.txt"), done())
    issue.comment("/autodev retry")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert [issue.repo.read(branch, path) for path in ("greeting.txt", "other.txt")] == ["hello\n", "1\n"]


@pytest.mark.long
async def test_a_change_is_moved_onto_a_base_whose_workflow_changed(world):
    repo = world.repository(files=workflow(1))
    meanwhile(world, lambda: repo.push("main", workflow(2)))
    pull = await delivered_once(world, issue := world.labelled(repo))
    assert list(pull.commits[0].parents) == [repo.branches["main"]] == [(await world.data(issue)).proof.evidence.base]


@pytest.mark.long
async def test_a_conflict_with_the_new_base_goes_back_to_the_same_coder(world):
    repo = world.repository(files=workflow(1))
    turns = call("read_file", path="greeting.txt"), done(), write("hello world\n"), done()
    meanwhile(world, lambda: repo.push("main", workflow(2) | {"greeting.txt": "helo world\n"}), *turns)
    _, pull = await world.handed_over(repo)
    told = [request.latest for request in world.asked(CODER)]
    assert "moved onto it" in told[2] and "<<<<<<<" in told[3] and "still holds conflict markers" in told[4]
    assert (repo.read(pull.head, "greeting.txt"), len(world.conversations(CODER))) == ("hello world\n", 1)


@pytest.mark.long
async def test_a_resolved_merge_outlasts_a_second_change_of_workflow(world):
    issue, pull = await world.handed_over(files=workflow(1))
    repo = issue.repo

    def finish(_):
        repo.push("main", workflow(3))
        return done()

    world.model.script(FIXER, write("hello world\n"), finish)
    repo.push("main", workflow(2) | {"greeting.txt": "helo world\n"})
    await world.wait(3600)
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (repo.resolve(pull.head).parents[1], len(world.asked(FIXER))) == (repo.branches["main"], 2)
    assert [repo.read(pull.head, path) for path in ("greeting.txt", WORKFLOW)] == [
        "hello world\n",
        workflow(3)[WORKFLOW],
    ]


@pytest.mark.long
async def test_what_a_force_push_took_out_of_the_base_is_not_brought_back(world):
    repo = world.repository()
    clean = repo.branches["main"]
    repo.push("main", {"password.txt": "oops\n"})
    meanwhile(world, lambda: repo.push("main", {"other.txt": "new\n"}, onto=clean))
    pull = await delivered_once(world, world.labelled(repo))
    assert (repo.read(pull.head, "password.txt"), repo.read(pull.head, "other.txt")) == (None, "new\n")


@pytest.mark.long
async def test_a_change_that_the_base_has_gained_is_not_pushed_empty(world):
    repo = world.repository(files=workflow(1))
    meanwhile(world, lambda: repo.push("main", workflow(2) | {"greeting.txt": "hello\n"}))
    issue = world.labelled(repo)
    await world.until(issue, "FAILED")
    assert "already contains this change" in world.said(issue)[-1] and list(repo.branches) == ["main"]


@pytest.mark.long
async def test_a_renamed_default_branch_is_followed(world):
    repo = world.repository()

    def rename():
        repo.move_branch("trunk", repo.branches["main"])
        repo.default_branch = "trunk"
        repo.delete_branch("main")

    meanwhile(world, rename)
    assert (await delivered_once(world, world.labelled(repo))).base == "trunk"


@pytest.mark.long
async def test_a_deleted_base_is_named_and_a_retry_takes_the_configured_one(world):
    repo = world.repository(config="base_branch: next\n")
    repo.push("next", {"other.txt": "next\n"})
    meanwhile(world, lambda: repo.delete_branch("next"))
    issue = world.labelled(repo)
    await world.until(issue, "FAILED")
    assert "The branch `next` does not exist" in world.said(issue)[-1]
    repo.push("main", {".github/autodev.yml": "test_command: sh tests/check.sh\nbase_branch: main\n"})
    issue.comment("/autodev retry")
    pull = await delivered_once(world, issue)
    assert (pull.base, repo.read(pull.head, "other.txt")) == ("main", "one\ntwo\nthree\n")


@pytest.mark.long
async def test_a_branch_called_autodev_is_no_obstacle(world):
    repo = world.repository()
    repo.push("autodev", {"other.txt": "x\n"})
    assert (await delivered_once(world, world.labelled(repo))).head.startswith("autodev-1-")


@pytest.mark.long
async def test_a_repository_without_drafts_gets_an_ordinary_pull_request(world):
    async def no_drafts(exchange):
        if exchange.matches("POST", "/pulls$") and exchange.body["draft"]:
            raise Refusal(422, "Draft pull requests are not supported in this repository.")

    world.github.before.append(no_drafts)
    await delivered_once(world, world.labelled())


@pytest.mark.long
async def test_a_branch_deleted_before_its_pull_request_cancels_and_a_retry_restores_it(world):
    refuse(world, "POST", "/pulls$", 422, "Validation Failed")
    issue = world.labelled()
    await world.settle()
    issue.repo.delete_branch((await world.data(issue)).branch.name)
    await world.until(issue, "CANCELLED")
    issue.comment("/autodev retry")
    await delivered_once(world, issue)


@pytest.mark.long
async def test_a_late_pull_request_starts_no_ci_that_has_gained_a_secret(world):
    refuse(world, "POST", "/pulls$", 422, "Validation Failed")
    issue = world.labelled(files=workflow(1))
    await world.settle()
    issue.repo.push("main", workflow(" ${{ secrets.DEPLOY }}"))
    await world.until(issue, "FAILED")
    assert (issue.repo.pulls, "ci_secrets: [DEPLOY]" in world.said(issue)[-1]) == ([], True)
    issue.repo.open_pull((await world.data(issue)).branch.name)
    issue.comment("/autodev retry")
    await delivered_once(world, issue)


@pytest.mark.long
async def test_one_stale_read_of_the_issue_cancels_nothing(world):
    meanwhile(world, lambda: refuse(world, "GET", "/issues/1$", 404, "Not Found"))
    await delivered_once(world, world.labelled())


@pytest.mark.long
async def test_a_reopened_pull_request_is_taken_up_again(world):
    issue, pull = await world.handed_over()
    pull.close()
    await world.wait(3600)
    assert await world.state(issue) == "CANCELLED"
    pull.reopen()
    await delivered_once(world, issue)
    await world.wait(2 * 86400)
    assert (pull.state, pull.head in issue.repo.branches) == ("open", True)
    assert (await history_of(world.harness.service, (await world.task(issue)).subject.repository)).entries == []


@pytest.mark.long
@pytest.mark.parametrize(("config", "private"), [("", True), ("approval: risky", False)])
async def test_a_non_writers_issue_is_not_pushed_unread(world, config, private):
    repo = world.repository(config=config, private=private)
    repo.set_role("reporter", "read")
    issue = repo.open_issue("Fix the greeting", by="reporter")
    issue.label("auto-dev")
    assert (await world.state(issue), list(repo.branches)) == ("PAUSED", ["main"])
    assert "outsider" in world.said(issue)[-1]
