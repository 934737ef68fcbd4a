"""A week of 100 tasks an hour in one organisation, on the test clock, against the stand-in with GitHub's limits on.

The organisation has 200 repositories. Each issue is opened and labelled. Its pull request has two CI jobs, of 2 and 8
minutes, waits 48 hours, and is approved and merged. The service, its database, git, every webhook, the reading of the
delivery log and every request are real. Tokens last an hour, and so do their ETags.

The week's 16,800 tasks would take hours of CPU, so two smaller runs stand for it:

- The whole week, at a 104th of the size: of the tasks, of the repositories and of each hourly limit. Its figures are
  multiplied back. Limits for a minute cannot be scaled, and do not bind here.
- Hours at the full rate and under the full limits, with 4,800 pull requests waiting. Those are copies of one task, each
  with its own issue, branch and checks, and they only wait. The tasks that are labelled meanwhile are merged after 61
  minutes in place of 48 hours: by then their tokens have expired too. The last hour has both starts and merges.

Not simulated: the model's time and the sandbox's tests, so the delay is CI's and GitHub's share; failing CI, revisions
and conflicts; protected branches; people's other issues and pull requests; how long GitHub takes over a query.
"""

import itertools
import statistics
from pathlib import Path

import pytest

from autodev.app.store import sqlite
from support.sqlite import make_connections_cheap, query_without_threads

from . import backlog
from .organisation import HOUR, MINUTE, Organisation, open_organisation
from .rig import Figure

RATE, REPOSITORIES, REVIEW_SECONDS = 100, 200, 48 * HOUR
# Not 100: with tasks exactly an hour apart, one hour's window could hold two.
SCALE, WEEK_HOURS = 104, 168
SHORT_REVIEW_SECONDS, FULL_RATE_HOURS = 61 * MINUTE, 2.2
# A task that is not handed over this long after the last label does not count.
GRACE_SECONDS = 15 * MINUTE
# What is counted, and the most for a task and for an hour.
USES = {
    "core": ("requests, without 304s", None, 5000),
    "writes": ("writes", 14, None),
    "content": ("writes that create content", None, 500),
    "graphql": ("GraphQL points", None, 5000),
}


def worst_hour(used: list[tuple[float, int]]) -> int:
    """The most in any 60 minutes."""
    totals, first, worst = [0, *itertools.accumulate(size for _, size in used)], 0, 0
    for last, (at, _) in enumerate(used):
        while used[first][0] <= at - HOUR:
            first += 1
        worst = max(worst, totals[last + 1] - totals[first])
    return worst


async def simulate(organisation: Organisation, name: str, hours: float, steady: float, scale: int) -> list[Figure]:
    """Label for so many hours. A task's share is taken from the last `steady`, in which as many end as start."""
    apart, start = HOUR * scale / RATE, organisation.clock.now()
    count, steady_count = round(hours * HOUR / apart), int(steady * HOUR / apart)
    end = start + count * apart
    for number in range(count):
        organisation.after(number * apart, organisation.label)
    await organisation.run(count * apart + GRACE_SECONDS)
    delays = [at - organisation.labelled[issue] for issue, at in organisation.handed_over.items()]
    merged = [(await organisation.harness.tasks(issue.repo.id, issue.number))[0] for issue in organisation.merged]
    figures = [
        Figure(f"{name}: tasks an hour", RATE * len(delays) / count, least=RATE),
        Figure("  merged, and their tasks completed", 100 * statistics.mean(_ended(merged)), "%", least=100),
        Figure("  refusals by GitHub's limits", len(organisation.used["refusals"]), most=0),
        Figure("  from label to hand-over, median", statistics.median(delays) / MINUTE, "min"),
        Figure("    longest", max(delays) / MINUTE, "min", most=GRACE_SECONDS / MINUTE),
    ]
    for key, (what, for_a_task, for_an_hour) in USES.items():
        used = organisation.used[key]
        in_steady_hours = sum(size for at, size in used if end - steady_count * apart <= at < end)
        figures.append(Figure(f"  {what}, for a task", in_steady_hours / steady_count, most=for_a_task))
        figures.append(Figure("    in the worst hour", scale * worst_hour(used), most=for_an_hour))
    return figures


def _ended(merged: list) -> list[bool]:
    return [task.state == "COMPLETED" for task in merged] or [False]


async def scaled_week(folder: Path, hours: float = WEEK_HOURS) -> list[Figure]:
    async with open_organisation(folder, round(REPOSITORIES / SCALE), REVIEW_SECONDS) as organisation:
        limits = organisation.github.limits
        limits.requests_per_hour //= SCALE
        limits.graphql_points_per_hour //= SCALE
        limits.writes_per_hour //= SCALE
        return await simulate(organisation, "a week, scaled", hours, hours - REVIEW_SECONDS / HOUR - 1, SCALE)


async def full_rate(folder: Path) -> list[Figure]:
    async with open_organisation(folder, REPOSITORIES, SHORT_REVIEW_SECONDS) as organisation:
        organisation.label()
        await organisation.run(GRACE_SECONDS)
        [original] = await organisation.harness.service.tasks.live()
        await backlog.fill(organisation, original, RATE * REVIEW_SECONDS // HOUR, REVIEW_SECONDS)
        for record in (organisation.used, organisation.handed_over, organisation.merged):
            record.clear()
        return await simulate(organisation, "at full rate", FULL_RATE_HOURS, 1, 1)


async def measure(folder: Path) -> list[Figure]:
    with pytest.MonkeyPatch.context() as patch:
        query_without_threads(patch)
        patch.setattr(sqlite._ConnectionThread, "__init__", sqlite._ConnectionThread.__init__)  # To be put back.
        make_connections_cheap()
        return await scaled_week(folder / "week") + await full_rate(folder / "full")
