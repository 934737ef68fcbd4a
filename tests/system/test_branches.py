"""Sharing a branch with people, odd files, and repositories that move or go."""

import pytest

from autodev.app.testing.github import File
from autodev.app.testing.model import Gate, call
from support.world import CODER, FIXER, PLANNER, REVIEWER, answered, done, plan, write


async def revising(world, *turns):
    """A handed-over pull request whose coder is held in the middle of a revision."""
    issue, pull = await world.handed_over()
    gate = Gate()
    world.model.script(CODER, *turns, gate, answered)
    pull.comment("/autodev fix A capital")
    await gate.reached.wait()
    return issue, pull, gate


@pytest.mark.long
async def test_a_persons_push_in_mid_step_is_built_on(world):
    issue, pull, gate = await revising(world, write("Hello\n"))
    pull.push({"other.txt": "theirs\n"}, "A person's work")
    gate.release()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert [commit.message.strip() for commit in pull.commits][1:] == ["A person's work", "fix: revise"]
    assert [pull.repo.read(pull.head, path) for path in ("greeting.txt", "other.txt")] == ["Hello\n", "theirs\n"]


@pytest.mark.long
async def test_a_push_to_the_same_lines_has_the_revision_made_again(world):
    issue, pull, gate = await revising(world, write("Hello\n"))
    pull.push({"greeting.txt": "hello there\n"}, "A person's work")
    world.model.script(CODER, write("Hello there\n"), answered, about="+hello there")
    gate.release()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (pull.repo.read(pull.head, "greeting.txt"), len(pull.commits)) == ("Hello there\n", 3)


@pytest.mark.long
async def test_a_push_after_the_hand_over_is_tested_but_costs_no_review(world):
    issue, pull = await world.handed_over()
    pull.push({"other.txt": "theirs\n"})
    assert await world.state(issue) == "WAITING_TESTS"
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (world.commit_status(pull), len(world.conversations(REVIEWER))) == ("success", 1)


async def test_a_base_that_moved_into_conflict_is_merged_in_and_resolved(world):
    issue, pull = await world.handed_over()
    repo = issue.repo
    repo.push("main", {"greeting.txt": "helo world\n", "big.txt": "line\n" * 1000, ".github/CODEOWNERS": "* @lead\n"})
    resolved = write("hello world\n")
    world.model.script(FIXER, call("read_file", path="greeting.txt"), done(), resolved, done(), about="Conflicts")
    await world.wait(3600)
    await world.until(issue, "WAITING_HUMAN_REVIEW")

    assert "<<<<<<<" in world.asked(FIXER)[1].latest
    assert "conflict markers" in world.asked(FIXER)[2].latest
    assert list(repo.resolve(pull.head).parents) == [pull.commits[0].sha, repo.branches["main"]]
    assert (repo.read(pull.head, "greeting.txt"), pull.conflicts) == ("hello world\n", False)


@pytest.mark.long
@pytest.mark.parametrize("how", ["close", "delete the branch"])
@pytest.mark.parametrize("heard", [True, False])
async def test_a_closed_pull_request_or_a_deleted_branch_stops_the_work(world, how, heard):
    issue, pull, gate = await revising(world, write("Hello\n"))
    if not heard:
        world.github.webhooks.drop()
    pull.close() if how == "close" else pull.repo.delete_branch(pull.head)
    gate.release()
    assert await world.state(issue) == "CANCELLED"
    await world.wait(86400)  # For so long it can be reopened.
    assert (len(pull.commits), list(pull.repo.branches)) == (1, ["main"])


async def test_names_modes_deletions_renames_and_binaries_arrive_as_tested(world):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "a" * 64 + "\nsize 9\n"
    files = {
        "old name.txt": "kept\n" * 5,
        "gone.txt": "x\n",
        "run.sh": "true\n",
        "vendor/lib": File.gitlink("1" * 40),
        ".gitattributes": "*.psd filter=lfs diff=lfs merge=lfs -text\n",
        "art.psd": pointer,
    }
    changed = ["old name.txt", "né w/#1%20.txt", "gone.txt", "run.sh", "logo.bin", "link", "empty", "dos.txt"]
    script = (
        "mkdir 'né w' && mv 'old name.txt' 'né w/#1%20.txt' && rm gone.txt && chmod +x run.sh && touch empty && "
        r"printf '\000\377\376' > logo.bin && ln -s run.sh link && printf '\357\273\277a\r\n' > dos.txt"
    )
    world.model.script(PLANNER, plan(files=changed))
    world.model.script(CODER, call("shell", command=script), done())
    _, pull = await world.handed_over(files=files, config="max_files: 10\nrisk_profile: bold")

    modes, read = pull.repo.modes(pull.head), lambda path: pull.repo.read_bytes(pull.head, path)
    assert [modes.get(path) for path in ("run.sh", "link", "vendor/lib", "gone.txt", "old name.txt")] == [
        *("100755", "120000", "160000", None, None)
    ]
    assert [read(path) for path in ("logo.bin", "empty", "dos.txt", "né w/#1%20.txt", "art.psd")] == [
        *(b"\0\xff\xfe", b"", b"\xef\xbb\xbfa\r\n", b"kept\n" * 5, pointer.encode())
    ]


async def coding(world):
    gate = Gate()
    world.model.script(CODER, write("hello\n"), gate, done())
    issue = world.labelled()
    await gate.reached.wait()
    await world.github.idle()
    return issue, gate


@pytest.mark.long
@pytest.mark.faults
@pytest.mark.parametrize("heard", [True, False])
@pytest.mark.parametrize("move", ["rename", "rename and reuse the name", "transfer"])
async def test_a_repository_that_moves_is_followed(world, move, heard):
    await world.restart(AUTODEV_ALLOWED_REPOS="*/*")
    world.github.install("globex")
    issue, gate = await coding(world)
    if not heard:
        world.github.webhooks.drop()
    issue.repo.transfer("globex") if move == "transfer" else issue.repo.rename("renamed")
    impostor = world.repository() if "reuse" in move else None
    gate.release()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    await world.wait(60)
    assert (len(issue.repo.pulls), "waiting for your review" in world.status(issue)) == (1, True)
    assert impostor is None or (list(impostor.branches), impostor.numbered) == (["main"], {})


@pytest.mark.long
@pytest.mark.faults
@pytest.mark.parametrize("heard", [True, False])
@pytest.mark.parametrize("loss", ["archive", "remove_from_installation", "delete", "uninstall", "transfer"])
async def test_a_repository_that_is_lost_cancels_its_task_and_keeps_the_work(world, loss, heard):
    world.github.install("globex")
    issue, gate = await coding(world)
    if not heard:
        world.github.webhooks.drop()
    actions = {"uninstall": issue.repo.installation.uninstall, "transfer": lambda: issue.repo.transfer("globex")}
    (actions.get(loss) or getattr(issue.repo, loss))()
    gate.release()
    await world.until(issue, "CANCELLED")
    for _ in range(2):
        await world.wait(60)
    storage = world.harness.service.storage((await world.task(issue)).id)
    assert (b"+hello" in await storage.blob("1/2-code"), world.checkouts(), issue.repo.pulls) == (True, [], [])


@pytest.mark.long
@pytest.mark.faults
async def test_a_suspended_installation_is_waited_for(world):
    issue, gate = await coding(world)
    issue.repo.installation.suspend()
    gate.release()
    for _ in range(15):
        await world.wait(86400)
    assert await world.state(issue) == "PLANNING_DONE"
    issue.repo.installation.unsuspend()
    assert await world.state(issue) == "WAITING_TESTS"


@pytest.mark.parametrize("how", ["transfer", "delete"])
async def test_an_issue_that_leaves_cancels_its_task(world, how):
    elsewhere = world.repository("elsewhere", private=False)
    issue, _ = await coding(world)
    repo, number = issue.repo, issue.number
    issue.transfer(elsewhere) if how == "transfer" else issue.delete()
    await world.settle()
    [task] = await world.harness.tasks(repo.id, number)
    assert (task.state, task.reason) == ("CANCELLED", "The issue was deleted or moved to another repository.")


@pytest.mark.long
async def test_a_deleted_author_is_no_obstacle(world):
    issue = world.repository().open_issue("Fix the greeting", by="leaver")
    issue.comment("More detail.", by="leaver")
    world.github.delete_user("leaver")
    issue.label("auto-dev")
    await world.until(issue, "PAUSED")
    issue.comment("/autodev approve")
    await world.settle()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert "More detail." not in world.asked(PLANNER)[0].opening
