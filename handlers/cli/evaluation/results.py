"""The output file: one line of JSON for each case, which SWE-bench's harness reads as a prediction."""

import base64
import json
import os
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from autodev.app.core.errors import SetupError
from autodev.handlers.cli.evaluation.records import read_records


class CaseStatus(StrEnum):
    SOLVED = "solved"
    UNSOLVED = "unsolved"
    NOT_GRADED = "not graded here"
    TO_GRADE = "to be graded"
    NOT_ATTEMPTED = "not attempted"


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
            instance_id=case,
            model_name_or_path=self.model,
            vendor_api=self.vendor_api,
            status=CaseStatus.NOT_ATTEMPTED,
        )

    def keep_patch(self, case: str, patch: bytes) -> None:
        text = patch.decode(errors="replace")
        exact = "" if text.encode() == patch else base64.b64encode(patch).decode()
        self.update(case, status=CaseStatus.TO_GRADE, model_patch=text, patch_base64=exact)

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
