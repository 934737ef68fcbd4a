"""How a conversation begins: system prompt, tools and first message."""

from collections.abc import Sequence
from dataclasses import replace

from autodev.agents.loop.role import AgentInput, Result, Role
from autodev.agents.loop.transcript import FINISH, Opened, Transcript
from autodev.agents.models import ToolSpec, UserTurn
from autodev.agents.prompts import fence, render, render_text
from autodev.agents.tools import ToolContext
from autodev.agents.tools.base import schema_of

SUBMODULES = (
    "These folders are git submodules. Their files exist in other repositories and are not checked out here, so you "
    "cannot read, run or change them. Do not take what they provide for missing, and do not write it anew. "
    "Say so if your result depends on it."
)


def start(
    role: Role[Result], agent_input: AgentInput[Result], context: ToolContext, tools: Sequence[ToolSpec]
) -> Opened:
    task = agent_input.task
    finish = ToolSpec(FINISH, "Hand in your result. This ends your work, so call it last.", schema_of(role.result))
    facts = {"task": task, "rules": context.rules, "executes": context.sandbox.executes}
    own = render_text(role.prompt, **facts) if role.prompt else render(f"{role.name}.md", **facts)
    images = tuple(task.request.images)
    system = "\n\n".join([role.preface, own, render("_common.md", **facts)]).lstrip()
    if submodules := context.checkout.submodules:
        system += f"\n\n# Submodules\n\n{SUBMODULES}\n\n" + fence("\n".join(submodules), "submodules", 4000)
    return Opened(system=system, tools=(*tools, finish), message=UserTurn(agent_input.text, images))


def restart(transcript: Transcript, patch: bytes, present: Opened) -> Opened:
    """The first message again, with the present prompt and tools, and a recap in place of the history."""
    start = transcript.starts[0]
    calls = [f"{call.name} {call.input}"[:160] for reply in transcript.replies for call in reply.calls]
    recap = render("recap.md", calls=calls[-40:], patch=patch.decode(errors="replace"), said=transcript.objections[-1:])
    return present.model_copy(update={"message": replace(start.message, text=f"{start.message.text}\n\n{recap}")})
