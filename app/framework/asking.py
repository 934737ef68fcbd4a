"""Asking a model. Another package does the asking and the paying; here, each answer is kept with the delivery."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from importlib.metadata import entry_points
from typing import Any

from pydantic import BaseModel, ValidationError

from autodev.app.core.task import Json
from autodev.app.framework.context import BACKGROUND, Context
from autodev.app.framework.errors import ModelError


@dataclass(frozen=True)
class Question:
    prompt: str
    system: str
    max_tokens: int
    # Of the object that is wanted in place of text.
    schema: Json | None


@dataclass(frozen=True)
class Answer:
    text: str = ""
    value: Json | None = None
    # Why there is no whole answer, though the call was paid for.
    problem: str = ""


async def ask(ctx: Context, prompt: str, into: type[BaseModel] | None, system: str, max_tokens: int) -> Any:
    if not prompt.strip() or max_tokens < 1:
        raise ValueError("A model needs a prompt, and max_tokens of 1 or more.")
    question = Question(prompt, system, max_tokens, into.model_json_schema() if into else None)
    answer = await _answer(ctx, question)
    if into is None:
        return answer.text
    try:
        return into.model_validate(answer.value)
    except ValidationError as error:
        again = replace(question, prompt=f"{prompt}\n\nAn earlier answer was turned down:\n{_faults(error)}")
    try:
        return into.model_validate((await _answer(ctx, again)).value)
    except ValidationError as error:
        raise ModelError(f"Twice, the model's answer was no {into.__name__}: {_faults(error)}") from None


async def _answer(ctx: Context, question: Question) -> Answer:
    kept = ctx._node.storage(f"delivery:{ctx.delivery_id}")
    key = ctx._step(hashlib.sha256(json.dumps(asdict(question)).encode()).hexdigest())
    if (found := await kept.get(key)) is None:
        point, *_ = entry_points(group="autodev.models")
        with ctx._unless_held():
            found = asdict(await point.load()(ctx.service, ctx.storage, ctx._repository, question))
        if ctx.event != BACKGROUND:  # With no delivery, nothing would read the answer again, or ever delete it.
            await kept.put(key, found)
    if found["problem"]:
        raise ModelError(found["problem"])
    return Answer(**found)


def _faults(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, fault['loc'])) or 'answer'}: {fault['msg']}" for fault in error.errors()[:10])
