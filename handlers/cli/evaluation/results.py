"""The output file, one line of JSON for each case as SWE-bench's harness reads it, and the report on it."""

import base64
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, ValidationError, field_serializer

from autodev.app.cli.terminal import printable
from autodev.app.core.errors import SetupError
from autodev.handlers.pipeline.grading import CaseStatus

Record = TypeVar("Record", bound=BaseModel)
_REASON_CHARS = 160


class CaseResult(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    instance_id: str
    model_name_or_path: str
    model_patch: str = ""
    # The exact bytes of a patch that is not UTF-8, which JSON cannot hold as text.
    patch_base64: str = ""
    vendor_api: bool
    status: CaseStatus
    reason: str = ""
    # Of all attempts, those that were cut short included.
    cost_usd: NonNegativeFloat = 0
    seconds: NonNegativeFloat = 0
    # What was left of the total budget when that proved too little.
    outgrew_usd: NonNegativeFloat = 0
    tries: int = 1
    # If a later try was kept: the first one's patch, and whether that would have solved the case.
    first_patch_base64: str = ""
    first_solves: bool | None = None

    @property
    def solved_at_first_try(self) -> bool:
        return self.status == CaseStatus.SOLVED if self.first_solves is None else self.first_solves

    @property
    def patch(self) -> bytes:
        return base64.b64decode(self.patch_base64) or self.model_patch.encode()

    @property
    def finished(self) -> bool:
        return self.status not in (CaseStatus.TO_GRADE, CaseStatus.NOT_ATTEMPTED)


class Results:
    def __init__(self, path: Path, model: str, vendor_api: bool) -> None:
        self.path, self.model, self.vendor_api = path, model, vendor_api
        try:
            self.stored = {row.instance_id: row for row in read_records(path, CaseResult)} if path.exists() else {}
        except SetupError as error:
            raise SetupError(f"{error}\nThat is not a run which can be resumed. Give another --output.") from error
        for row in self.stored.values():
            if (row.model_name_or_path, row.vendor_api) != (model, vendor_api):
                other = row.model_name_or_path if row.model_name_or_path != model else "another API"
                raise SetupError(f"{path} holds results from {other}. Give another --output.")

    @property
    def spent(self) -> float:
        return sum(row.cost_usd for row in self.stored.values())

    def of(self, case: str) -> CaseResult:
        return self.stored.get(case) or CaseResult(
            instance_id=case, model_name_or_path=self.model, vendor_api=self.vendor_api, status=CaseStatus.NOT_ATTEMPTED
        )

    def keep_patch(self, case: str, patch: bytes, reason: str = "") -> None:
        text = patch.decode(errors="replace")
        exact = "" if text.encode() == patch else base64.b64encode(patch).decode()
        self.update(case, status=CaseStatus.TO_GRADE, reason=reason, model_patch=text, patch_base64=exact)

    def update(self, case: str, **changes: object) -> None:
        """Change a case's line. It is on disk when this returns, and never half-written."""
        self.stored[case] = self.of(case).model_copy(update=changes)
        draft = self.path.with_name(f"{self.path.name}.new")
        try:
            with draft.open("w") as file:
                file.writelines(f"{json.dumps(row.model_dump())}\n" for row in self.stored.values())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        except OSError as error:
            raise SetupError(f"Cannot write {self.path}: {error.strerror}.") from error


class EvaluationReport(BaseModel):
    model: str
    vendor_api: bool
    output: str
    solved: int
    unsolved: int
    not_graded: int
    not_attempted: int
    solve_rate: float | None  # Of the graded cases.
    # The same, had each case's first try been kept.
    solved_at_first_try: int
    first_try_rate: float | None
    cost_usd: float
    budget_usd: float
    seconds: float
    stopped: str
    cases: list[CaseResult]

    @field_serializer("cases")
    def _in_brief(self, cases: list[CaseResult]) -> list[dict[str, object]]:
        shown = {"instance_id", "status", "reason", "cost_usd", "seconds", "tries"}
        return [case.model_dump(include=shown) for case in cases]

    @property
    def complete(self) -> bool:
        return not (self.stopped or self.not_attempted)

    def show(self, *, as_json: bool) -> None:
        print(self.model_dump_json(indent=2) if as_json else printable("\n".join(report_lines(self))), flush=True)


def make_report(results: Results, wanted: Sequence[str], budget: float, stopped: str) -> EvaluationReport:
    """The report on the wanted cases and on those of earlier runs, which the budget covers too."""
    cases = [results.of(case) for case in dict.fromkeys([*wanted, *results.stored])]
    counts = Counter(case.status for case in cases)
    graded = counts[CaseStatus.SOLVED] + counts[CaseStatus.UNSOLVED]
    at_first_try = sum(case.solved_at_first_try for case in cases)
    return EvaluationReport(
        model=results.model,
        vendor_api=results.vendor_api,
        output=str(results.path),
        solved=counts[CaseStatus.SOLVED],
        unsolved=counts[CaseStatus.UNSOLVED],
        not_graded=counts[CaseStatus.NOT_GRADED] + counts[CaseStatus.TO_GRADE],
        not_attempted=counts[CaseStatus.NOT_ATTEMPTED],
        solve_rate=counts[CaseStatus.SOLVED] / graded if graded else None,
        solved_at_first_try=at_first_try,
        first_try_rate=at_first_try / graded if graded else None,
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
        several = sum(case.tries > 1 for case in report.cases)
        without = f"{report.solved_at_first_try} ({report.first_try_rate:.0%})"
        yield f"Without further tries: {without}. Cases that had them: {several}"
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


def read_records(path: Path, model: type[Record]) -> list[Record]:
    """Read and validate a file of JSON lines, or one JSON list. Each record has an `instance_id` of its own."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SetupError(f"{path} is not UTF-8 text. Save it as JSON lines in UTF-8.") from error
    if text.lstrip().startswith("["):
        values = {f"entry {number}": value for number, value in enumerate(_parse(text, path, 1), 1)}
    else:
        lines = enumerate(text.split("\n"), 1)
        values = {f"line {number}": _parse(line, path, number) for number, line in lines if line.strip()}
    records, places = [], dict[str, str]()
    for place, value in values.items():
        records.append(_validate(value, model, f"{path}, {place}"))
        if (first := places.setdefault(value["instance_id"], place)) != place:
            raise SetupError(f"{path}, {place}: {value['instance_id']} is already on {first}.")
    return records


def _parse(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise SetupError(
            f"{path}, line {first_line + error.lineno - 1}: this is not JSON ({error.msg}, column {error.colno}). "
            "Give one object on each line, or one list of objects."
        ) from error


def _validate(value: object, model: type[Record], place: str) -> Record:
    if not isinstance(value, dict):
        raise SetupError(f"{place}: expected a JSON object.")
    try:
        return model.model_validate({key: item for key, item in value.items() if item is not None})
    except ValidationError as error:
        causes = (f"`{fault['loc'][0]}`: {fault['msg'].removeprefix('Value error, ')}" for fault in error.errors()[:5])
        raise SetupError(f"{place}: {'; '.join(causes)}.") from None
