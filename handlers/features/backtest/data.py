"""What a back-test and its cases store, and what the end of a case means. No I/O."""

from typing import NamedTuple

from pydantic import BaseModel

from autodev.app.core.task import State, Task
from autodev.handlers.pipeline.grading import CaseStatus
from autodev.handlers.task.data import FeatureData, TaskData
from autodev.handlers.task.endings import ReasonCode, gave_up

BACKTEST, CASE = "backtest", "backtest-case"
OUT_OF_BUDGET = "What was left of the budget was too little for the next case."
CUT_SHORT = "Stopped by the back-test's budget."


class Case(BaseModel):
    commit: str
    parent: str
    message: str
    # Names the agents' mirror. Set-up and the index hold a commit's code, so only its descendants share them.
    lineage: str = ""
    task_id: str | None = None
    # Less than a task's budget was left when it began.
    short: bool = False
    status: CaseStatus | None = None
    reason: str = ""


class Backtest(FeatureData):
    key = "backtest"

    cause: str = ""
    budget_usd: float = 0
    most_cases: int = 0
    # How far the search for cases has come: commits looked at, and those whose tests were run.
    looked_at: int = 0
    tried: int = 0
    searching: bool = True
    # Why the last of those was no case.
    left_out: str = ""
    # Oldest first, so that each can use the set-up of the last.
    cases: list[Case] = []

    def count(self, *statuses: CaseStatus) -> int:
        return sum(case.status in statuses for case in self.cases)

    @property
    def score(self) -> str:
        graded = self.count(CaseStatus.SOLVED, CaseStatus.UNSOLVED)
        return f"Solved {self.count(CaseStatus.SOLVED)} of {graded} graded." if graded else "No case was graded."


class Replay(FeatureData):
    """All that a case's own task knows of it. The fix is not among that."""

    key = "replay"
    lasting: bool = True

    base: str = ""
    mirror: str = ""


def case_key(backtest_id: str, case: Case) -> str:
    return f"{CASE}:{backtest_id}:{case.commit}"


class Ending(NamedTuple):
    status: CaseStatus
    reason: str = ""
    # If no later case would fare better, how the back-test ends, and why.
    stop: tuple[State, str] | None = None


def ending_of(task: Task, data: TaskData, *, short: bool) -> Ending:
    """What an ended case counts as. Only the agents' own failure is held against them."""
    if task.state == State.COMPLETED:
        return Ending(CaseStatus.TO_GRADE)
    if task.state == State.CANCELLED:
        return Ending(CaseStatus.NOT_ATTEMPTED, task.reason)
    if task.reason_code == ReasonCode.OVER_BUDGET and short:
        return Ending(CaseStatus.NOT_ATTEMPTED, CUT_SHORT, (State.COMPLETED, OUT_OF_BUDGET))
    if data.run.agent_broke_down or not gave_up(task):
        return Ending(CaseStatus.NOT_ATTEMPTED, task.reason, (State.FAILED, task.reason))
    return Ending(CaseStatus.UNSOLVED, task.reason)
