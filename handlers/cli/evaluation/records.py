"""Reading a file of JSON lines, or one JSON list."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from autodev.app.core.errors import SetupError

Record = TypeVar("Record", bound=BaseModel)


def read_records(path: Path, model: type[Record]) -> list[Record]:
    """Read and validate a file's records, each of which has an `instance_id` of its own."""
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
