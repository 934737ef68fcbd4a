"""Which repositories, and whose uploads, a person may see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scope:
    # None for every repository, and for what belongs to none.
    repositories: Sequence[int] | None = None
    # Whose tasks without a repository are included.
    person: str | None = None


@dataclass(frozen=True)
class Viewer:
    """Who is calling, and which repositories they may see."""

    # None for the holder of the admin token.
    login: str | None = None
    # The ids of the repositories that the person can write to.
    repositories: frozenset[int] = frozenset()
    names: Mapping[int, str] = field(default_factory=dict, compare=False)
    # What a request that changes anything must carry, if the viewer is known by a cookie.
    csrf: str = field(default="", repr=False)

    def may_see(self, repository_id: int | None, authorised_by: str = "") -> bool:
        """Whether the viewer may see something. What has no repository is seen by the person who asked for it."""
        if self.login is None:
            return True
        return repository_id in self.repositories if repository_id else authorised_by == self.login

    @property
    def scope(self) -> Scope:
        return Scope() if self.login is None else Scope(sorted(self.repositories), self.login)
