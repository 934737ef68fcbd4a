"""Solve rate, cost and time."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import BaseModel, field_serializer

from autodev.handlers.cli.evaluation.results import CaseResult, CaseStatus, Results

_REASON_CHARS = 160


class EvaluationReport(BaseModel):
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
    cases: list[CaseResult]

    @field_serializer("cases")
    def _in_brief(self, cases: list[CaseResult]) -> list[dict[str, object]]:
        return [case.model_dump(include={"instance_id", "status", "reason", "cost_usd", "seconds"}) for case in cases]

    @property
    def complete(self) -> bool:
        return not (self.stopped or self.not_attempted)

    def as_text(self) -> str:
        return "\n".join(report_lines(self))


def make_report(results: Results, wanted: Sequence[str], budget: float, stopped: str) -> EvaluationReport:
    """The report on the wanted cases and on those of earlier runs, which the budget covers too."""
    cases = [results.of(case) for case in dict.fromkeys([*wanted, *results.stored])]
    counts = Counter(case.status for case in cases)
    graded = counts[CaseStatus.SOLVED] + counts[CaseStatus.UNSOLVED]
    return EvaluationReport(
        model=results.model,
        vendor_api=results.vendor_api,
        output=str(results.path),
        solved=counts[CaseStatus.SOLVED],
        unsolved=counts[CaseStatus.UNSOLVED],
        not_graded=counts[CaseStatus.NOT_GRADED] + counts[CaseStatus.TO_GRADE],
        not_attempted=counts[CaseStatus.NOT_ATTEMPTED],
        solve_rate=counts[CaseStatus.SOLVED] / graded if graded else None,
        cost_usd=results.spent,
        budget_usd=budget,
        seconds=sum(case.seconds for case in cases),
        stopped=stopped,
        cases=cases,
    )


def report_lines(report: EvaluationReport) -> Iterator[str]:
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
