"""What a model call is charged and what it cost, as plain values."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Charge:
    """The most that a call can cost, which is reserved before it is made."""

    agent: str
    model: str
    usd: float
    repository_id: int | None = None


@dataclass(frozen=True)
class Cost:
    usd: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class Shortfall:
    """The account whose cap a call could pass."""

    account: str
    # The call would fit, were it not for the worst cases of calls that may still settle.
    passing: bool


def owner_account(owner: str) -> str:
    return f"owner:{owner}"


def read_dollars(text: str) -> float | None:
    """An amount as people type it, such as `10` or `$7.50`. A comma is refused, since it means two things."""
    typed = r"\$?\s*(\d{1,6}(?:\.\d{1,2})?|\.\d{1,2})\s*(?:\$|usd|dollars?)?\.?"
    found = re.fullmatch(typed, text.strip(), re.IGNORECASE | re.ASCII)
    return float(found[1]) if found else None
