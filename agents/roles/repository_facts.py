"""The labels, open issues and people that an agent is shown, and may therefore name."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class RepositoryFacts:
    # Descriptions by name.
    labels: Mapping[str, str] = field(default_factory=dict)
    # The titles of open issues, by number.
    issues: Mapping[int, str] = field(default_factory=dict)
    people: Sequence[str] = ()

    def unknown(
        self, *, labels: Iterable[str] = (), issues: Iterable[int | None] = (), person: str | None = None
    ) -> str | None:
        """What is wrong with a result that names these, if anything."""
        return (
            _outside("labels", labels, self.labels)
            or _outside("issues", filter(None, issues), self.issues)
            or _outside("people", filter(None, [person]), self.people)
        )


def _outside(what: str, named: Iterable[object], known: Collection[object]) -> str | None:
    wrong = [name for name in named if name not in known]
    return (
        f"These are not among the {what} that you were shown: {wrong}. Copy one exactly, or name none."
        if wrong
        else None
    )
