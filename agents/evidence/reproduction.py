"""Whether a claimed fault is real, and whose it is. Both are decided by running its test, never by a model."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

RUNS = 3

_NOISE = re.compile(r"0x[0-9a-f]+|(?<=\w):\d+\b(?::\d+)?|\bline \d+|\b\d[\d.]* ?m?s\b|duration_ms\W+[\d.]+|/tmp/\S+")
_TELLING = re.compile(r"error|exception|assert|expect|actual|panic|fail|\b(?:got|want|left|right|received)\b", re.I)


@dataclass(frozen=True)
class ReproductionRun:
    """One run of a test. `void`: it could not be run, or is itself broken. `moot`: the docs make no such promise."""

    outcome: Literal["passed", "failed", "void", "moot"]
    output: str = ""
    console: Sequence[str] = ()
    screenshot: bytes = b""


@dataclass(frozen=True)
class Reproduction:
    on_head: Sequence[ReproductionRun]
    # Tried only for a test that failed every time on the head.
    on_base: ReproductionRun | None = None

    @property
    def failures(self) -> int:
        return sum(attempt.outcome == "failed" for attempt in self.on_head)

    @property
    def reproduces(self) -> bool:
        return self.failures == RUNS

    @property
    def predates_change(self) -> bool:
        """The base fails in the same way. What differs from one run on the head to the next is not compared."""
        if self.on_base is None or self.on_base.outcome != "failed":
            return False
        steady = set.intersection(*(symptoms(attempt.output) for attempt in self.on_head))
        return steady <= symptoms(self.on_base.output)


async def reproduce(attempt: Callable[[str], Awaitable[ReproductionRun]], *, base: str, head: str) -> Reproduction:
    """Run a test on the head, and on the base if it always fails. `attempt` runs it on a fresh checkout."""
    on_head = [await attempt(head)]
    if on_head[0].outcome == "failed":
        on_head += [await attempt(head) for _ in range(RUNS - 1)]
    found = Reproduction(on_head)
    return Reproduction(on_head, await attempt(base)) if found.reproduces else found


async def first_failure(attempt: Callable[[str], Awaitable[ReproductionRun]], commit: str) -> ReproductionRun | None:
    """The first run that keeps a fault from counting as gone. A test that can no longer run has not passed."""
    for _ in range(RUNS):
        if (ran := await attempt(commit)).outcome in ("failed", "void"):
            return ran
    return None


async def bisect(
    attempt: Callable[[str], Awaitable[ReproductionRun]], commits: Sequence[str]
) -> tuple[str, str] | None:
    """The last commit on which a test passes, and the next on which it fails. It fails on `commits[0]`, the newest.

    No good commit is known at first, so the search goes back in growing strides. Until one passes, a commit that cannot
    run the test is taken to be older than the feature. After that, such a commit is skipped, as `git bisect` does.
    """
    left, bad, end, good = list(commits), 0, len(commits), None
    while bad + 1 < end:
        probe = min(4 * bad + 1, end - 1) if end == len(left) else (bad + end) // 2
        outcome = (await attempt(left[probe])).outcome
        if outcome == "failed":
            bad = probe
        elif outcome == "passed":
            good, end = left[probe], probe
        elif good:
            del left[probe]
            end -= 1
        else:
            end = probe
    return (good, left[bad]) if good else None


def lines_of(output: str) -> set[str]:
    """An output's lines without line numbers, durations and addresses, which change when the fault does not."""
    return {" ".join(_NOISE.sub("", line).split()) for line in output.splitlines()} - {""}


def symptoms(output: str) -> set[str]:
    """The lines that say how a test failed. pytest marks them, and shows source code around them."""
    lines = lines_of(output)
    return {line for line in lines if line.startswith("E ")} or set(filter(_TELLING.search, lines)) or lines
