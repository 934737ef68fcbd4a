"""The evidence check on people's pull requests."""

from types import SimpleNamespace

import pytest

from autodev.agents.evidence import Evidence, Finding
from autodev.handlers.features.verify.data import VERIFY, standing_of, to_accept

GREETS = "echo 1..1; sh greet.sh | grep -q hello && echo 'ok 1 - greets' || echo 'not ok 1 - greets'\n"
SKIPPED = "import pytest\n\n@pytest.mark.skip\ndef test_a():\n    assert 1 + 1 == 2\n"
FILES = {
    "greet.sh": "echo helo\n",
    "tests/check.sh": GREETS,
    "tests/test_a.py": SKIPPED.replace("@pytest.mark.skip\n", ""),
}
FIX = {"greet.sh": "echo hello\n"}


def checks(pull):
    return [run for run in pull.repo.check_runs if (run.name, run.head_sha) == ("AutoDev evidence", pull.head_sha)]


async def shown(world, pull):
    await world.settle()
    return (checks(pull)[-1].conclusion, checks(pull)[-1].title) if checks(pull) else None


def approve(pull, by="maintainer"):
    check = checks(pull)[-1]
    check.click(check.actions[0]["identifier"], by=by)


def from_fork(repo, files, by="stranger"):
    fork = repo.fork(by)
    fork.push("topic", files, by=by)
    return repo.open_pull("topic", fork=fork, by=by)


@pytest.mark.parametrize(
    ("head_repository", "association", "pusher", "writes", "expected"),
    [
        (1, "NONE", "other", True, "writer"),
        (1, "NONE", "dependabot[bot]", False, "contributor"),
        (2, "NONE", "author", True, "writer"),
        (2, "CONTRIBUTOR", "author", False, "contributor"),
        (2, "CONTRIBUTOR", "other", False, "stranger"),
        (2, "FIRST_TIME_CONTRIBUTOR", "other", True, "stranger"),
        (None, "NONE", "author", False, "stranger"),
    ],
)
def test_whose_code_runs_unasked(head_repository, association, pusher, writes, expected):
    sides = {"head": SimpleNamespace(repository_id=head_repository), "base": SimpleNamespace(repository_id=1)}
    pull = SimpleNamespace(user=SimpleNamespace(login="author"), author_association=association, **sides)
    assert standing_of(pull, pusher, pusher_writes=writes) == expected


def test_an_acceptance_covers_only_what_was_shown():
    def keys(head="a", ran=True, totals=1, **fields):
        found = {"file": "t.py", "line": 1, "test": "t", "kind": "behaviour", "description": "", "after": "1"} | fields
        return set(to_accept(Evidence(head=head, ran=ran, behaviour=[Finding(**found)], totals={"behaviour": totals})))

    assert keys() == keys(head="b", line=9) != keys(after="2")
    assert keys(ran=False) != keys(head="b", ran=False) and keys(totals=200) != keys(head="b", totals=200)


async def test_the_command_gives_a_check_that_each_push_renews_and_that_holds_a_weakened_test(world):
    repo = world.repository(files=FILES, ci=False)
    repo.push("topic", FIX)
    repo.push("main", {"tests/check.sh": "false\n"})
    pull = repo.open_pull("topic")
    assert await shown(world, pull) is None
    pull.comment("/autodev verify")
    assert await shown(world, pull) == ("success", "Proven")

    pull.push({"tests/test_a.py": SKIPPED})
    assert await shown(world, pull) == ("action_required", "Tests weakened")
    assert [note["path"] for note in checks(pull)[-1].annotations if note["title"] == "Weakened"] == ["tests/test_a.py"]
    approve(pull)
    assert await shown(world, pull) == ("neutral", "Tests weakened")
    assert (len(checks(pull)), world.said(pull), world.model.requests, world.checkouts()) == (1, [], [], [])


async def test_a_strangers_code_waits_for_a_writer_at_each_push_and_then_for_its_turn(world):
    repo = world.repository(files=FILES, config="verify: all\n", private=False, ci=False)
    pull = from_fork(repo, {"greet.sh": "echo bye\n", ".github/autodev.yml": "verify: asked\n"})
    assert await shown(world, pull) == ("action_required", "Waiting for a writer")
    outdated = checks(pull)[-1]
    approve(pull, by="stranger")
    pull.push(FIX, by="stranger")
    outdated.rerun()
    assert await shown(world, pull) == ("action_required", "Waiting for a writer")

    queue = world.harness.service.storage(VERIFY)
    await queue.put("slots", {"holders": ["another"]})
    approve(pull)
    assert await shown(world, pull) == (None, "Running the tests")
    waiting = checks(pull)[-1]
    pull.push({"other.txt": "more\n"}, by="stranger")
    assert await shown(world, pull) == ("action_required", "Waiting for a writer")
    assert (waiting.conclusion, (await queue.get("slots"))["waiting"]) == ("cancelled", [])

    await queue.put("slots", {})
    checks(pull)[-1].rerun()
    assert await shown(world, pull) == ("success", "Proven")
    assert (world.said(pull), await queue.get("slots")) == ([], {"holders": [], "waiting": []})


@pytest.mark.needs_tools
async def test_changed_dependencies_are_installed_only_from_the_commit_that_a_writer_approved(world):
    config = "verify: all\nsetup: ['echo installing']\n"
    repo = world.repository(files=FILES | {"requirements.txt": ""}, config=config, ci=False)
    approved = repo.push("topic", {"requirements.txt": "# one\n"})
    pull = repo.open_pull("topic")
    assert await shown(world, pull) == ("action_required", "Waiting for a writer")
    assert "`requirements.txt`" in checks(pull)[-1].summary
    approve(pull)
    assert await shown(world, pull) == ("neutral", "Unproven")
    pull.push(FIX)
    assert await shown(world, pull) == ("success", "Proven")
    assert (await world.data(pull)).setup.commit == approved.sha
    pull.push({"requirements.txt": "# two\n"})
    assert await shown(world, pull) == ("action_required", "Waiting for a writer")


@pytest.mark.faults
@pytest.mark.no_test_command
async def test_a_required_check_is_there_once_in_each_case_and_no_result_does_not_pass(world):
    repo = world.repository(config="verify: all\n")
    _, own = await world.drafted(repo)
    assert "already gets" in await world.command(own, "/autodev verify") and len(checks(own)) == 1

    group = repo.push("gh-readonly-queue/main/pr-1-abc", {"other.txt": "queued\n"})
    repo.push("topic", FIX)
    pull = repo.open_pull("topic")
    assert await shown(world, pull) == ("action_required", "Not run")
    assert [run.conclusion for run in repo.check_runs if run.head_sha == group.sha] == ["success"]

    repo.push("main", {".github/autodev.yml": "verify: everything\n"})
    pull.push({"other.txt": "more\n"})
    assert await shown(world, pull) == ("failure", "The configuration cannot be read")
