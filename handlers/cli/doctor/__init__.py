"""What `autodev doctor` looks at."""

import textwrap
from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnosis:
    """The result of one check. It is a fault if it has a cure."""

    subject: str
    detail: str
    cure: str = ""

    def as_text(self) -> str:
        more = "\n".join([*self.detail.split("\n")[1:], *([f"Cure: {self.cure}"] if self.cure else [])])
        first = f"{'FAULT' if self.cure else 'ok':6}{self.subject}: {self.detail.partition(chr(10))[0]}"
        return f"{first}\n{textwrap.indent(more, ' ' * 6)}".rstrip()
