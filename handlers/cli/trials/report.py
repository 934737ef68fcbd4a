"""Solve rate, cost and time."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import BaseModel, field_serializer

from autodev.handlers.cli.trials.results import Result, Results, Status

_REASON_CHARS = 160


class Report(BaseModel):
    model: str
    vendor_api: bool
    output: str
    solved: int
    unsolved: int
    not_graded: int
    not_attempted: int
    solve_rate: float | None  # Of the graded cases.
    cost_usd: float
    budget_usd: float
    seconds: float
    stopped: str
    cases: list[Result]

    @field_serializer("cases")
    def _in_brief(self, cases: list[Result]) -> list[dict[str, object]]:
        return [case.model_dump(include={"instance_id", "status", "reason", "cost_usd", "seconds"}) for case in cases]

    @property
    def complete(self) -> bool:
        return not (self.stopped or self.not_attempted)


def draw_up(results: Results, wanted: Sequence[str], budget: float, stopped: str) -> Report:
    """Earlier runs' cases are in it too, as the budget covers them."""
    cases = [results.of(case) for case in dict.fromkeys([*wanted, *results.stored])]
    counts = Counter(case.status for case in cases)
    graded = counts[Status.SOLVED] + counts[Status.UNSOLVED]
    return Report(
        model=results.model,
        vendor_api=results.vendor_api,
        output=str(results.path),
        solved=counts[Status.SOLVED],
        unsolved=counts[Status.UNSOLVED],
        not_graded=counts[Status.NOT_GRADED] + counts[Status.TO_GRADE],
        not_attempted=counts[Status.NOT_ATTEMPTED],
        solve_rate=counts[Status.SOLVED] / graded if graded else None,
        cost_usd=results.spent,
        budget_usd=budget,
        seconds=sum(case.seconds for case in cases),
        stopped=stopped,
        cases=cases,
    )


def in_words(report: Report) -> Iterator[str]:
    width = max(len(case.instance_id) for case in report.cases)
    for case in report.cases:
        figures = f"{f'${case.cost_usd:.2f}':>7} {case.seconds:5.0f} s"
        reason = " ".join(case.reason.split())[:_REASON_CHARS]
        yield f"{case.instance_id:<{width}}  {case.status:<15} {figures}  {reason}".rstrip()
    yield ""
    if report.solve_rate is None:
        yield "No solve rate: no case was graded."
    else:
        yield f"Solved: {report.solved} of {report.solved + report.unsolved} graded ({report.solve_rate:.0%})"
    if report.not_graded or report.not_attempted:
        yield f"Left out of the rate: {report.not_graded} not graded here, {report.not_attempted} not attempted"
    yield f"Cost: ${report.cost_usd:.2f} of ${report.budget_usd:.2f}. Time: {report.seconds / 60:.1f} min"
    if report.vendor_api:
        yield f"Model: {report.model}"
    else:
        yield f"Model: {report.model}, as asked of an address in the settings. That was not its vendor's API."
    yield f"Results: {report.output}"
    if report.stopped:
        yield f"Stopped early, and the same command resumes. {report.stopped}"
