"""The code that a plan points at, so that the coder's first turn need not go on reading it again."""

import re
from collections.abc import Awaitable, Callable

from autodev.agents.roles.planner import Plan
from autodev.agents.tools import editing

WHOLE_FILE_CHARS = 6_000
TOTAL_CHARS = 24_000
AROUND = 25
LARGEST_FILE = 2**21


async def planned_sources(plan: Plan, read: Callable[[str, int], Awaitable[bytes | None]]) -> dict[str, str]:
    """Numbered lines by path: a small file whole, and of a large one what lies around the lines that the plan cites."""
    prose = " ".join([plan.summary, *(f"{step.title} {step.detail}" for step in plan.steps)])
    sources: dict[str, str] = {}
    for path in plan.files[:20]:
        content = await read(path, LARGEST_FILE)
        if not content or b"\0" in content:
            continue
        lines = editing.split_lines(editing.decode(content))
        cited = re.findall(rf"{re.escape(path.rpartition('/')[2])}:(\d{{1,7}})", prose)
        ranges = [(0, len(lines))] if len(content) <= WHOLE_FILE_CHARS else _around(sorted(map(int, cited)))
        text = "\n…\n".join(editing.numbered(lines[start:end], start + 1, width=300) for start, end in ranges)
        if text and len(text) + sum(map(len, sources.values())) <= TOTAL_CHARS:
            sources[path] = text
    return sources


def _around(numbers: list[int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for number in numbers:
        start = max(number - AROUND, 0)
        if ranges and start <= ranges[-1][1]:
            start = ranges.pop()[0]
        ranges.append((start, number + AROUND))
    return ranges
