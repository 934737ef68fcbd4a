"""Run the tool calls of one agent, with the tools that its role may use."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import ValidationError

from autodev.agents.guards import some
from autodev.agents.models import ToolCall, ToolResult, ToolSpec
from autodev.agents.models.metered import span
from autodev.agents.prompts import encodable
from autodev.agents.tools import Tool, ToolContext, ToolError
from autodev.agents.tools.base import MAX_OUTPUT, clip, explain
from autodev.agents.workspace.worktree import is_tool_cache

MOST_NAMED = 20
_PATH_FIELDS = ("path", "file_path", "patch")


class Toolbox:
    def __init__(self, tools: Sequence[type[Tool]], context: ToolContext) -> None:
        self._tools = {tool.name: tool for tool in tools if tool.available(context)}
        self._context = context
        self._told: set[str] = set()

    def specs(self) -> list[ToolSpec]:
        return [tool.spec() for tool in self._tools.values()]

    def writes(self, call: ToolCall) -> bool:
        return call.name in self._tools and self._tools[call.name].writes

    def writes_beyond(self, known: Sequence[ToolSpec]) -> bool:
        """Whether it has a tool for writing that is not among these."""
        return any(tool.writes and name not in (spec.name for spec in known) for name, tool in self._tools.items())

    async def run(self, call: ToolCall) -> ToolResult:
        """Run one call. Whatever the model got wrong comes back as an error result, for it to correct."""
        with span(f"tool {call.name if call.name in self._tools else 'unknown'}") as traced:
            result = await self._answer(call)
            traced.set_attribute("autodev.tool.is_error", result.is_error)
        if self.writes(call) and (notes := await self._left_out(call)):
            return replace(result, text="\n".join([result.text, *notes]))
        return result

    async def _answer(self, call: ToolCall) -> ToolResult:
        try:
            if call.name not in self._tools:
                raise ToolError(f"You have no tool {call.name}. Yours are: {', '.join(self._tools)}, finish.")
            tool = self._tools[call.name].model_validate(call.input)
            if self._context.progress:
                line = "".join(each if each.isprintable() else " " for each in f"{tool.name} {tool.subject()[:100]}")
                self._context.progress(line.strip())
            return answer(call, await tool.run(self._context))
        except ValidationError as error:
            return answer(call, explain(error), is_error=True)
        except ToolError as error:
            return answer(call, str(error), is_error=True)
        except OSError as error:  # Its full text would name the host's folders.
            return answer(call, f"{call.name} failed: {error.strerror or type(error).__name__}.", is_error=True)

    async def _left_out(self, call: ToolCall) -> list[str]:
        """Notes on files that will not be committed: once for what a command leaves, and each time for a file tool."""
        written = "" if "command" in call.input else " ".join(str(call.input.get(key, "")) for key in _PATH_FIELDS)
        ignored = await self._context.checkout.ignored()
        ignored = [path for path in ignored if path in written or not (path in self._told or is_tool_cache(path))]
        filled = [path for path in self._context.checkout.filled_submodules() if path not in self._told]
        self._told.update(ignored, filled)
        notes = {
            "[git ignores {}. A new file there is committed only if the plan or your `amendments` name it.]": ignored,
            "[Nothing that is written in the submodule {} is committed. A person must make that change.]": filled,
        }
        return [note.format(some(paths, MOST_NAMED)) for note, paths in notes.items() if paths]


def answer(call: ToolCall, text: str, *, is_error: bool = False) -> ToolResult:
    # Tools bound their own output, with better advice; this is for whatever slips through.
    return ToolResult(call.id, encodable(clip(text, MAX_OUTPUT + 1000, "Ask for less.")) or "(empty)", is_error)
