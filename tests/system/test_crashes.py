"""The real process is killed with SIGKILL around each write to GitHub, and in mid-turn and mid-tool."""

import asyncio
import itertools
from collections import Counter

import pytest

from autodev.app.testing.github import Refusal
from autodev.app.testing.model import Gate, call
from support.process import serving
from support.programs import need
from support.world import CODER, FIXER, PLANNER, REVIEWER, approve, create_repository, done, plan, write

# No clock can be moved in another process, so its waits are made short.
IMPATIENT = {
    "AUTODEV_CI_SETTLE_SECONDS": "0.2",
    "AUTODEV_CI_POLL_SECONDS": "0.2",
    "AUTODEV_RETRY_SECONDS": "0.1",
    "AUTODEV_CATCH_UP_SECONDS": "1",
}
READ = call("read_file", path="greeting.txt")
SHOUTS = (write("hello!\n"), done())
FINDING = {"path": "greeting.txt", "line": 1, "severity": "minor", "text": "No capital."}
# For a task that goes through one red CI to a merge. Coalescing may save it some edits.
MOST_WRITES = 30


class Crashes:
    """Takes one task from label to merge, restarting the service each time that `kill` is called."""

    def __init__(self, harness, folder, coder=SHOUTS):
        need("bwrap", "bubblewrap")
        self.harness, self.folder, self.github = harness, folder, harness.github
        self.served, self.kills, self.finished = None, 0, asyncio.Event()
        harness.model.script(PLANNER, READ, plan())
        harness.model.script(CODER, *coder)
        harness.model.script(FIXER, write("hello\n"), done("style: do not shout"))
        harness.model.script(REVIEWER, READ, approve(FINDING))
        self.issue = create_repository(self.github).open_issue("Fix the greeting")
        self.github.after.append(self._play_the_maintainer)

    async def kill(self):
        self.kills += 1
        self.served.process.kill()
        await self.served.process.wait()

    async def _play_the_maintainer(self, _exchange):
        issue, repo = self.issue, self.issue.repo
        if issue.state == "open" and issue.labels == ["auto-dev", "autodev:review"]:
            self.branches = list(repo.branches)
            repo.pulls[0].merge()
        if issue.state == "closed" and (issue.labels, list(repo.branches)) == (["auto-dev"], ["main"]):
            self.finished.set()

    async def run(self):
        while not self.finished.is_set():
            async with serving(self.harness, self.folder, **IMPATIENT) as self.served:
                if not self.issue.labels:
                    self.issue.label("auto-dev")
                waits = [asyncio.create_task(self.finished.wait()), asyncio.create_task(self.served.process.wait())]
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                for wait in waits:
                    wait.cancel()
                assert not [line for line in self.served.log if line["level"] == "error"]

        [pull], [status] = self.issue.repo.pulls, self.issue.comments
        assert (self.branches, "AutoDev · done" in status.body) == (["main", pull.head], True)
        assert (len(pull.commits), len(pull.reviews), len(pull.review_comments), pull.comments) == (2, 1, 1, [])
        [check] = [run for run in self.issue.repo.check_runs if run.name == "AutoDev review"]
        assert len(check.annotations) == 1
        assert self.issue.repo.read("main", "greeting.txt") == "hello\n"

    def turns_asked_again(self):
        """Only a turn that was still streaming, and so was never stored, may be asked for again."""
        turns = [(request.system, request.turn) for request in self.harness.model.requests]
        going_back = [later for earlier, later in itertools.pairwise(turns) if later != earlier]
        assert max(Counter(going_back).values()) == 1
        return len(turns) - len(set(turns))


async def crash_at_write(harness, folder, chosen, when):
    crashes = Crashes(harness, folder)
    writes = itertools.count(1)

    async def strike(exchange):
        if exchange.is_write and chosen(next(writes), exchange) and not crashes.kills:
            await crashes.kill()
            raise Refusal(502)

    getattr(harness.github, when).append(strike)
    await crashes.run()
    assert crashes.turns_asked_again() <= crashes.kills
    return crashes.kills, next(writes) - 1


@pytest.mark.faults
@pytest.mark.parametrize(("when", "path"), [("after", "/git/refs$"), ("after", "/reviews$"), ("before", "/pulls$")])
async def test_a_sample_of_crashes(harness, tmp_path, when, path):
    kills, writes = await crash_at_write(harness, tmp_path, lambda _, exchange: exchange.matches("POST", path), when)
    assert kills == 1
    assert writes <= MOST_WRITES + 2


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("number", range(1, MOST_WRITES + 1))
async def test_a_crash_at_every_write(harness, tmp_path, number, when):
    kills, writes = await crash_at_write(harness, tmp_path, lambda count, _: count == number, when)
    assert kills == (writes >= number)
    assert writes <= MOST_WRITES + 2


@pytest.mark.faults
async def test_a_crash_in_a_model_turn_and_in_a_tool_call(harness, tmp_path):
    gate = Gate()
    # The first time, the command makes a half-done edit and then waits for ever. The test leaves a flag for the next.
    slow = call("shell", command="echo again >> greeting.txt; touch started; until test -e go; do sleep 0.05; done")
    tidy = call("shell", command="rm go started; cat greeting.txt")
    crashes = Crashes(harness, tmp_path, coder=(write("hello!\n"), gate, slow, tidy, done()))

    async def the_command_starts():
        while not (found := list(tmp_path.glob("data/checkouts/*/files/started"))):
            await asyncio.sleep(0.02)
        return found[0]

    async def strike():
        await gate.reached.wait()
        await crashes.kill()
        gate.release()
        started = await the_command_starts()
        await crashes.kill()
        started.unlink()
        (await the_command_starts()).with_name("go").touch()

    await asyncio.gather(crashes.run(), strike())
    assert (crashes.kills, crashes.turns_asked_again()) == (2, 1)
    assert [request.latest.count("again") for request in harness.model.requests if CODER in request.system][-1] == 1
