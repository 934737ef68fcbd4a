"""A plugin's request for approval: storing and posting it, and sending the plugin the writer's decision."""

import secrets
from typing import Literal

from pydantic import BaseModel

from autodev.app.core.errors import Declined, RetryLater
from autodev.app.core.task import Json, Subject
from autodev.app.framework.invocation import Invocation
from autodev.app.framework.service import Service, node_of
from autodev.app.github import text
from autodev.app.runtime.events import about, addressed
from autodev.app.store.storage import Storage, checked_key, checked_value

MAX_BYTES = 60_000

REPLACED = "That is not the latest version: it has just been replaced. Read the new one, then answer again."
EDITED = "The request was edited after it was made, and the edit is not what would be used. Undo it, or reject it."
DELETED = "The request was deleted, so nobody can see what would be approved. Reject it, and have it made again."


class Decision(BaseModel):
    verdict: Literal["approved", "rejected"]
    by: str
    cause: str
    note: str


class ApprovalRequest(BaseModel):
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


async def made_at(service: Service, subject: Subject) -> list[ApprovalRequest]:
    return [ApprovalRequest.model_validate(each) for each in (await _storage(service, subject).items()).values()]


async def ask(
    service: Service, subject: Subject, plugin: str, delivery: str, name: str, words: str, data: Json
) -> None:
    """Post the request, unless the same is waiting already. Other text or data under one name makes a new version."""
    assert subject.repository and subject.number
    code = secrets.token_hex(3)
    fields = {"plugin": plugin, "name": checked_key(name), "text": words, "data": checked_value(data)}
    new = ApprovalRequest.model_validate(fields | {"delivery": delivery, "codes": [code]})
    if len(new.shown.encode()) > MAX_BYTES:
        raise ValueError("What is to be approved must fit in a comment: at most 60,000 bytes.")
    fresh = new.model_dump(mode="json")

    def renew(old: Json | None) -> Json:
        if old is None:
            return fresh
        same = (old["text"], old["data"]) == (fresh["text"], fresh["data"])
        asked = same and (not old["decision"] or old["delivery"] == delivery)
        return old if asked else fresh | {"codes": [*old["codes"][-50:], code]}

    storage, repo = _storage(service, subject), service.github.repository(subject.repository)
    asked = ApprovalRequest.model_validate(await storage.update(new.key, renew))
    if asked.comment is None:
        comment = await repo.comments.once(subject.number, f"approval:{asked.code}", asked.shown)
        await storage.update(new.key, lambda old: old | {"comment": comment} if old["codes"] == asked.codes else old)


async def decide(service: Service, given: Invocation, asked: ApprovalRequest, approved: bool, note: str) -> str:
    """Store the first decision on this version, send it to the plugin, and return the reply."""
    if not asked.decision:
        await _check_posted(service, given.subject, asked, unchanged=approved)
        made = Decision(verdict="approved" if approved else "rejected", by=given.person, cause=given.cause, note=note)
        codes, change = asked.codes, {"decision": made.model_dump()}
        stored = await _storage(service, given.subject).update(
            asked.key, lambda old: old | change if old["codes"] == codes and not old["decision"] else old
        )
        asked = ApprovalRequest.model_validate(stored)
    if not (decision := asked.decision):
        raise Declined(REPLACED)
    details = asked.model_dump(include={"name", "text", "data"}) | {"note": decision.note}
    payload = about(given.subject, decision.by) | {"approval": details}
    key = f"{given.subject.key}:{asked.code}"
    await service.receive(addressed(asked.plugin, f"approval.{decision.verdict}", key, payload))
    already = "" if decision.cause == given.cause else "already "
    return f"{text.code(asked.name)} was {already}{decision.verdict} by {text.code(decision.by)}."


async def _check_posted(service: Service, subject: Subject, asked: ApprovalRequest, *, unchanged: bool) -> None:
    if asked.comment is None:
        raise RetryLater(5, "The request for approval is still being posted.")
    if unchanged:
        assert subject.repository
        posted = await service.github.repository(subject.repository).rest.find(f"/issues/comments/{asked.comment}")
        if not posted or posted["body"].split() != text.marked(f"approval:{asked.code}", asked.shown).split():
            raise Declined(EDITED if posted else DELETED)
