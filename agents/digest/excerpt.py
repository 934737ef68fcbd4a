"""Spends the characters on the lines nearest to the best clues."""

from collections.abc import Iterator
from itertools import pairwise

from autodev.agents.digest.clues import Clue, Findings
from autodev.agents.digest.lines import shorten
from autodev.agents.digest.signs import ROUTINE, Sign, unwrap


def write_excerpt(findings: Findings, chars: int) -> str:
    lines, last = findings.lines, findings.line_count
    costs: dict[int, float] = {}
    for clue in findings.clues:
        for number, cost in _surroundings(clue, lines):
            costs[number] = min(cost, costs.get(number, cost))

    # Every gap is priced at the longest marker. The two bounds stand for the log's ends.
    marker = len(_gap(last, last + 1))
    chosen, room = {0, last + 1}, chars - marker
    for number in sorted(costs, key=lambda number: (costs[number], -number)):
        new_gaps = 1 - (number - 1 in chosen) - (number + 1 in chosen)
        price = len(lines[number]) + 1 + new_gaps * marker
        if price <= room and (lines[number] or new_gaps < 1):
            chosen.add(number)
            room -= price
    if len(chosen) == 2:
        return shorten(lines[findings.clues[0].number], chars)
    return "".join(_with_gaps(sorted(chosen), lines, last))


def _surroundings(clue: Clue, lines: dict[int, str]) -> Iterator[tuple[int, float]]:
    """A line costs what its clue costs, plus the text between them."""
    yield clue.number, clue.cost
    if clue.sign is Sign.END:
        directions = [(-1, len(lines), 0.4), (1, clue.sign.after, 4.0)]
    else:
        directions = [(-1, clue.sign.before, 2.0), (1, clue.sign.after, 1.0)]
    for direction, reach, weight in directions:
        cost, seen = float(clue.cost), set()
        for distance in range(1, reach + 1):
            number = clue.number + direction * distance
            if number not in lines:
                break
            line = lines[number]
            cost += weight * _length(line, repeated=line in seen)
            seen.add(line)
            yield number, cost


def _length(line: str, repeated: bool) -> float:
    """How far a line leads away from a clue: little if it continues a report, much if it says nothing new."""
    text = unwrap(line)
    length = 10 + min(len(text), 120)
    if repeated or ROUTINE.match(text):
        return 3 * length
    return length / 2 if text[:1].isspace() else length


def _with_gaps(numbers: list[int], lines: dict[int, str], last: int) -> Iterator[str]:
    for previous, number in pairwise(numbers):
        if number > previous + 1:
            yield _gap(previous + 1, number - 1)
        if number <= last:
            yield f"{lines[number]}\n"


def _gap(first: int, last: int) -> str:
    return f"[... line {first} ...]\n" if first == last else f"[... lines {first}-{last} ...]\n"
