"""The one agent loop: ask the model, run its tools, store each step, until it calls `finish`."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Generic

from pydantic import ValidationError

from autodev.agents.loop.role import AgentInput, Result, Role
from autodev.agents.loop.toolbox import Toolbox, answer
from autodev.agents.loop.transcript import FINISH, Answered, Journal, Noted, Opened, Replied, Transcript, digest
from autodev.agents.models import (
    ContextFull,
    Effort,
    ImageRefused,
    Model,
    ModelError,
    Reply,
    Stop,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserTurn,
)
from autodev.agents.models.images import fitted
from autodev.agents.models.metered import RETRY_WAITS, Meter, ask, span
from autodev.agents.prompts import encodable, fence, render, render_text
from autodev.agents.tools import ToolContext, ToolError
from autodev.agents.tools.base import EngineBroken, explain, schema_of

MAX_REMINDERS = 2
MAX_CONVERSATIONS = 3
LAST_TURNS = 3
MAX_TOKENS, LEAST_TOKENS = 32_000, 2_000

GO_ON = "Nobody reads this conversation, so nobody will answer. Go on with the work, or call `finish` with your result."
CUT_OFF = "Your last reply was cut off and discarded; none of its tool calls ran. Do that work in smaller pieces."
BLIND = "The request has images, but they cannot be shown to you. Say so in your result."
WRAP_UP = f"You have {LAST_TURNS} turns left. Wrap up, and call `finish` in one of them."

SUBMODULES = (
    "These folders are git submodules. Their files exist in other repositories and are not checked out here, so you "
    "cannot read, run or change them. Do not take what they provide for missing, and do not write it anew. "
    "Say so if your result depends on it."
)


class Ending(StrEnum):
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    TIMED_OUT = "TIMED_OUT"


@dataclass(frozen=True)
class AgentOptions:
    """A run's model and limits. `max_tokens` includes thinking, doubles after a cut reply and shrinks near a cap."""

    model: str
    effort: Effort | None = None
    max_turns: int = 60
    max_seconds: float = 600
    max_tokens: int = MAX_TOKENS
    retry_waits: Sequence[float] = RETRY_WAITS


@dataclass(frozen=True)
class AgentRun(Generic[Result]):
    """How a run ended. The figures cover the whole journal, earlier calls of `run_agent` included."""

    ending: Ending
    result: Result | None
    reason: str
    turns: int
    usage: Usage
    seconds: float
    input_hash: str
    output_hash: str | None
    # It failed through no fault of the agent: the API refused a call, or its engine broke.
    broke_down: bool = False


async def run_agent(
    role: Role[Result],
    agent_input: AgentInput[Result],
    context: ToolContext,
    *,
    model: Model,
    options: AgentOptions,
    journal: Journal,
    meter: Meter,
    objections: Sequence[str] = (),
) -> AgentRun[Result]:
    """Start the run that `journal` holds, or go on with it. Raises `OverBudget` and `ModelUnavailable`, work stored.

    Each of `objections` turns down one valid `finish`, in order; so pass the earlier ones again with a new one.
    """
    files = await journal.files()
    if files is not None and files != await context.checkout.patch():
        await context.checkout.restore(files)
    context = replace(context, logs=agent_input.logs)
    transcript = Transcript(journal, await journal.load())
    toolbox = Toolbox(role.tools, context)
    start = _start(role, agent_input, context, toolbox.specs())
    if not transcript.entries:
        files = await context.checkout.patch()
        start.message = await asyncio.to_thread(fitted, start.message)
        await transcript.add(start, files)
    loop = _Loop(role, agent_input, context, toolbox, start, transcript, model, meter, options, objections, files)
    with span(f"agent {role.name}") as traced:
        run = None
        try:
            while (run := await loop.step()) is None:
                pass
        finally:
            ending = run.ending.value if run else "INTERRUPTED"
            traced.set_attributes({"autodev.agent.ending": ending, "autodev.agent.turns": len(transcript.replies)})
    return run


@dataclass
class _Loop(Generic[Result]):
    """Takes an agent's steps. Each reads the transcript and adds one entry, so a run can resume between any two."""

    role: Role[Result]
    agent_input: AgentInput[Result]
    context: ToolContext
    toolbox: Toolbox
    start: Opened
    transcript: Transcript
    model: Model
    meter: Meter
    options: AgentOptions
    objections: Sequence[str]
    files: bytes | None

    async def step(self) -> AgentRun[Result] | None:
        calls, last = self.transcript.unanswered(), self.transcript.entries[-1]
        if calls and calls[0].name == FINISH:
            return await self._finish(calls[0], repeated=len(calls) > 1)
        if not calls and isinstance(last, Replied) and last.reply.stop is not Stop.PAUSED:
            return await self._recover(last.reply)
        if self._seconds_left() <= 0:
            return self._timed_out()
        if not calls:
            return await self._ask(may_remind=not isinstance(last, Replied))
        try:
            await self._use_tool(calls[0])
        except EngineBroken as error:
            return replace(self._failed(f"did not finish. {error}"), broke_down=True)
        return None

    async def _ask(self, *, may_remind: bool) -> AgentRun[Result] | None:
        replies, options = self.transcript.replies, self.options
        if len(replies) >= options.max_turns:
            return self._failed(f"used all {options.max_turns} of its turns without finishing.")
        if self.toolbox.writes_beyond(self.transcript.starts[-1].tools):  # The operator has changed the engine.
            await self.transcript.add(self._restart())
        ending_soon = replies and len(replies) == options.max_turns - LAST_TURNS
        if may_remind and ending_soon and not self.transcript.told_to_wrap_up:
            await self.transcript.add(Noted(text=WRAP_UP, wrap_up=True))
        cuts = sum(reply.stop is Stop.TRUNCATED for reply in replies)
        # Where a cap leaves no more room than has just proved too little, it is better to stop than to pay again.
        too_little = replies[-1].usage.output_tokens if cuts and replies[-1].stop is Stop.TRUNCATED else 0
        try:
            async with asyncio.timeout(self._seconds_left()):
                reply = await ask(
                    self.model,
                    self.meter,
                    options.model,
                    self.transcript.conversation(),
                    max_tokens=options.max_tokens << min(cuts, 2),
                    least_tokens=max(LEAST_TOKENS, 2 * too_little),
                    effort=options.effort,
                    retry_waits=options.retry_waits,
                )
        except TimeoutError:
            await self.transcript.add(Noted())
            return self._timed_out()
        except ContextFull:
            reply = Reply(Stop.CONTEXT_FULL, Usage())
        except ModelError as error:
            return await self._refused(error)
        await self.transcript.add(Replied(reply=reply))
        return None

    async def _refused(self, error: ModelError) -> AgentRun[Result] | None:
        start = self.transcript.starts[-1]
        if not (isinstance(error, ImageRefused) and start.message.images):
            return replace(self._failed(f"did not finish. {error}"), broke_down=True)
        if self.transcript.replies:
            start = self._restart()
        message = UserTurn(f"{start.message.text}\n\n{BLIND}")
        await self.transcript.add(start.model_copy(update={"message": message}))
        return None

    async def _use_tool(self, call: ToolCall) -> None:
        try:
            async with asyncio.timeout(self._seconds_left()):
                result = await self.toolbox.run(call)
        except TimeoutError:
            result = answer(call, "Stopped: your time ran out.", is_error=True)
        files = await self.context.checkout.patch() if self.toolbox.writes(call) else self.files
        await self.transcript.add(Answered(result=result), None if files == self.files else files)
        self.files = files

    async def _finish(self, call: ToolCall, *, repeated: bool) -> AgentRun[Result] | None:
        try:
            result = self._result(call, repeated)
        except ToolError as error:
            await self.transcript.add(Answered(result=answer(call, str(error), is_error=True)))
            return None
        if waiting := self.objections[len(self.transcript.objections) :]:
            said = ToolResult(call.id, encodable(waiting[0]), is_error=True)
            await self.transcript.add(Answered(result=said, objection=True, as_text=True))
            return None
        return self._end(Ending.COMPLETED, "", result)

    def _result(self, call: ToolCall, repeated: bool) -> Result:
        if repeated or any(result.is_error for result in self.transcript.latest_results()):
            raise ToolError("Not accepted: another call in this turn failed or also finished. Call `finish` alone.")
        try:
            result = self.role.result.model_validate(call.input)
        except ValidationError as error:
            raise ToolError(explain(error)) from None
        if self.agent_input.check and (fault := self.agent_input.check(result)):
            raise ToolError(fault)
        return result

    async def _recover(self, reply: Reply) -> AgentRun[Result] | None:
        """Deal with a reply that called no tool."""
        transcript, said = self.transcript, " ".join(reply.text.split())[:300]
        if reply.stop is Stop.REFUSED:
            return self._failed(f"stopped because the model declined the request ({said or 'no reason given'}).")
        if reply.stop is Stop.CONTEXT_FULL:
            if sum(isinstance(turn, Reply) for turn in transcript.conversation().turns) == 1:
                return self._failed("could not start: the request does not fit the model's context window.")
            if len(transcript.starts) >= MAX_CONVERSATIONS:
                return self._failed(f"filled the model's context window {MAX_CONVERSATIONS} times. Split the task.")
            await transcript.add(self._restart())
        elif transcript.idle_streak(reply.stop) <= MAX_REMINDERS:
            await transcript.add(Noted(text=CUT_OFF if reply.stop is Stop.TRUNCATED else GO_ON))
        elif reply.stop is Stop.TRUNCATED:
            return self._failed("kept writing replies longer than the model's output limit.")
        else:
            return self._failed(f"stopped without a result. Its last words: {said or 'none'}")
        return None

    def _restart(self) -> Opened:
        """The first message again, with the present prompt and tools, and a recap in place of the history."""
        first, patch = self.transcript.starts[0].message, (self.files or b"").decode(errors="replace")
        calls = [f"{call.name} {call.input}"[:160] for reply in self.transcript.replies for call in reply.calls]
        recap = render("recap.md", calls=calls[-40:], patch=patch, said=self.transcript.objections[-1:])
        return self.start.model_copy(update={"message": replace(first, text=f"{first.text}\n\n{recap}")})

    def _seconds_left(self) -> float:
        return self.options.max_seconds - self.transcript.seconds

    def _timed_out(self) -> AgentRun[Result]:
        return self._end(Ending.TIMED_OUT, f"The {self.role.name} did not finish in {self.options.max_seconds:g} s.")

    def _failed(self, what: str) -> AgentRun[Result]:
        return self._end(Ending.FAILED, f"The {self.role.name} {what}")

    def _end(self, ending: Ending, reason: str, result: Result | None = None) -> AgentRun[Result]:
        transcript = self.transcript
        return AgentRun(
            ending,
            result,
            reason,
            turns=len(transcript.replies),
            usage=transcript.usage,
            seconds=transcript.entries[-1].seconds,
            input_hash=digest(transcript.starts[0]),
            output_hash=digest(result) if result else None,
        )


def _start(
    role: Role[Result], agent_input: AgentInput[Result], context: ToolContext, tools: Sequence[ToolSpec]
) -> Opened:
    task = agent_input.task
    finish = ToolSpec(FINISH, "Hand in your result. This ends your work, so call it last.", schema_of(role.result))
    executes = context.sandbox.executes and any(tool.writes for tool in role.tools)
    facts = {"task": task, "rules": context.rules, "executes": executes}
    own = render_text(role.prompt, **facts) if role.prompt else render(f"{role.name}.md", **facts)
    images = tuple(task.request.images)
    system = "\n\n".join([role.preface, own, render("_common.md", **facts)]).lstrip()
    if submodules := context.checkout.submodules:
        system += f"\n\n# Submodules\n\n{SUBMODULES}\n\n" + fence("\n".join(submodules), "submodules", 4000)
    return Opened(system=system, tools=(*tools, finish), message=UserTurn(agent_input.text, images))
