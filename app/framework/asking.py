"""`ctx.ask`: a plugin's question to a model. The entry point `autodev.models` makes the call and pays for it."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, replace
from importlib.metadata import entry_points
from typing import Any

from pydantic import BaseModel, ValidationError

from autodev.app.core.errors import ModelError
from autodev.app.core.task import Json, RepositoryRef
from autodev.app.framework.service import Service
from autodev.app.store.storage import Storage


@dataclass(frozen=True)
class Question:
    prompt: str
    system: str
    max_tokens: int
    # Of the object that is wanted in place of text.
    schema: Json | None

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self)).encode()).hexdigest()


@dataclass(frozen=True)
class Answer:
    text: str = ""
    value: Json | None = None
    # Why there is no whole answer, though the call was paid for.
    problem: str = ""


async def call_model(service: Service, payer: Storage, repository: RepositoryRef | None, question: Question) -> Answer:
    point, *_ = entry_points(group="autodev.models")
    answer: Answer = await point.load()(service, payer, repository, question)
    return answer


async def ask(
    answer: Callable[[Question], Awaitable[Answer]],
    prompt: str,
    into: type[BaseModel] | None,
    system: str,
    max_tokens: int,
) -> Any:
    """The answer as text, or as an `into`. An invalid object gets one chance to be mended."""
    if not prompt.strip() or max_tokens < 1:
        raise ValueError("A model needs a prompt, and max_tokens of 1 or more.")
    question = Question(prompt, system, max_tokens, into.model_json_schema() if into else None)
    first = await answer(question)
    if into is None:
        return first.text
    try:
        return into.model_validate(first.value)
    except ValidationError as error:
        again = replace(question, prompt=f"{prompt}\n\nAn earlier answer was turned down:\n{_faults(error)}")
    try:
        return into.model_validate((await answer(again)).value)
    except ValidationError as error:
        raise ModelError(f"The model twice gave an answer that is no valid {into.__name__}: {_faults(error)}") from None


def _faults(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, fault['loc'])) or 'answer'}: {fault['msg']}" for fault in error.errors()[:10])
