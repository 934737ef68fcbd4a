"""What a kind of task has to show on the dashboard, in no markup."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TaskPage:
    title: str
