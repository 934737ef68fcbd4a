"""What a check of the set-up finds. `autodev doctor` prints it, and the overview shows it as steps."""

import textwrap
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from autodev.app.framework.service import Service


@dataclass(frozen=True)
class Diagnosis:
    """The result of one check. It is a fault if it has a cure."""

    subject: str
    detail: str
    cure: str = ""
    # The page on which the cure is carried out.
    link: str = ""
    # False if nothing speaks against it, but nothing has shown it to work either.
    is_tried: bool = True

    def as_text(self) -> str:
        first, *more = self.detail.split("\n")
        more += [f"Cure: {self.cure}", self.link] if self.cure else []
        indented = textwrap.indent("\n".join(more), " " * 6)
        return f"{'FAULT' if self.cure else 'ok':6}{self.subject}: {first}\n{indented}".rstrip()


# By the title of their step. A step that could not be checked is left out.
Findings = Mapping[str, Sequence[Diagnosis]]


@dataclass(frozen=True)
class SetupCheck:
    """A supply that adds steps to those that the overview shows until they hold."""

    steps: Sequence[str]
    run: Callable[[Service], Awaitable[Findings]]
    # For how long it is believed that they hold.
    seconds: float = 60
    # It may cost money, so a fault is believed as long.
    costly: bool = False
