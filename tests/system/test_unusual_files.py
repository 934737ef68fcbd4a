"""Odd names and modes, files that git ignores and files that are not UTF-8, from the label to the pull request."""

import pytest

from autodev.app.testing.github import File
from autodev.app.testing.model import call
from support.world import (
    CODER,
    PLANNER,
    REVIEWER,
    done,
    plan,
    write,
)

pytestmark = pytest.mark.no_test_command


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
    _, pull = await world.drafted(files=files, tested=True, config="max_files: 10\nrisk_profile: bold")

    modes, read = pull.repo.modes(pull.head), lambda path: pull.repo.read_bytes(pull.head, path)
    assert [modes.get(path) for path in ("run.sh", "link", "vendor/lib", "gone.txt", "old name.txt")] == [
        *("100755", "120000", "160000", None, None)
    ]
    assert [read(path) for path in ("logo.bin", "empty", "dos.txt", "né w/#1%20.txt", "art.psd")] == [
        *(b"\0\xff\xfe", b"", b"\xef\xbb\xbfa\r\n", b"kept\n" * 5, pointer.encode())
    ]


async def test_ignored_files_are_committed_if_the_plan_or_an_amendment_names_them(world):
    world.model.script(PLANNER, plan(files=["planned.log"]))
    amended = done(amendments=[{"path": path, "reason": "A test reads it."} for path in ("./amended.log", "gone.log")])
    touch = call("shell", command="touch planned.log amended.log scratch.log")
    world.model.script(CODER, touch, amended, write("boom\n", "gone.log"), amended)
    issue, pull = await world.handed_over(files={".gitignore": "*.log\n", "lib": File.gitlink("1" * 40)})

    assert "git ignores `amended.log`, `scratch.log`." in world.asked(CODER)[1].latest
    assert "write it again" in world.asked(CODER)[2].latest
    logs = [issue.repo.read(pull.head, f"{name}.log") for name in ("planned", "amended", "gone", "scratch")]
    assert logs == ["", "", "boom\n", None]
    assert all("# Submodules" in world.asked(role)[0].system for role in (PLANNER, CODER, REVIEWER))


async def test_a_command_that_damages_a_file_goes_back(world):
    damaged = (r"caf\357\277\275\r\nhello\r\n", r"caf\351\nhello\n")
    garble, unix = (call("shell", command=f"printf '{content}' >greeting.txt") for content in damaged)
    mend = call("shell", command="git show HEAD:greeting.txt | LC_ALL=C sed s/helo/hello/ >greeting.txt")
    world.model.script(CODER, garble, done(), unix, done(), mend, done())
    issue, pull = await world.drafted(files={"greeting.txt": b"caf\xe9\r\nhelo\r\n"})
    assert "U+FFFD" in world.asked(CODER)[2].latest
    assert "other line ends" in world.asked(CODER)[4].latest
    assert issue.repo.read_bytes(pull.head, "greeting.txt") == b"caf\xe9\r\nhello\r\n"
