"""Read the reports of AutoDev's own hooks: one line of JSON for each test. What is malformed gives no results."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, ValidationError


class ReportLine(BaseModel):
    file: str = ""
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    trace: str = ""


def report_lines(report: bytes) -> Iterator[ReportLine]:
    for line in report.splitlines():
        try:
            yield ReportLine.model_validate_json(line)
        except ValidationError:
            continue
