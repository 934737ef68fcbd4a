"""Whole CI logs, which lie on the host outside the checkout and may be very large."""

import asyncio
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from autodev.agents.prompts import fence
from autodev.agents.tools.base import Tool, ToolContext, ToolError

MAX_LOG_OUTPUT = 12_000
LINE_BYTES = 4096
WIDTH = 400
CONTEXT = 2


class ReadLog(Tool):
    """Read the whole log of a failure from a line onwards, or only the lines around those that contain `find`."""

    name = "read_log"
    log: str = Field(description="The failure's name")
    find: str = Field("", description="Plain text, in any case")
    start: int = Field(1, ge=1, description="First line")

    @classmethod
    def available(cls, context: ToolContext) -> bool:
        return bool(context.logs)

    def subject(self) -> str:
        return f"{self.log} {self.find}"

    async def run(self, context: ToolContext) -> str:
        if self.log not in context.logs:
            raise ToolError(f"There is no such log. There are: {', '.join(context.logs)}")
        return await asyncio.to_thread(self._read, context.logs[self.log])

    def _read(self, file: Path) -> str:
        shown: list[str] = []
        size = 0
        for number, line in self._wanted(file):
            if size > MAX_LOG_OUTPUT:
                return fence("\n".join(shown), "log") + f"\n[Continue with start={number}.]"
            offset = max(line.lower().find(self.find.lower()) - WIDTH // 2, 0)
            shown.append(f"{number}\t{line[offset : offset + WIDTH]}")
            size += len(shown[-1])
        return fence("\n".join(shown), "log") if shown else "No lines match."

    def _wanted(self, file: Path) -> Iterator[tuple[int, str]]:
        before: deque[tuple[int, str]] = deque(maxlen=CONTEXT)
        find, number, until = self.find.lower(), 1, 0
        with file.open("rb") as log:
            while piece := log.readline(LINE_BYTES):
                if number >= self.start:
                    line = piece.decode(errors="replace").rstrip()
                    if find in line.lower():
                        until = number + CONTEXT
                    if number <= until:
                        yield from (*before, (number, line))
                        before.clear()
                    else:
                        before.append((number, line))
                number += piece.endswith(b"\n")
