"""Search by git grep: a process can be killed when a pattern runs away, which a thread cannot."""

import asyncio
import os
import re
from collections import Counter

from pydantic import Field

from autodev.agents.locate.paths import printable
from autodev.agents.tools import paths
from autodev.agents.tools.base import Tool, ToolContext, ToolError, clip
from autodev.agents.workspace import GitError
from autodev.agents.workspace.git import Git

SECONDS = 20
MAX_MATCHES = 300
MAX_SEARCH_OUTPUT = 12_000
WIDTH = 300
ADVICE = "Narrow the pattern or the path."


class Search(Tool):
    """Search the text files that git does not ignore, line by line. Under each file's path it gives line:text."""

    name = "search"
    pattern: str = Field(max_length=1000, pattern=r"^[^\x00\n]+$", description="A Perl-style regular expression")
    path: str = Field(".", description="A file, a folder, or a glob such as src/*.py (* also matches /)")
    ignore_case: bool = False
    context: int = Field(0, ge=0, le=10, description="Lines to show around each match")

    def subject(self) -> str:
        return self.pattern if self.path == "." else f"{self.pattern} in {self.path}"

    async def run(self, context: ToolContext) -> str:
        where = paths.real_name(context, self.path).replace("**/", "*")
        # A snapshot holds no symlink to follow and no pipe to block on.
        tree = await context.checkout.snapshot()
        try:
            async with asyncio.timeout(SECONDS):
                return await self._search(context.checkout.objects, tree, where) + paths.submodule_note(context, where)
        except TimeoutError:
            raise ToolError(f"The search was stopped after {SECONDS} s. {ADVICE}") from None
        except GitError as error:
            raise ToolError(str(error)) from None

    async def _search(self, git: Git, tree: str, where: str) -> str:
        async def grep(places: list[str], *options: str) -> bytes:
            case = ["--ignore-case"] if self.ignore_case else []
            return await git.run("grep", "-IP", *case, *options, "-e", self.pattern, tree, "--", *places, ok=(0, 1))

        found = re.findall(rf"{tree}:([^\0]+)\0(\d+)\n", os.fsdecode(await grep([f"./{where}"], "--count", "-z")))
        counts = Counter({path: int(count) for path, count in found})
        total = counts.total()
        if not total:
            return "No matches."
        if total > MAX_MATCHES:
            busiest = [f"{printable(path)}:{count}" for path, count in counts.most_common(40)]
            return "\n".join([f"{total} lines in {len(counts)} files match. {ADVICE} Most are in:", *busiest])
        matching = [f":(literal){path}" for path in counts]
        output = await grep(matching, "--heading", "--break", "--line-number", f"--context={self.context}")
        lines = [line.removeprefix(f"{tree}:").rstrip() for line in output.decode(errors="replace").split("\n")[:-1]]
        shown = (line if len(line) <= WIDTH else f"{line[:WIDTH]} [cut]" for line in lines)
        return clip("\n".join(shown), MAX_SEARCH_OUTPUT, f"{total} lines match in all. {ADVICE}")
