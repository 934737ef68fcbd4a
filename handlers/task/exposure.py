"""What a repository's CI would hand to code that AutoDev pushes: secrets, a token that can write, a machine."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

ExposureKind = Literal["secret", "secrets", "token", "runner", "service", "unreadable"]
# For `what`: every secret or scope, the repository's own setting, and a runner that is chosen at run time.
ALL, DEFAULT, UNKNOWN = "all", "default", "unknown"


@dataclass(frozen=True, order=True)
class Exposure:
    # The workflow or other file in which it was found, or the name of a check.
    where: str
    kind: ExposureKind
    what: str
    # False if it only cannot be ruled out.
    certain: bool = True

    @property
    def name(self) -> str:
        """As `ci_secrets` takes it, with no need of quotes. No secret has a slash in its name."""
        what = re.sub(r"[^\w./@-]+", "-", self.what, flags=re.ASCII)[:180]
        return what.upper() if self.kind == "secret" else f"{self.kind}/{what}"


def unaccepted(found: Iterable[Exposure], accepted: Iterable[str]) -> list[Exposure]:
    known = {name.lower() for name in accepted}
    return sorted({exposure for exposure in found if exposure.name.lower() not in known})


def names_of(found: Iterable[Exposure]) -> list[str]:
    return sorted({exposure.name for exposure in found})
