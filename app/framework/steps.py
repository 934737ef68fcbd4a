"""Kinds of task: what one registers, and what its steps and its publisher are given."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from autodev.app.core import lease
from autodev.app.core.task import NO_ACCESS, Json, Message, Outcome, Progress, Reason, State, Task
from autodev.app.framework.page import Question, TaskPage
from autodev.app.framework.service import Service
from autodev.app.framework.takeovers import LANDING_SECONDS, taken_over
from autodev.app.github.comments import Comments
from autodev.app.runtime.node import Node
from autodev.app.store import jobs, kill_switch, tasks

# Marks a part whose job was taken over in mid-write.
DOUBTED = "doubted:"


class Step:
    """One run of one step. Whatever it stores is fenced by the task's epoch."""

    def __init__(self, node: Node, task: Task, inbox: list[Message]) -> None:
        self._node = node
        self.service = Service(node)
        self.task = task
        self.inbox = inbox
        self.storage = node.storage(task.id, claimed=task)

    async def checkpoint(self, progress: Progress) -> None:
        """Store progress, or the intent to write to GitHub, in mid-step. Then raise `Held` during a pause."""
        await self._node.database.write(tasks.checkpoint, self.task, progress, self.service.clock.now())
        repository = self.task.subject.repository
        await self._node.database.read(kill_switch.require_running, repository.id if repository else None)

    async def publish(self) -> None:
        """Have the task shown now, and not only when the step ends."""
        await _publish_at(self._node, self.task, self._node.clock.now())


async def _publish_at(node: Node, task: Task, due_at: float) -> None:
    await node.database.write(jobs.add, jobs.JobKind.PUBLISH, task.id, due_at, task.subject.repository)


class Publication:
    """One attempt to make the outside show a task."""

    def __init__(self, node: Node, task: Task, shown: Json) -> None:
        self._node = node
        self.service = Service(node)
        self.task = task
        self.storage = node.storage(task.id)
        self._shown = shown

    @classmethod
    async def of(cls, node: Node, task: Task) -> Self:
        """Make one that has forgotten what the doubted parts show, so that the publisher looks and puts them right."""
        storage = node.storage(task.id)
        shown = await storage.items()
        for mark in [name for name in shown if name.startswith(DOUBTED)]:
            await storage.put(part := mark.removeprefix(DOUBTED), {})
            shown[part] = {}
            if node.clock.now() < shown[mark]:
                await _publish_at(node, task, shown[mark])
            else:
                await storage.delete(mark)
        return cls(node, task, shown)

    def was_shown(self, part: str) -> bool:
        """Whether a write for this part was ever begun."""
        return part in self._shown

    async def show(self, part: str, wanted: object, write: Callable[[Any], Awaitable[Any]]) -> None:
        """Call `write` unless `wanted` is known to be showing.

        It gets what it returned last time, such as a comment's id. With None it must look before it writes.
        """
        digest = hashlib.sha256(json.dumps(wanted, sort_keys=True).encode()).hexdigest()
        last = self._shown.get(part, {})
        if last.get("digest") == digest:
            return
        try:
            # A write that fails may have landed, so until it returns nothing is known.
            await self.storage.put(part, {})
            self._shown[part] = {"digest": digest, "handle": await write(last.get("handle"))}
            await self.storage.put(part, self._shown[part])
        except BaseException:
            if await taken_over(self._node):
                # A record of its own, since the successor may be about to store the part's.
                with lease.holding(None):
                    await self.storage.put(DOUBTED + part, self._node.clock.now() + LANDING_SECONDS)
                    await _publish_at(self._node, self.task, self._node.clock.now())
            raise

    async def comment(self, number: int, key: str, body: str) -> None:
        """Comment once for each key, on an issue or a pull request of the task's repository."""
        await self.show(key, True, lambda _: self._comments().once(number, key, body))

    async def keep_comment(self, number: int, key: str, body: str, *, part: str = "") -> None:
        """Have one comment for the key, and edit it whenever `body` changes."""
        await self.show(part or key, body, lambda known: self._comments().keep(number, key, body, known))

    def _comments(self) -> Comments:
        assert self.task.subject.repository
        return self.service.github.repository(self.task.subject.repository).comments


async def handle_of(service: Service, task: Task, part: str) -> Any:
    """What the last write of a published part returned."""
    return (await service.storage(task.id).get(part, {})).get("handle")


async def is_forgotten(service: Service, task: Task, part: str) -> bool:
    """Whether a part was published before a restore, and has not been found again since."""
    return await service.storage(task.id).get(part) == {} and await service.may_be_behind(task)


@dataclass(frozen=True)
class Kind:
    """A supply that defines a kind of task: a step for each state, and how the task is shown."""

    name: str
    # An ended state may have a step too, to clear up. It runs after any interrupted step has stopped.
    steps: Mapping[State, Callable[[Step], Awaitable[Outcome]]]
    publish: Callable[[Publication], Awaitable[None]]
    # Called instead of any step once the task's repository is out of reach.
    discard: Callable[[Service, Task], Awaitable[None]]
    describe: Callable[[Service, Task], Awaitable[TaskPage]]
    first: State = State.NEW
    # What a paused task of this kind waits for, given its unread messages.
    question: Callable[[Task, Sequence[Json]], Question | None] = lambda _task, _unread: None
    # False if a task of this kind takes no retry and no request for a change.
    steerable: bool = True


async def question_of(service: Service, task: Task) -> Question | None:
    kind = service.named(Kind).get(task.kind)
    return kind.question(task, await service.tasks.unread(task)) if kind and task.state == State.PAUSED else None


def is_single_step(service: Service, task: Task) -> bool:
    """Whether the task is of a kind that changes no code, and so can run beside the subject's main task."""
    kind = service.named(Kind).get(task.kind)
    return kind is None or kind.first == State.RUNNING


async def abandon(service: Service, task_id: str, reason: str) -> None:
    """Cancel a task whose repository is out of reach. Its clearing-up step fails too, and comes back here."""
    task = await service.tasks.get(task_id)
    if task.state.live:
        await service.tasks.end(task, State.CANCELLED, Reason(NO_ACCESS, reason))
    else:
        await service.named(Kind)[task.kind].discard(service, task)
