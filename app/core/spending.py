"""What a model call is charged and what it cost, as plain values."""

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
