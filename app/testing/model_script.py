"""The words in which a test tells the scripted model what to do."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from autodev.app.testing.model_wire import SPENT, TOO_LONG, Json, ModelRequest


@dataclass(frozen=True)
class Turn:
    """One reply. `a + b` joins two into one, as for several tool calls at once."""

    blocks: tuple[Json, ...]
    stop_reason: str | None = None
    counted: bool = True

    def __add__(self, other: "Turn") -> "Turn":
        return Turn(self.blocks + other.blocks, other.stop_reason or self.stop_reason, self.counted and other.counted)


@dataclass(frozen=True)
class Fault:
    """Happens `times` times in place of the turn that follows it in the script."""

    kind: Literal["http", "cut", "dropped", "error_event", "refusal", "max_tokens", "model_context_window_exceeded"]
    times: int = 1
    status: int = 200
    message: str = ""
    retry_after: float | None = None


@dataclass(eq=False)
class Gate:
    """Holds the turn that follows it in mid-stream, for every request until `release()`."""

    reached: asyncio.Event = field(default_factory=asyncio.Event)
    released: asyncio.Event = field(default_factory=asyncio.Event)

    def release(self) -> None:
        self.released.set()


Answer = Turn | Callable[[ModelRequest], Turn]


@dataclass
class Step:
    answer: Answer
    faults: list[Fault]
    gate: Gate | None


def steps_of(items: Sequence[Answer | Fault | Gate]) -> list[Step]:
    """Attach each fault and gate to the turn after it. Those at the end of a script get an empty turn."""
    steps: list[Step] = []
    faults: list[Fault] = []
    gate = None
    for item in items:
        if isinstance(item, Fault):
            faults.append(item)
        elif isinstance(item, Gate):
            gate = item
        else:
            steps.append(Step(item, faults, gate))
            faults, gate = [], None
    return [*steps, Step(Turn(()), faults, gate)] if faults or gate else steps


def call(tool: str, /, **input: Any) -> Turn:
    return Turn(({"type": "tool_use", "name": tool, "input": input},))


def finish(**result: Any) -> Turn:
    return call("finish", **result)


def say(text: str) -> Turn:
    return Turn(({"type": "text", "text": text},))


def think(thought: str) -> Turn:
    return Turn(({"type": "thinking", "thinking": thought},))


def pause(text: str = "Still working.") -> Turn:
    return Turn(say(text).blocks, "pause_turn")


def uncounted(turn: Turn) -> Turn:
    """The same reply from a server that does not report its usage."""
    return replace(turn, counted=False)


def http_error(status: int, message: str = "Something went wrong", times: int = 1) -> Fault:
    return Fault("http", times, status, message)


def overloaded(times: int = 1) -> Fault:
    return http_error(529, "Overloaded", times)


def rate_limited(times: int = 1, retry_after: float | None = None) -> Fault:
    return Fault("http", times, 429, "This request would exceed your rate limit", retry_after)


def account_spent(times: int = 1) -> Fault:
    return http_error(429, SPENT, times)


def cut_stream(times: int = 1, *, cleanly: bool = True) -> Fault:
    return Fault("cut" if cleanly else "dropped", times)


def error_event(times: int = 1) -> Fault:
    return Fault("error_event", times)


def refusal(times: int = 1) -> Fault:
    return Fault("refusal", times)


def max_tokens(times: int = 1) -> Fault:
    return Fault("max_tokens", times)


def context_full(times: int = 1, *, in_reply: bool = False) -> Fault:
    if in_reply:
        return Fault("model_context_window_exceeded", times)
    return http_error(400, f"{TOO_LONG}: 1000001 tokens > 1000000 maximum", times)
