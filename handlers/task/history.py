"""A repository's recent outcomes, and what they say: its stability, an estimate, and hints for the planner."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from autodev.agents.guards import COMPLEXITIES
from autodev.handlers.task.policy import Stability

Grade = Literal["success", "partial", "failure"]

KEPT = 40
RECENT = 10
ENOUGH = 3
HINTS = 4
HINT_CHARS = 200


class HistoryEntry(BaseModel):
    # The task and its run.
    key: str
    grade: Grade
    size: str | None = None
    usd: float = 0
    failure: str = ""
    fixes: list[str] = []
    requests: list[str] = []


class History(BaseModel):
    """The latest outcomes in one repository, oldest first."""

    entries: list[HistoryEntry] = []

    def without(self, key: str) -> "History":
        return History(entries=[old for old in self.entries if old.key != key])

    def with_entry(self, entry: HistoryEntry) -> "History":
        return History(entries=[*self.without(entry.key).entries, entry][-KEPT:])

    @property
    def stability(self) -> Stability:
        recent = [{"success": 1, "partial": 0.5, "failure": 0}[entry.grade] for entry in self.entries[-RECENT:]]
        if len(recent) < ENOUGH:
            return "moderate"
        rate = statistics.mean(recent)
        return "stable" if rate >= 0.75 else "moderate" if rate >= 0.4 else "unstable"

    @property
    def recurring_failures(self) -> list[str]:
        return _repeated([entry.failure] for entry in self.entries[::-1])

    def estimate(self, size: str) -> float | None:
        """The median cost of merged tasks of this size; failing that of any size, doubled or halved for each step."""
        merged = [(entry.size, entry.usd) for entry in self.entries if entry.grade != "failure" and entry.size]
        alike = [usd for other, usd in merged if other == size]
        scaled = [usd * 2 ** (COMPLEXITIES.index(size) - COMPLEXITIES.index(other)) for other, usd in merged]
        return statistics.median(alike or scaled) if merged else None

    def digest(self) -> str:
        newest = self.entries[::-1]
        grades = Counter(entry.grade for entry in newest[:RECENT])
        sections = {
            "Recurring failures": self.recurring_failures,
            "Fixes that worked": [fix for entry in newest if entry.grade != "failure" for fix in entry.fixes],
            "What reviewers keep asking for": _repeated(entry.requests for entry in newest),
        }
        lines = [
            line
            for title, hints in sections.items()
            if hints
            for line in (f"{title}:", *(f"- {as_hint(hint)}" for hint in hints[:HINTS]))
        ]
        tally = ", ".join(f"{count} {grade}" for grade, count in sorted(grades.items()))
        return "\n".join([f"Latest tasks: {tally}.", *lines]) if lines else ""


def as_hint(text: str) -> str:
    return " ".join(text.split())[:HINT_CHARS]


def words_of(text: str, shortest: int = 1) -> frozenset[str]:
    return frozenset(word for word in re.findall(r"\w+", text.casefold()) if len(word) >= shortest)


def likeness(these: frozenset[str], those: frozenset[str]) -> float:
    """The share of their words that two texts have in common."""
    return len(these & those) / (len(these | those) or 1)


def _repeated(by_task: Iterable[list[str]]) -> list[str]:
    """What was said, in mostly the same words, in more than one task. The most frequent comes first."""
    groups: dict[frozenset[str], tuple[str, set[int]]] = {}
    for position, texts in enumerate(by_task):
        for text in texts:
            if words := words_of(text, shortest=3):
                like = next((other for other in groups if likeness(words, other) >= 0.5), words)
                groups.setdefault(like, (text, set()))[1].add(position)
    return [text for text, tasks in sorted(groups.values(), key=lambda group: -len(group[1])) if len(tasks) > 1]
