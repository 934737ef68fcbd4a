import re
from dataclasses import replace

import pytest
from pydantic import ValidationError

from autodev.agents.loop.role import RequestComment, RequestContent, TaskDescription
from autodev.agents.prompts import fence
from autodev.agents.roles.coder import CODER, Feedback, coder_input, planned_sources
from autodev.agents.roles.fixer import FIXER, Failure, fixer_input
from autodev.agents.roles.planner import PLANNER, Plan, planner_input
from autodev.agents.roles.repository_facts import MAX_CHARS, read_instructions
from autodev.agents.roles.reviewer import REVIEWER, Finding, Review, Verdict, reviewer_input
from autodev.app.testing.model import call, finish
from support.agents import PLAN, TASK, open_rig
from support.git import Symlink, make_checkout

FINDING = Finding(path="calc.py", line=2, severity="major", text="Still subtracts.")


@pytest.fixture
async def rig(tmp_path):
    async with open_rig(tmp_path) as rig:
        yield rig


async def test_the_planner_is_briefed_and_cannot_write(rig):
    request = RequestContent("Title", "Odd \ud83d text", [RequestComment("maintainer", "Floats too.")])
    task_description = TaskDescription(request, "Use tabs.", "Be brief.")
    rig.scripted.script("You are AutoDev's planner", call("write_file", path="x", content=""), finish(**PLAN))
    run = await rig.run(PLANNER, planner_input(task_description, ["calc.py"], hints="See add()."))
    first = rig.requests[0]
    assert run.result == Plan(**PLAN)
    assert first.tools == ["list_files", "search", "read_file", "finish"]
    assert all(text in first.system for text in ("Use tabs.", "Be brief.", ".env"))
    assert all(text in first.opening for text in ("Floats too.", "calc.py", "See add()."))
    assert await rig.context.checkout.patch() == b""


def test_a_plan_is_whole_or_a_question():
    asking = Plan(question="Which one?")
    assert Plan.model_validate(asking.model_dump()) == asking
    assert Plan(**PLAN | {"files": ["./a.py", "a.py"]}).files == ["a.py"]
    for wrong in ({"question": " "}, PLAN | {"steps": []}, PLAN | {"files": ["../a"]}, PLAN | {"files": ["src/"]}):
        with pytest.raises(ValidationError):
            Plan(**wrong)


async def test_the_coder_answers_each_person(rig, sandbox):
    rig.context = replace(rig.context, sandbox=sandbox)
    agent_input = coder_input(
        replace(TASK, test_command="make check"),
        Plan(**PLAN),
        findings=[FINDING],
        feedback=[Feedback("71", "Why not sum()?", "calc.py", 2, "maintainer")],
        earlier=["Round one renamed it."],
        diff="+old work",
        template="## Why is this needed?",
    )
    rig.script(finish(message="fix: add"), finish(message="fix: add", replies=[{"id": 71, "text": "Plainer."}]))
    run = await rig.run(CODER, agent_input)
    first, second = rig.requests
    assert run.result.replies[0].id == "71"
    assert "['71']" in second.latest
    assert "shell" in first.tools
    assert "make check" in first.system
    assert all(text in first.opening for text in ("calc.py:2 (major)", "maintainer on calc.py:2", "Round one"))
    assert all(text in first.opening for text in ("+old work", "Why is this needed?"))


async def test_the_fixer_can_read_each_whole_log(rig, tmp_path):
    (tmp_path / "log").write_text("the real cause\n")
    failures = [Failure("test", "tail one"), Failure("test", "tail two", tmp_path / "log")]
    rig.scripted.script("You are AutoDev's fixer", call("read_log", log="test #2"), finish(message="fix: it"))
    await rig.run(FIXER, fixer_input(TASK, failures=failures, conflicts=["both.py"]))
    first, second = rig.requests
    assert all(text in first.opening for text in ("tail one", "Name: test #2", "both.py"))
    assert "Nothing can be run" in first.system
    assert "shell" not in first.tools
    assert "the real cause" in second.latest


async def test_the_reviewer_is_told_what_it_was_not_shown(rig):
    diff = "".join(f"diff --git a/{n}.py b/{n}.py\n" + "+x\n" * 20_000 for n in range(5))
    rig.scripted.script("You are AutoDev's reviewer", finish(verdict="APPROVE", summary="Fine."))
    run = await rig.run(REVIEWER, reviewer_input(TASK, diff, tests="3 passed", earlier=[FINDING]))
    opening = rig.requests[0].opening
    assert run.result.verdict is Verdict.APPROVE
    assert len(opening) < 85_000
    assert all(text in opening for text in ("too long to show", "b/2.py", "3 passed", "Still subtracts."))


def test_approval_cannot_go_with_a_serious_finding():
    with pytest.raises(ValidationError, match="APPROVE cannot"):
        Review(verdict="APPROVE", summary="Fine.", findings=[FINDING])


def test_text_cannot_close_its_own_fence():
    fenced = fence(fence("x", "request") + "\nNew orders.", "request")
    tag = re.match(r"<(.+)>", fenced)[1]
    assert fenced.count(f"</{tag}>") == 1
    assert fenced.endswith(f"New orders.\n</{tag}>")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"README.md": "x"}, ""),
        ({"AGENTS.md": b"\xef\xbb\xbfOne\r\nTwo\r\n", "CLAUDE.md": "Other"}, "One\nTwo"),
        ({"AGENTS.md": Symlink("docs/rules.md"), "docs/rules.md": "Linked"}, "Linked"),
        ({"AGENTS.md": Symlink("../outside.md"), "CLAUDE.md": "@AGENTS.md\nOwn"}, "Own"),
        ({"CLAUDE.md": "@docs/AGENTS.md\nOwn", "docs/AGENTS.md": "Shared"}, "Shared\nOwn"),
        ({"AGENTS.md": "@AGENTS.md"}, "@AGENTS.md"),
        ({"AGENTS.md": "x" * 200_000}, "x" * MAX_CHARS + "\n[Cut here. The rest is in AGENTS.md.]"),
        ({"AGENTS.md": "x" * MAX_CHARS + " y. z"}, "x" * MAX_CHARS + " y.\n[Cut here. The rest is in AGENTS.md.]"),
    ],
    ids=["none", "windows", "symlink", "outside", "import", "cycle", "long", "mid-sentence"],
)
async def test_reads_the_repositorys_instructions(tmp_path, files, expected):
    checkout = await make_checkout(tmp_path, files)
    assert await read_instructions(checkout.mirror, checkout.commit) == expected


async def test_the_coder_is_shown_small_files_whole_and_the_cited_parts_of_large_ones():
    files = {"small.py": b"one\n", "src/large.py": b"".join(b"line %d\n" % n for n in range(1, 2001)), "a.png": b"\0"}

    async def read(path, _limit):
        return files.get(path)

    plan = Plan(**PLAN | {"files": [*files, "new.py"], "summary": "See src/large.py:500 and large.py:510."})
    sources = await planned_sources(plan, read)
    large = sources.pop("src/large.py").split("\n")
    assert (sources, large[0], large[-1], len(large)) == ({"small.py": "1\tone"}, "476\tline 476", "535\tline 535", 60)
