"""An organisation that labels issues at a steady rate, runs CI, and reviews and merges, on the test clock."""

import contextlib
import heapq
import itertools
import random
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from autodev.app.core.logs import Redactor, configure_logging
from autodev.app.store import jobs
from autodev.app.testing.github import Issue, Pull, Repository
from autodev.app.testing.github.faults import CREATING_CONTENT, Exchange
from autodev.app.testing.harness import Harness, open_harness
from autodev.handlers.bot import router
from support.sqlite import place_empty_database
from support.world import CODER, PLANNER, REVIEWER, approve, create_repository, done, plan, write

MINUTE, HOUR = 60, 3600
# When each of CI's jobs ends, after the pull request is opened.
CI_JOBS = {"lint": 2 * MINUTE, "test": 8 * MINUTE}
# The operator's caps would allow neither the open pull requests nor the spending. GitHub's pacing is as it comes.
SETTINGS = {
    "AUTODEV_MAX_OPEN_PULLS": "100000",
    **{f"AUTODEV_MAX_{scope}_USD": "1000000" for scope in ("DAILY", "REPOSITORY_DAILY", "MONTHLY")},
    "AUTODEV_WRITE_SPACING_SECONDS": "1",
    "AUTODEV_TOOLCHAIN_CHANNEL": "off",
}


def _note(request) -> str:
    """Each task writes a file of its own, so that no two conflict."""
    return re.search(r"note-\d+", request.opening)[0] + ".txt"


class Organisation:
    def __init__(self, harness: Harness, repositories: int, review_seconds: float) -> None:
        self.harness, self.github, self.clock = harness, harness.github, harness.clock
        self.repositories = [
            create_repository(self.github, f"service-{number}", ci=False, tested=False)
            for number in range(repositories)
        ]
        self.labelled: dict[Issue, float] = {}
        self.handed_over: dict[Issue, float] = {}
        self.merged: list[Issue] = []
        # By name: the time and the size of each thing that counts against a limit.
        self.used: dict[str, list[tuple[float, int]]] = defaultdict(list)
        self._review_seconds = review_seconds
        self._chance = random.Random(1)
        self._numbers = itertools.count()
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._issues: dict[Pull, Issue] = {}
        self._meter()

    def pick(self) -> Repository:
        """By Zipf's law: of 200 repositories, the busiest has a sixth of the work, and half have an eighth in all."""
        return self._chance.choices(self.repositories, [1 / rank for rank in range(1, len(self.repositories) + 1)])[0]

    def after(self, seconds: float, act: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (self.clock.now() + seconds, next(self._numbers), act))

    def label(self) -> None:
        issue = self.pick().open_issue(f"Write note-{next(self._numbers)}", "It should say hello.")
        issue.label("auto-dev")
        self.labelled[issue] = self.clock.now()

    async def run(self, seconds: float) -> None:
        """Let time pass, from one of the service's timers or people's deeds to the next."""
        end = self.clock.now() + seconds
        while self.clock.now() < end:
            timers = await self.harness.service.database.read(jobs.next_due_at)
            self.clock.advance_to(min(end, *timers.values(), *(at for at, _, _ in self._agenda[:1])))
            while self._agenda and self._agenda[0][0] <= self.clock.now():
                heapq.heappop(self._agenda)[2]()
            await self.harness.settle()
            self.github.requests.clear()
            self.harness.model.requests.clear()

    def _meter(self) -> None:
        limits = self.github.limits
        admit, charge = limits.admit, limits.charge

        def admitting(installation: int, endpoint: tuple[str, str], exchange: Exchange) -> None:
            self.used["refusals"].append((exchange.at, 1))
            admit(installation, endpoint, exchange)
            self.used["refusals"].pop()
            self.used["writes"].append((exchange.at, exchange.is_write))
            self.used["content"].append((exchange.at, endpoint in CREATING_CONTENT))

        def charging(installation: int, resource: str, points: int) -> None:
            self.used[resource].append((self.clock.now(), points))
            charge(installation, resource, points)

        limits.admit, limits.charge = admitting, charging
        self.github.after.append(self._follow)

    async def _follow(self, exchange: Exchange) -> None:
        if exchange.matches("POST", "/pulls$") and exchange.status == 201:
            repo = self.github.find_repository(exchange.response["base"]["repo"]["full_name"])
            pull = repo.numbered[exchange.response["number"]]
            self._issues[pull] = repo.numbered[int(re.search(r"\d+", pull.head)[0])]
            run = repo.add_run(pull.head_sha, jobs=dict.fromkeys(CI_JOBS))
            for name, seconds in CI_JOBS.items():
                self.after(seconds, run.jobs[name].finish)
        elif exchange.path == "/graphql" and exchange.is_write:
            for pull in [pull for pull in self._issues if not pull.draft]:
                self._hand_over(pull, self._issues.pop(pull))

    def _hand_over(self, pull: Pull, issue: Issue) -> None:
        self.handed_over[issue] = self.clock.now()
        self.after(self._review_seconds, pull.approve)
        self.after(self._review_seconds + MINUTE, lambda: (pull.merge("squash"), self.merged.append(issue)))


@contextlib.asynccontextmanager
async def open_organisation(folder: Path, repositories: int, review_seconds: float) -> AsyncIterator[Organisation]:
    folder.mkdir(parents=True)
    configure_logging("error", Redactor({}))
    async with open_harness(folder, {"autodev": router}) as harness:
        harness.model.script(PLANNER, lambda request: plan(files=[_note(request)]), repeat=True)
        harness.model.script(CODER, lambda request: write("hello\n", _note(request)), done(), repeat=True)
        harness.model.script(REVIEWER, approve(), repeat=True)
        place_empty_database(folder / "data")
        await harness.start(**SETTINGS)
        yield Organisation(harness, repositories, review_seconds)
