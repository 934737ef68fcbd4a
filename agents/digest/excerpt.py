"""Spends the characters on the lines nearest to the best clues."""

from collections.abc import Iterator
from itertools import pairwise

from autodev.agents.digest.clues import REPEAT, Clue, Findings
from autodev.agents.digest.lines import shorten
from autodev.agents.digest.signs import ROUTINE, STEP_START, Sign, sign_of, unwrap

LONG_LINE = 120


def write_excerpt(findings: Findings, chars: int) -> str:
    lines, last = findings.lines, findings.line_count
    # Every gap is priced at the longest marker. The two bounds stand for the log's ends.
    marker = len(_gap(last, last + 1))
    chosen, room = {0, last + 1}, chars - marker
    for number in _best_first(findings):
        new_gaps = 1 - (number - 1 in chosen) - (number + 1 in chosen)
        price = len(lines[number]) + 1 + new_gaps * marker
        if price <= room and (lines[number] or new_gaps < 1):
            chosen.add(number)
            room -= price
    if len(chosen) == 2:
        return shorten(lines[findings.clues[0].number], chars)
    return "".join(_with_gaps(sorted(chosen), lines, last))


def _best_first(findings: Findings) -> list[int]:
    costs: dict[int, float] = {}
    for clue in findings.clues:
        for number, cost in _surroundings(clue, findings.lines):
            costs[number] = min(cost, costs.get(number, cost))
    # Long lines and their copies wait their turn here, where they hold back no line behind them.
    seen: set[str] = set()
    clue_lines = {clue.number for clue in findings.clues}
    for number in sorted(costs, key=costs.__getitem__):
        line = findings.lines[number]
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


def _with_gaps(numbers: list[int], lines: dict[int, str], last: int) -> Iterator[str]:
    for previous, number in pairwise(numbers):
        if number > previous + 1:
            yield _gap(previous + 1, number - 1)
        if number <= last:
            yield f"{lines[number]}\n"


def _gap(first: int, last: int) -> str:
    return f"[... line {first} ...]\n" if first == last else f"[... lines {first}-{last} ...]\n"
