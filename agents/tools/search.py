"""Search by git grep: a process can be killed when a pattern runs away, which a thread cannot."""

import asyncio

from pydantic import Field

from autodev.agents.tools import paths
from autodev.agents.tools.base import Bench, Tool, clip
from autodev.agents.tools.errors import ToolError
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

    async def run(self, bench: Bench) -> str:
        where = paths.real_name(bench, self.path).replace("**/", "*")
        # A snapshot holds no symlink to follow and no pipe to block on.
        tree = await bench.checkout.snapshot()
        git_dir = bench.checkout.mounts["/git"]
        git = Git(cwd=git_dir, git_dir=git_dir, work_tree=git_dir)
        try:
            async with asyncio.timeout(SECONDS):
                return await self._search(git, tree, where)
        except TimeoutError:
            raise ToolError(f"The search was stopped after {SECONDS} s. {ADVICE}") from None
        except GitError as error:
            raise ToolError(str(error)) from None

    async def _search(self, git: Git, tree: str, where: str) -> str:
        async def grep(*options: str) -> list[str]:
            case = ["--ignore-case"] if self.ignore_case else []
            found = await git.run(
                "grep", "-IP", *case, *options, "-e", self.pattern, tree, "--", f"./{where}", ok=(0, 1)
            )
            return [line.removeprefix(f"{tree}:").rstrip() for line in found.decode(errors="replace").split("\n")[:-1]]

        counts = await grep("--count")
        total = sum(map(_count, counts))
        if not total:
            return "No matches."
        if total > MAX_MATCHES:
            busiest = sorted(counts, key=_count, reverse=True)[:40]
            return "\n".join([f"{total} lines in {len(counts)} files match. {ADVICE} Most are in:", *busiest])
        lines = await grep("--heading", "--break", "--line-number", f"--context={self.context}")
        shown = (line if len(line) <= WIDTH else f"{line[:WIDTH]} [cut]" for line in lines)
        return clip("\n".join(shown), MAX_SEARCH_OUTPUT, f"{total} lines match in all. {ADVICE}")


def _count(line: str) -> int:
    return int(line.rpartition(":")[2])
