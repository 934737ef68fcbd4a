"""What a job reports is so: its status, and the command that applies its patch."""

import os
import re
import subprocess

import pytest

from autodev.agents.evidence import Evidence
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.reviewer import Review
from autodev.handlers.features.jobs.data import ChangedFile, Job, JobResult
from autodev.handlers.features.jobs.page import outcome
from autodev.handlers.features.jobs.status import APPLY_TO_FOLDER, APPLY_TO_REPOSITORY, file_name
from autodev.handlers.pipeline.request import as_typed
from autodev.handlers.task.change import Proof
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import PostedReview, ReviewStatus, TaskData
from autodev.handlers.views.shortfalls import shortfalls
from support import ROOT
from support.agents import PLAN
from support.api import Api, zipped
from support.git import Executable, make_checkout, make_repository, write_files
from support.world import FILES

BEFORE = {"a.txt": "a\r\n", "lf.txt": "a\n", "src/old": "x\n", ".gitattributes": ""}
CHANGE = {"a.txt": "b\r\n", "lf.txt": "b\n", "src/old": None, "src/new.bin": "\0", "run": Executable("")}


@pytest.mark.parametrize(
    ("command", "repository", "project", "where"),
    [
        (APPLY_TO_FOLDER, None, "shop", "shop"),
        (APPLY_TO_FOLDER, "shop", "shop", "shop"),
        (APPLY_TO_FOLDER, "mono", "mono/apps/shop", "mono/apps/shop"),
        (APPLY_TO_REPOSITORY, "shop", "shop", "shop"),
        (APPLY_TO_REPOSITORY, "shop", "shop", "shop/src"),
    ],
)
async def test_the_documented_commands_apply_the_whole_patch(tmp_path, command, repository, project, where):
    page = (ROOT / "docs/use/api.md").read_text(encoding="utf-8")
    assert re.findall(r"/patch \| (.*)", page) == [APPLY_TO_FOLDER, APPLY_TO_REPOSITORY]
    checkout = await make_checkout(tmp_path, BEFORE)
    write_files(checkout.path, CHANGE)
    write_files(root := tmp_path / project, BEFORE)
    if repository:
        make_repository(tmp_path / repository, {})
    env = {"PATH": os.environ["PATH"]}
    subprocess.run(["sh", "-c", command], input=await checkout.patch(), cwd=tmp_path / where, env=env, check=True)
    assert [(root / name).read_bytes() for name in ("a.txt", "lf.txt", "src/new.bin")] == [b"b\r\n", b"b\n", b"\0"]
    assert (os.access(root / "run", os.X_OK), (root / "src/old").exists()) == (True, False)


RED = {"already_failing": ["t.py::test_lower[a]"], "per_test": True}
MAJOR = {"path": "a", "severity": "major", "text": "Wrong."}


@pytest.mark.parametrize(
    ("task", "kind", "facts", "said"),
    [
        ("Fix it", "bug", {}, ""),
        ("Make test_lower pass", "chore", RED, "still fail: t.py::test_lower[a]"),
        ("Make `test_lower` pass", "bug", RED | {"fixed": ["t.py::test_new"]}, "still fail"),
        ("Make test_lower_case pass", "bug", RED | {"fixed": ["t.py::test_lower_case"]}, ""),
        ("Fix it", "bug", RED, "still fail"),
        ("Reword it", "docs", RED, ""),
        ("Reword it", "docs", {"already_failing": ["make test"]}, "still fail: make test"),
        ("Fix it", "bug", {"broken": ["t.py::test_a"]}, "still fail"),
        ("Add it", "feature", {"unfinished": True, "not_run": ["`pytest` timed out on the head."]}, "timed out"),
        ("Add it", "feature", {"not_run": ["`pytest` ran no tests on the head."]}, ""),
        ("Add it", "feature", {"failed_checks": ["mypy ."]}, "mypy ."),
        ("Add it", "feature", {"verdict": "REQUEST_CHANGES"}, "reviewer"),
        ("Add it", "feature", {"verdict": "NEEDS_DISCUSSION", "findings": [MAJOR]}, "reviewer"),
        ("Add it", "feature", {"verdict": "NEEDS_DISCUSSION"}, ""),
        ("Add it", "feature", {"empty": True}, "no change"),
    ],
)
def test_what_is_no_success(task, kind, facts, said):
    review = Review(**{"verdict": "APPROVE", "summary": "Seen."} | facts)
    data = TaskData(
        request=as_typed(task),
        config=Config(),
        plan=Plan(**PLAN | {"kind": kind}),
        proof=Proof(evidence=Evidence(**facts), suites=[], failed_checks=facts.get("failed_checks", [])),
        review=ReviewStatus(history=[PostedReview(key="", commit="", review=review, findings=[])]),
    )
    found = " ".join(shortfalls(data, empty="empty" in facts))
    assert (said in found, bool(found)) == (True, bool(said))


@pytest.mark.parametrize(
    ("state", "code", "task", "facts", "named"),
    [
        ("COMPLETED", "done", "Reword it", {"head_passed": 1, "ran": True}, "Tests pass"),
        ("COMPLETED", "done", "Reword it", {}, "Patch ready, untested"),
        ("COMPLETED", "done", "Reword it", RED | {"ran": True}, "Patch ready, other tests fail"),
        ("COMPLETED", "done", "Make test_lower pass", RED, "Tests still fail"),  # As the first release ended it.
        ("FAILED", "gave_up", "Make test_lower pass", RED, "Tests still fail"),
        ("WAITING_HUMAN_REVIEW", "moved", "Make test_lower pass", RED, "Tests still fail"),
        ("WAITING_HUMAN_REVIEW", "moved", "Reword it", RED, None),
        ("FAILED", "error", "Make test_lower pass", RED, None),
        ("TESTS_FAILED", "moved", "Make test_lower pass", RED, None),
    ],
)
def test_a_job_is_listed_by_its_outcome(state, code, task, facts, named):
    data = TaskData(request=as_typed(task), config=Config(), proof=Proof(evidence=Evidence(**facts), suites=[]))
    changed = ChangedFile(path="a", status="M", added=1, removed=0, binary=False)
    data.feature(Job).result = JobResult(base="a", head="b", files=[changed])
    assert (outcome(state, code, data) or [None])[0] == named


@pytest.mark.parametrize(
    ("title", "unfinished", "name"),
    [
        ("Make `test_totals` pass", False, "make-test-totals-pass-0123456.patch"),
        ('Crème "brûlée"; $(x)\r\n../a b c d', True, "creme-brulee-x-a-b-c-0123456-unfinished.patch"),
        ("修正", False, "autodev-0123456.patch"),
    ],
)
def test_a_patch_is_named_after_its_task(title, unfinished, name):
    assert file_name("0123456789ab", title, unfinished=unfinished) == name


def test_a_long_first_line_is_not_cut():
    task = "<b>" + "x" * 300 + "</b>\nmore"
    assert as_typed(task).body == task


async def test_a_job_whose_tests_stay_red_fails_and_keeps_its_patch(world):
    api = Api(world.harness)
    job = await api.stopped(await api.upload(zipped(FILES), test_command="grep howdy greeting.txt"))
    still_failing, _, no_result = job["reason"].partition(" The tests gave no result. ")
    assert (job["status"], still_failing) == ("failed", "Tests still fail: grep howdy greeting.txt.")
    assert no_result.endswith("reports no single tests, so a break would not show.")
    assert ("+hello" in job["patch"], job["apply_command"]) == (True, APPLY_TO_FOLDER)
