"""A task of 20 model turns in a repository of 200 files, for the benchmarks that need agents at work."""

import asyncio
import itertools

from autodev.app.testing.github import Issue, Repository
from autodev.app.testing.model import call
from support.world import CODER, PLANNER, REVIEWER, approve, create_repository, done, plan, write

from .rig import Node, Rig, until

TURNS, LAST_TURN = 20, 12  # The second is the coder's, from 0.
APART_SECONDS = 2
_numbers = itertools.count()


def _module(number: int) -> str:
    function = 'def total_{0}_{1}(order):\n    """What the order costs."""\n    return order.price * {1}\n\n\n'
    return "".join(function.format(number, each) for each in range(80))


def script(rig: Rig, *before_the_last_turn: object) -> None:
    reads = [call("read_file", path=f"shop/module_{number}.py") for number in range(10)]
    search, test = call("search", pattern="def total_7_1"), call("shell", command="sh tests/check.sh")
    edit = call("edit_file", path="greeting.txt", old="hullo", new="hello")
    rig.model.script(PLANNER, search, *reads[:2], plan(), repeat=True)
    coding = (search, *reads[2:9], test, write("hullo\n"), edit, test, *before_the_last_turn, done())
    rig.model.script(CODER, *coding, repeat=True)
    rig.model.script(REVIEWER, search, reads[9], approve(), repeat=True)


def repositories(rig: Rig, count: int) -> list[Repository]:
    files = {f"shop/module_{number}.py": _module(number) for number in range(200)}
    return [create_repository(rig.github, f"shop-{next(_numbers)}", files, ci=False) for _ in range(count)]


def start(repos: list[Repository], count: int) -> list[Issue]:
    issues = [
        repo.open_issue(f"Fix the greeting, report {next(_numbers)}", "It says helo.")
        for repo in itertools.islice(itertools.cycle(repos), count)
    ]
    for issue in issues:
        issue.label("auto-dev")
    return issues


def is_handed_over(issue: Issue) -> bool:
    return any("waiting for your review" in said.body for said in issue.comments)


async def finished(issues: list[Issue], node: Node) -> None:
    await until(lambda: all(map(is_handed_over, issues)), node, seconds=600)


async def keep_busy(repos: list[Repository], issues: list[Issue], slots: int, seconds: float) -> list[Issue]:
    """With one task more than there are slots. They start apart, so that the agents are at different points."""
    for number in range(round(seconds / APART_SECONDS)):
        issues = [issue for issue in issues if not is_handed_over(issue)]
        issues += start([repos[number % len(repos)]], 1) if len(issues) <= slots else []
        await asyncio.sleep(APART_SECONDS)
    return issues
