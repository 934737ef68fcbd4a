"""A finished change outlives a write that fails and a base that moves under it, and is paid for once."""

import pytest

from autodev.app.testing.github import Refusal
from autodev.app.testing.github.faults import Fault
from autodev.app.testing.model import call
from support.world import (
    CODER,
    FIXER,
    answered,
    done,
    write,
)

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


async def test_refusals_that_pass_are_waited_out(world):
    refuse(world, "POST", "/git/trees", 403, "Resource not accessible by integration")
    refuse(world, "POST", "/git/commits", 409, "Conflict")
    refuse(world, "POST", "/git/refs", 422, "Reference update failed")
    refuse(world, "POST", "/pulls$", 422, "Validation Failed")
    refuse(world, "GET", "/git/ref/heads/autodev/", 404, "Not Found", times=99)
    issue = world.labelled()
    await world.settle()
    assert "The change is stored, and I am trying again." in world.status(issue)
    await world.delivered_once(issue)
    assert "trying again" not in world.status(issue)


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
    await world.delivered_once(issue)


@pytest.mark.parametrize("path", ["/git/refs", "/git/trees", "/pulls$"])
async def test_a_write_that_is_not_found_for_a_while_is_waited_out(world, path):
    refuse(world, "POST", path, 404, "Not Found", times=4)
    await world.delivered_once(world.labelled())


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


async def test_a_change_is_moved_onto_a_base_whose_workflow_changed(world):
    repo = world.repository(files=workflow(1))
    meanwhile(world, lambda: repo.push("main", workflow(2)))
    pull = await world.delivered_once(issue := world.labelled(repo))
    assert list(pull.commits[0].parents) == [repo.branches["main"]] == [(await world.data(issue)).proof.evidence.base]


async def test_a_conflict_with_the_new_base_goes_back_to_the_same_coder(world):
    repo = world.repository(files=workflow(1))
    turns = call("read_file", path="greeting.txt"), done(), write("hello world\n"), done()
    meanwhile(world, lambda: repo.push("main", workflow(2) | {"greeting.txt": "helo world\n"}), *turns)
    _, pull = await world.handed_over(repo)
    told = [request.latest for request in world.asked(CODER)]
    assert "moved onto it" in told[2] and "<<<<<<<" in told[3] and "still holds conflict markers" in told[4]
    assert (repo.read(pull.head, "greeting.txt"), len(world.conversations(CODER))) == ("hello world\n", 1)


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


async def test_what_a_force_push_took_out_of_the_base_is_not_brought_back(world):
    repo = world.repository()
    clean = repo.branches["main"]
    repo.push("main", {"password.txt": "oops\n"})
    meanwhile(world, lambda: repo.push("main", {"other.txt": "new\n"}, onto=clean))
    pull = await world.delivered_once(world.labelled(repo))
    assert (repo.read(pull.head, "password.txt"), repo.read(pull.head, "other.txt")) == (None, "new\n")


async def test_a_change_that_the_base_has_gained_is_not_pushed_empty(world):
    repo = world.repository(files=workflow(1))
    meanwhile(world, lambda: repo.push("main", workflow(2) | {"greeting.txt": "hello\n"}))
    issue = world.labelled(repo)
    await world.until(issue, "FAILED")
    assert "already contains this change" in world.said(issue)[-1] and list(repo.branches) == ["main"]


async def test_a_renamed_default_branch_is_followed(world):
    repo = world.repository()

    def rename():
        repo.move_branch("trunk", repo.branches["main"])
        repo.default_branch = "trunk"
        repo.delete_branch("main")

    meanwhile(world, rename)
    assert (await world.delivered_once(world.labelled(repo))).base == "trunk"


async def test_a_deleted_base_is_named_and_a_retry_takes_the_configured_one(world):
    repo = world.repository(config="base_branch: next\n")
    repo.push("next", {"other.txt": "next\n"})
    meanwhile(world, lambda: repo.delete_branch("next"))
    issue = world.labelled(repo)
    await world.until(issue, "FAILED")
    assert "The branch `next` does not exist" in world.said(issue)[-1]
    repo.push("main", {".github/autodev.yml": "test_command: sh tests/check.sh\nbase_branch: main\n"})
    issue.comment("/autodev retry")
    pull = await world.delivered_once(issue)
    assert (pull.base, repo.read(pull.head, "other.txt")) == ("main", "one\ntwo\nthree\n")


async def test_a_branch_deleted_before_its_pull_request_cancels_and_a_retry_restores_it(world):
    refuse(world, "POST", "/pulls$", 422, "Validation Failed")
    issue = world.labelled()
    await world.settle()
    issue.repo.delete_branch((await world.data(issue)).branch.name)
    await world.until(issue, "CANCELLED")
    issue.comment("/autodev retry")
    await world.delivered_once(issue)


async def test_a_late_pull_request_starts_no_ci_that_has_gained_a_secret(world):
    refuse(world, "POST", "/pulls$", 422, "Validation Failed")
    issue = world.labelled(files=workflow(1))
    await world.settle()
    issue.repo.push("main", workflow(" ${{ secrets.DEPLOY }}"))
    await world.until(issue, "FAILED")
    assert (issue.repo.pulls, "ci_secrets: [DEPLOY]" in world.said(issue)[-1]) == ([], True)
    issue.repo.open_pull((await world.data(issue)).branch.name)
    issue.comment("/autodev retry")
    await world.delivered_once(issue)


async def test_one_stale_read_of_the_issue_cancels_nothing(world):
    meanwhile(world, lambda: refuse(world, "GET", "/issues/1$", 404, "Not Found"))
    await world.delivered_once(world.labelled())
