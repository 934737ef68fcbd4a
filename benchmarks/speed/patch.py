"""From the label to the open pull request on Django, beside a shallow clone of it from the same server.

The model answers at once, and nothing is set up. First no test is run. Then the test command only looks at two files:
it fails on the base with the new test and passes on the head, so a bug fix's evidence makes its six runs on each side,
with their checkouts and sandboxes.
"""

import asyncio
import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from autodev.app.testing.github import git as stand_in
from autodev.app.testing.github.faults import Exchange
from autodev.app.testing.github.objects import read_folder
from autodev.app.testing.github.repository import Repository
from autodev.app.testing.model import ScriptedModel, call
from benchmarks.releases import CACHE, unpack
from support.world import CODER, PLANNER, REVIEWER, approve, done, plan, write

from .rig import Figure, Node, open_rig, rest, until
from .workload import is_handed_over

DJANGO = {
    "package": "django",
    "version": "4.1.4",
    "filename": "Django-4.1.4.tar.gz",
    "sha256": "d38a4e108d2386cb9637da66a82dc8d0733caede4c83c4afdbda78af4214211b",
}
ROUNDS = 5
SOURCE, TEST = "django/utils/text.py", "tests/utils_tests/test_slugify_dots.py"
WITHOUT_TESTS = "setup: []\nchecks: []\nlocal_tests: false\n"
WITH_TESTS = f"setup: []\nchecks: []\ntest_command: test ! -e {TEST} || grep -q 'Dots separate' {SOURCE}\n"
TITLE = "slugify() joins words that a dot separates"
BODY = """`django.utils.text.slugify("release 4.1")` returns `release-41`, which is also the slug of "release 41".

A SlugField filled from such titles then fails with an IntegrityError. A dot between words should become a dash.
"""
OLD = '    value = re.sub(r"[^\\w\\s-]", "", value.lower())\n'
NEW = f'    value = value.replace(".", " ")  # Dots separate words.\n{OLD}'
NEW_TEST = """from django.test import SimpleTestCase
from django.utils.text import slugify


class SlugifyDotsTests(SimpleTestCase):
    def test_dot_separates_words(self):
        self.assertEqual(slugify("release 4.1"), "release-4-1")
"""


@dataclass(frozen=True)
class Round:
    """`seconds` end with the pull request's opening; the costs go on until it is reviewed and handed over."""

    clone_seconds: float
    seconds: float
    cpu_seconds: float
    requests: int
    writes: int


def script(model: ScriptedModel) -> None:
    read = call("read_file", path=SOURCE, start=390, end=430)
    planned = plan(summary="Make slugify() treat a dot as a space.", kind="bug", files=[SOURCE, TEST])
    model.script(PLANNER, call("search", pattern=r"def slugify\("), read, planned, repeat=True)
    edit = call("edit_file", path=SOURCE, old=OLD, new=NEW)
    model.script(CODER, read, edit, write(NEW_TEST, TEST), done("fix: keep dotted words apart in slugs"), repeat=True)
    model.script(REVIEWER, approve(), repeat=True)


async def git(*arguments: str | Path) -> float:
    started = time.perf_counter()
    process = await asyncio.create_subprocess_exec("git", *arguments, env=stand_in.environment())
    if await process.wait():
        raise SystemExit(f"git {arguments} failed")
    return time.perf_counter() - started


async def one_round(repo: Repository, node: Node, folder: Path) -> Round:
    github, opened = repo.github, list[float]()

    async def note(exchange: Exchange) -> None:
        if exchange.matches("POST", "/pulls$"):
            opened.append(time.perf_counter())

    os.sync()  # Neither side pays for what the other left to be written.
    clone_seconds = await git("clone", "--quiet", "--depth", "1", repo.clone_url, folder / f"clone-{len(repo.pulls)}")
    issue = repo.open_issue(TITLE, BODY)
    await rest(node)
    os.sync()
    github.after[:] = [note]
    asked, cpu, started = len(github.requests), sum(node.process.cpu_times()[:4]), time.perf_counter()
    issue.label("auto-dev")
    await until(lambda: is_handed_over(issue), node, seconds=120)
    await rest(node)
    requests, cpu = github.requests[asked:], sum(node.process.cpu_times()[:4]) - cpu
    return Round(clone_seconds, opened[0] - started, cpu, len(requests), sum(each.is_write for each in requests))


async def measure(folder: Path) -> list[Figure]:
    files = read_folder(unpack(DJANGO, CACHE))
    async with open_rig(folder) as rig:
        script(rig.model)
        repo = rig.github.create_repository("django", {**files, ".github/autodev.yml": WITHOUT_TESTS}, private=False)
        await git("--git-dir", repo.git.folder, "repack", "-adq")  # As GitHub keeps it.
        still, moved, proven = [], [], []
        async with rig.serving(AUTODEV_SANDBOX="bubblewrap") as node:
            cold = await one_round(repo, node, folder)
            for number in range(ROUNDS):
                still.append(await one_round(repo, node, folder))
                repo.push(repo.default_branch, {"django/utils/news.py": f"EDITION = {number}\n"})
                moved.append(await one_round(repo, node, folder))
            repo.push(repo.default_branch, {".github/autodev.yml": WITH_TESTS})
            for _ in range(ROUNDS):
                proven.append(await one_round(repo, node, folder))
                assert "**Proven.**" in repo.pulls[-1].body, "the fix was not proven, so some runs were left out"

    def median(rounds: list[Round], field: str) -> float:
        return statistics.median(getattr(each, field) for each in rounds)

    def ratio(rounds: list[Round]) -> float:
        return median(rounds, "seconds") / median(rounds, "clone_seconds")

    return [
        Figure(f"git clone --depth 1, {len(files):,} files", median(still, "clone_seconds"), "s"),
        Figure("label to pull request, with no test run", median(still, "seconds"), "s"),
        Figure("  beside the clone", ratio(still), "x", most=2),
        Figure("the same after a new commit on the default branch", median(moved, "seconds"), "s"),
        Figure("  beside the clone", ratio(moved), "x"),
        Figure("the first task, with no mirror or index (once)", cold.seconds, "s"),
        Figure("with a bug fix's evidence", median(proven, "seconds"), "s"),
        Figure("  beside the clone", ratio(proven), "x", most=1.5),
        Figure("  CPU time to the hand-over, child processes included", median(proven, "cpu_seconds"), "s"),
        Figure("  requests to GitHub's API", median(proven, "requests")),
        Figure("  of them writes", median(proven, "writes")),
    ]
