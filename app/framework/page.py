"""What a kind of task has to show on the dashboard, in no markup."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from autodev.app.core.task import Json
from autodev.app.framework.service import Service

Tone = Literal["good", "bad", "waiting", "busy", "idle", "stopped"]


@dataclass(frozen=True)
class Text:
    """A paragraph, in which words between backticks are shown as code."""

    text: str
    tone: Tone | None = None
    # Where it leads. Code makes this address; it is never a person's or a model's.
    link: str = ""


@dataclass(frozen=True)
class Bullets:
    title: str
    items: Sequence[str]


@dataclass(frozen=True)
class Facts:
    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[Text]]


@dataclass(frozen=True)
class Code:
    text: str
    title: str = ""


@dataclass(frozen=True)
class Diff:
    text: str
    # False if its line numbers are not the file's.
    numbered: bool = True


@dataclass(frozen=True)
class Picture:
    """A PNG among the task's blobs."""

    blob: str
    caption: str


@dataclass(frozen=True)
class Fold:
    """A line of a transcript that opens, such as a tool call."""

    title: str
    detail: str
    blocks: Sequence["Block"]
    tone: Tone = "idle"
    seconds: float | None = None


Block = Text | Bullets | Facts | Table | Code | Diff | Picture | Fold


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Stage:
    name: str
    tone: Tone
    note: str = ""


@dataclass(frozen=True)
class Patch:
    title: str
    note: str
    # The diff is the task's blob of this name, or else `text`.
    blob: str = ""
    text: str = ""
    # Tells it from the others in a live update. Without it, its place does: uncommitted work becomes the next commit.
    key: str = ""


@dataclass(frozen=True)
class Action:
    """A button for one of the API's operations on a task."""

    operation: str
    label: str
    style: Literal["plain", "primary", "danger"] = "plain"
    fixed: tuple[tuple[str, str], ...] = ()
    # The name and the label of a field to fill in.
    asks: tuple[str, str] | None = None
    # Plain text to keep in sight above the field, or above the button. With it or a field, the action opens a box.
    about: str = ""
    # The label of the box's own button, if it differs.
    confirm: str = ""


@dataclass(frozen=True)
class Question:
    """What a paused task asks of a person."""

    text: str
    # If it can be approved: the version to name, and what approving it accepts.
    version: str = ""
    shown: str = ""
    # What an answer or a budget names as its `version`, so that it reaches no later question.
    id: str = ""
    # Who has replied, and how, while that waits for a worker.
    queued: str = ""


@dataclass(frozen=True)
class Result:
    """What a task has made for a person to take away, and the command that takes it: a branch, or else a download."""

    text: str
    command: str
    branch: str = ""
    url: str = ""


@dataclass(frozen=True)
class Detail:
    stages: Sequence[Stage] = ()
    sections: Sequence[Section] = ()
    patches: Sequence[Patch] = ()
    actions: Sequence[Action] = ()
    budget_usd: float | None = None
    result: Result | None = None
    # Turns a stored transcript into what is shown of it.
    read: Callable[[list[Json]], list[Block]] = lambda _entries: []


async def _no_detail() -> Detail:
    return Detail()


@dataclass(frozen=True)
class TaskPage:
    """A task's summary, which must be quick to make, since lists make one for each task. The rest is in `detail`."""

    title: str
    pull: int | None = None
    # Shown in place of the state's name, where that would say too little.
    outcome: tuple[str, Tone] | None = None
    # For a task whose aim is a merged pull request: whether it was merged, and the changes that it took.
    merged: bool | None = None
    attempts: int = 1
    # Whether tests prove its change, if there is a verdict, and the agent that writes it.
    proven: bool | None = None
    author: str = ""
    detail: Callable[[], Awaitable[Detail]] = _no_detail
    question: Question | None = None


@dataclass(frozen=True)
class Budget:
    name: str
    spent_usd: float
    cap_usd: float
    # The part of `spent_usd` that is the worst case of calls under way.
    reserved_usd: float = 0


@dataclass(frozen=True)
class Budgets:
    """A supply that gives the caps on some repositories, as (id, name), and with `True` also the service's own."""

    read: Callable[[Service, Collection[tuple[int, str]], bool], Awaitable[list[Budget]]]
