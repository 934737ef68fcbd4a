"""One pass over a log that keeps a bounded number of telling lines, and the lines around them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from autodev.agents.digest.lines import shorten
from autodev.agents.digest.signs import STEP_START, Sign, sign_of

CLUES_PER_SIGN = 24
CLUES_PER_LOG = 80
FORGET_EVERY = 2048
NUMBER = re.compile(r"\d+")

# Costs are in characters: a clue that costs 300 more competes with text 300 characters away from a better one.
NEXT_OF_ITS_KIND = 150
REPEAT = 500
STEP_PASSED = 1000


class Clue(NamedTuple):
    cost: int
    number: int
    sign: Sign


@dataclass
class Findings:
    """The clues, led by the failure's end, and the lines near them by number."""

    clues: list[Clue]
    lines: dict[int, str]
    line_count: int


@dataclass
class JobStep:
    """The clues of one step of the job. A log without step markers is one step."""

    start: int | None = None
    failed: bool = False
    by_sign: defaultdict[Sign, list[Clue]] = field(default_factory=lambda: defaultdict(list))
    shapes: Counter[int] = field(default_factory=Counter)

    def add(self, number: int, line: str, sign: Sign) -> None:
        shape = hash(NUMBER.sub("", line))
        if len(self.shapes) > 50_000:
            self.shapes.clear()
        repeats = self.shapes[shape]
        self.shapes[shape] += 1
        clues = self.by_sign[sign]
        if len(clues) == CLUES_PER_SIGN:
            # The first failures are causes and the last are verdicts, so a repeat goes, or else the middle.
            most_repeated = max(clues)
            clues.remove(most_repeated if most_repeated.cost else clues[CLUES_PER_SIGN // 2])
        clues.append(Clue(REPEAT * min(repeats, 5), number, sign))

    def clues(self) -> Iterator[Clue]:
        doubt = 0 if self.failed or self.start is None else STEP_PASSED
        if self.start:
            yield Clue(Sign.STEP.cost + 2 * doubt, self.start, Sign.STEP)
        for sign, clues in self.by_sign.items():
            # Only new messages count for the rank, so that repeats never push one down the list.
            earlier, later = 0, sum(not clue.cost for clue in clues)
            for clue in clues:
                later -= not clue.cost
                rank = later if sign is Sign.MENTION else min(earlier, 3 * later + 2)
                yield clue._replace(cost=clue.cost + sign.cost + doubt + NEXT_OF_ITS_KIND * rank)
                earlier += not clue.cost


def find_clues(log: Iterable[str], chars: int) -> Findings:
    width = min(max(chars // 5, 300), chars // 2 + 1, 4000)
    tail = max(100, chars // 16)
    lines: dict[int, str] = {}
    clues: list[Clue] = []
    step = JobStep()
    number = last_error = cleanup = 0
    for number, whole_line in enumerate(log, 1):
        line = lines[number] = shorten(whole_line, width)
        if STEP_START.match(line):
            clues = _best([*clues, *step.clues()])
            step = JobStep(number)
            if not cleanup and line.endswith("Post job cleanup."):
                cleanup = number
        elif sign := sign_of(line):
            step.add(number, line, sign)
            if "##[error]" in line:
                step.failed, last_error = True, number
        if number % FORGET_EVERY == 0:
            lines = _near([*clues, *step.clues()], (last_error, cleanup, number), tail, lines)
    end = Clue(0, last_error or cleanup or number, Sign.END)
    return Findings([end, *_best([*clues, *step.clues()])], lines, number)


def _best(clues: list[Clue]) -> list[Clue]:
    return sorted(clues, key=lambda clue: (clue.cost, -clue.number))[:CLUES_PER_LOG]


def _near(clues: list[Clue], ends: Iterable[int], tail: int, lines: dict[int, str]) -> dict[int, str]:
    spans = [range(clue.number - clue.sign.before, clue.number + clue.sign.after + 1) for clue in clues]
    spans += [range(end - tail, end + Sign.END.after + 1) for end in ends]
    return {number: lines[number] for span in spans for number in span if number in lines}
