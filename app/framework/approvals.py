"""Asking a writer on an issue. A decision is about the text that was shown, and about no later one."""

import re
import secrets
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from autodev.app.core.errors import Declined, RetryLater
from autodev.app.core.states import State
from autodev.app.core.task import Json, Subject
from autodev.app.framework.addressed import about, addressed
from autodev.app.framework.calls import Call, Command
from autodev.app.framework.context import Context
from autodev.app.framework.service import Service, node_of
from autodev.app.github import text
from autodev.app.store.storage import Storage, checked_key, checked_value

Verdict = Literal["approved", "rejected"]

MAX_BYTES = 60_000
# Also the longer versions that AutoDev's own bot shows, so that none is taken for a note.
CODE = re.compile(r"`?([a-f0-9]{6,64}|(?=[a-f]*\d)[a-f0-9]{4,5})`?[.,:!]?(?:\s+|$)", re.IGNORECASE)
HELP = {"approve": "Accept what a plugin has asked about.", "reject": "Turn down what a plugin has asked about."}

NOTHING = "Nothing here is waiting for approval."
OUTDATED = "That is not the latest version. Read it, then answer with `/autodev {verb} {code}`."
EDITED = "The request was edited after it was made, and the edit is not what would be used. Undo it, or reject it."
DELETED = "The request was deleted, so nobody can see what would be approved. Reject it, and have it made again."


class Decision(BaseModel):
    verdict: Verdict
    by: str
    cause: str
    note: str


class Approval(BaseModel):
    plugin: str
    name: str
    text: str
    data: Json
    delivery: str
    # One for each version, the latest last.
    codes: list[str]
    comment: int | None = None
    decision: Decision | None = None

    @property
    def key(self) -> str:
        return f"{self.plugin}:{self.name}"

    @property
    def code(self) -> str:
        return self.codes[-1]

    @property
    def shown(self) -> str:
        return (
            f"**Approval needed: {text.code(self.name)}**\n\n{text.block(self.text)}\n\n---\n"
            f"A writer can answer with `/autodev approve {self.code}` or `/autodev reject {self.code}`."
        )


def _storage(service: Service, subject: Subject) -> Storage:
    return node_of(service).storage(f"approvals:{subject.key}")


async def request(ctx: Context, name: str, words: str, data: Json) -> None:
    code = secrets.token_hex(3)
    fields = {"plugin": ctx._plugin, "name": checked_key(name), "text": words, "data": checked_value(data)}
    new = Approval.model_validate(fields | {"delivery": ctx.delivery_id, "codes": [code]})
    if len(new.shown.encode()) > MAX_BYTES:
        raise ValueError("What is to be approved must fit in a comment: at most 60,000 bytes.")
    fresh = new.model_dump(mode="json")

    def ask(old: Json | None) -> Json:
        if old is None:
            return fresh
        same = (old["text"], old["data"]) == (fresh["text"], fresh["data"])
        asked = same and (not old["decision"] or old["delivery"] == ctx.delivery_id)
        return old if asked else fresh | {"codes": [*old["codes"][-50:], code]}

    storage = _storage(ctx.service, Subject.issue(ctx.repo.ref, ctx.number))
    asked = Approval.model_validate(await storage.update(new.key, ask))
    if asked.comment is None:
        comment = await ctx.repo.comments.once(ctx.number, f"approval:{asked.code}", asked.shown)
        await storage.update(new.key, lambda old: old | {"comment": comment} if old["codes"] == asked.codes else old)


def command(verb: str, others: Command | None) -> Command:
    """`approve` or `reject`. What is no answer to a plugin goes to the command that AutoDev's own bot has."""

    async def run(call: Call) -> str | None:
        records = await _storage(call.service, call.subject).items()
        asked = [Approval.model_validate(record) for record in records.values()]
        waiting = [each for each in asked if not each.decision]
        typed = CODE.match(call.arguments)
        code = typed[1].lower() if typed else None
        repeated = [each for each in asked if each.decision and each.decision.cause == call.cause]
        if meant := repeated or [each for each in asked if code in each.codes]:
            return await _decide(call, verb, meant[0], code, call.arguments[typed.end() if typed else 0 :])
        tasks = await call.service.tasks.about(call.subject.key) if others and waiting else []
        if others and (not waiting or any(task.state == State.PAUSED for task in tasks)):
            return await others.run(call)
        # Beside a task, a bare answer may have been for a pause that a colleague, or its own first attempt, has ended.
        if len(waiting) == 1 and not code and call.sequence and not tasks:
            return await _decide(call, verb, waiting[0], None, call.arguments)
        return _which(verb, waiting)

    return replace(others, run=run, writers_only=True) if others else Command(f"{verb} [CODE]", HELP[verb], True, run)


def _which(verb: str, waiting: list[Approval]) -> str:
    choices = [f"- `/autodev {verb} {each.code}` for {text.code(each.name)}" for each in waiting]
    return "\n".join(["Say which:", *choices]) if choices else NOTHING


async def _decide(call: Call, verb: str, approval: Approval, code: str | None, note: str) -> str:
    verdict: Verdict = "approved" if verb == "approve" else "rejected"
    if not approval.decision:
        await _check_seen(call, verb, approval, code)
        made = {"decision": Decision(verdict=verdict, by=call.person, cause=call.cause, note=note).model_dump()}
        codes = approval.codes
        stored = await _storage(call.service, call.subject).update(
            approval.key, lambda old: old | made if old["codes"] == codes and not old["decision"] else old
        )
        approval = Approval.model_validate(stored)
    if not (decision := approval.decision):
        raise Declined(OUTDATED.format(verb=verb, code=approval.code))
    details = approval.model_dump(include={"name", "text", "data"}) | {"note": decision.note}
    payload = about(call.subject, decision.by) | {"approval": details}
    key = f"{call.subject.key}:{approval.code}"
    await call.service.receive(addressed(approval.plugin, f"approval.{decision.verdict}", key, payload))
    already = "" if decision.cause == call.cause else "already "
    return f"{text.code(approval.name)} was {already}{decision.verdict} by {text.code(decision.by)}."


async def _check_seen(call: Call, verb: str, approval: Approval, code: str | None) -> None:
    """A code names a version. Without one, the command must have come after the request."""
    if approval.comment is None and code == approval.code:
        raise RetryLater(5, "The request for approval is still being posted.")
    if code != approval.code and (code or approval.comment is None or approval.comment > call.sequence):
        raise Declined(OUTDATED.format(verb=verb, code=approval.code))
    assert call.subject.repository
    posted = await call.service.github.repository(call.subject.repository).rest.find(
        f"/issues/comments/{approval.comment}"
    )
    expected = text.marked(f"approval:{approval.code}", approval.shown)
    if verb == "approve" and (not posted or posted["body"].split() != expected.split()):
        raise Declined(EDITED if posted else DELETED)
