"""Find a bounded number of telling lines in one pass, and spend the characters on the lines nearest to the best."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from autodev.agents.digest.lines import shorten
from autodev.agents.digest.signs import ROUTINE, STEP_START, Sign, sign_of, unwrap

CLUES_PER_SIGN = 24
CLUES_PER_LOG = 80
FORGET_EVERY = 2048
NUMBER = re.compile(r"\d+")

# Costs are in characters: a clue that costs 300 more competes with text 300 characters away from a better one.
NEXT_OF_ITS_KIND = 150
REPEAT = 500
STEP_PASSED = 1000

LONG_LINE = 120


class Clue(NamedTuple):
    cost: int
    number: int
    sign: Sign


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


def _find_clues(log: Iterable[str], chars: int) -> tuple[list[Clue], dict[int, str], int]:
    """The clues, led by the failure's end; the lines near them by number; and the number of the last line."""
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
    return [end, *_best([*clues, *step.clues()])], lines, number


def _best(clues: list[Clue]) -> list[Clue]:
    return sorted(clues, key=lambda clue: (clue.cost, -clue.number))[:CLUES_PER_LOG]


def _near(clues: list[Clue], ends: Iterable[int], tail: int, lines: dict[int, str]) -> dict[int, str]:
    spans = [range(clue.number - clue.sign.before, clue.number + clue.sign.after + 1) for clue in clues]
    spans += [range(end - tail, end + Sign.END.after + 1) for end in ends]
    return {number: lines[number] for span in spans for number in span if number in lines}


def write_excerpt(log: Iterable[str], chars: int) -> str:
    clues, lines, last = _find_clues(log, chars)
    # Every gap is priced at the longest marker. The two bounds stand for the log's ends.
    marker = len(_gap(last, last + 1))
    chosen, room = {0, last + 1}, chars - marker
    for number in _best_first(clues, lines):
        new_gaps = 1 - (number - 1 in chosen) - (number + 1 in chosen)
        price = len(lines[number]) + 1 + new_gaps * marker
        if price <= room and (lines[number] or new_gaps < 1):
            chosen.add(number)
            room -= price
    if len(chosen) == 2:
        return shorten(lines[clues[0].number], chars)
    text = []
    for previous, number in pairwise(sorted(chosen)):
        if number > previous + 1:
            text.append(_gap(previous + 1, number - 1))
        if number <= last:
            text.append(f"{lines[number]}\n")
    return "".join(text)


def _best_first(clues: list[Clue], lines: dict[int, str]) -> list[int]:
    costs: dict[int, float] = {}
    for clue in clues:
        for number, cost in _surroundings(clue, lines):
            costs[number] = min(cost, costs.get(number, cost))
    # Long lines and their copies wait their turn here, where they hold back no line behind them.
    seen: set[str] = set()
    clue_lines = {clue.number for clue in clues}
    for number in sorted(costs, key=costs.__getitem__):
        line = lines[number]
        if line in seen and len(line) > LONG_LINE:
            costs[number] += REPEAT
        if len(line) > 4 * LONG_LINE and number not in clue_lines:
            costs[number] += (len(line) - 4 * LONG_LINE) / 2
        seen.add(line)
    return sorted(costs, key=lambda number: (costs[number], -number))


def _surroundings(clue: Clue, lines: dict[int, str]) -> Iterator[tuple[int, float]]:
    """The lines around a clue, each with its cost: that of the clue, plus the text between them."""
    yield clue.number, clue.cost
    # A report follows its heading, but what explains an ending comes before it.
    back, forward = (0.5, 4.0) if clue.sign in (Sign.END, Sign.EXIT) else (2.0, 1.0)
    before = len(lines) if clue.sign is Sign.END else clue.sign.before
    for direction, reach, weight in ((-1, before, back), (1, clue.sign.after, forward)):
        cost, seen = float(clue.cost), {lines[clue.number]}
        for number in range(clue.number + direction, clue.number + direction * (reach + 1), direction):
            line = lines.get(number)
            if line is None or (direction > 0 and _ends_report(line, clue, lines[clue.number])):
                break
            cost += weight * _distance(line, clue, repeated=line in seen)
            seen.add(line)
            yield number, cost


def _ends_report(line: str, clue: Clue, heading: str) -> bool:
    if clue.sign is Sign.STEP and unwrap(line).startswith(("shell: ", "env:")):
        return True  # The command matters, its environment seldom does.
    # Parallel workers and retries print the same report again.
    return (clue.sign is Sign.TEST and line == heading) or bool(STEP_START.match(line))


def _distance(line: str, clue: Clue, repeated: bool) -> float:
    """How far a line leads away from a clue: little if it continues a report or a list, much if it says nothing new."""
    text = unwrap(line)
    length = 10 + min(len(text), LONG_LINE)
    indented = text[:1].isspace()
    if ROUTINE.match(text) or (repeated and not indented):
        return 3 * length
    return length / 2 if indented or sign_of(line) is clue.sign else length


def _gap(first: int, last: int) -> str:
    return f"[... line {first} ...]\n" if first == last else f"[... lines {first}-{last} ...]\n"
