"""Files that git ignores, and files that are not UTF-8, from the label to the pull request."""

import pytest

from autodev.app.testing.github import File
from autodev.app.testing.model import call
from support.world import CODER, PLANNER, REVIEWER, done, plan, write


async def test_ignored_files_are_committed_if_the_plan_or_an_amendment_names_them(world):
    world.model.script(PLANNER, plan(files=["planned.log"]))
    amendments = [{"path": "./amended.log", "reason": "A test reads it."}]
    world.model.script(
        CODER, call("shell", command="touch planned.log amended.log scratch.log"), done(amendments=amendments)
    )
    issue, pull = await world.handed_over(files={".gitignore": "*.log\n", "lib": File.gitlink("1" * 40)})

    assert "git ignores `amended.log`, `scratch.log`." in world.asked(CODER)[1].latest
    assert [issue.repo.read(pull.head, f"{name}.log") for name in ("planned", "amended", "scratch")] == ["", "", None]
    assert all("# Submodules" in world.asked(role)[0].system for role in (PLANNER, CODER, REVIEWER))


@pytest.mark.long
async def test_an_amendment_for_an_ignored_file_that_is_gone_goes_back(world):
    finished = done(amendments=[{"path": "crash.log", "reason": "A test reads it."}])
    world.model.script(CODER, write("hello\n"), finished, write("boom\n", "crash.log"), finished)
    issue, pull = await world.handed_over(files={".gitignore": "*.log\n"})
    assert "write it again" in world.asked(CODER)[2].latest
    assert issue.repo.read(pull.head, "crash.log") == "boom\n"


@pytest.mark.long
@pytest.mark.parametrize(
    ("damage", "told"), [(r"caf\357\277\275\r\nhello\r\n", "U+FFFD"), (r"caf\351\nhello\n", "other line ends")]
)
async def test_a_command_that_damages_a_file_goes_back(world, damage, told):
    mend = "git show HEAD:greeting.txt | LC_ALL=C sed s/helo/hello/ >greeting.txt"
    world.model.script(
        CODER, call("shell", command=f"printf '{damage}' >greeting.txt"), done(), call("shell", command=mend), done()
    )
    issue, pull = await world.handed_over(files={"greeting.txt": b"caf\xe9\r\nhelo\r\n"})
    assert told in world.asked(CODER)[2].latest
    assert issue.repo.read_bytes(pull.head, "greeting.txt") == b"caf\xe9\r\nhello\r\n"
