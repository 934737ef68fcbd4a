"""Tools that list, read and search the checkout's files, and read CI logs."""

import asyncio
import fnmatch
import os
import posixpath
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field

from autodev.agents.locate.paths import printable
from autodev.agents.prompts import fence
from autodev.agents.tools import editing, paths
from autodev.agents.tools.base import MAX_OUTPUT, Tool, ToolContext, ToolError, clip
from autodev.agents.workspace import Checkout, GitError

MAX_ENTRIES = 200
MAX_LINES = 400
SEARCH_SECONDS = 20
MAX_MATCHES = 300
MAX_SEARCH_OUTPUT = 12_000
SEARCH_WIDTH = 300
SEARCH_ADVICE = "Narrow the pattern or the path."
MAX_LOG_OUTPUT = 12_000
LOG_LINE_BYTES = 4096
LOG_WIDTH = 400
LOG_CONTEXT = 2


def listing(files: Sequence[str], folder: str = "", limit: int = MAX_ENTRIES) -> str:
    """List every file if they are few, and otherwise one level with a count for each folder."""
    if len(files) <= limit:
        return "\n".join(sorted(files))
    levels = (file.removeprefix(folder).partition("/") for file in files)
    counts = Counter(folder + name + slash for name, slash, _ in levels)
    folders = sorted(f"{name} ({count} files)" for name, count in counts.items() if name.endswith("/"))
    entries = folders + sorted(name for name in counts if not name.endswith("/"))
    left_out = f", {len(entries) - limit} entries left out" if len(entries) > limit else ""
    return "\n".join([*entries[:limit], f"[{len(files)} files{left_out}. Narrow list_files by path or glob.]"])


class ListFiles(Tool):
    """List the files under a folder, leaving out what git ignores. A large folder is shown one level deep."""

    name = "list_files"
    path: str = "."
    glob: str = Field("*", description="Matched against the file's name and its whole path, such as test_*.py")

    def subject(self) -> str:
        return self.path if self.glob == "*" else f"{self.path} {self.glob}"

    async def run(self, context: ToolContext) -> str:
        name = paths.real_name(context, self.path)
        folder, glob = "" if name == "." else f"{name}/", self.glob.replace("**/", "*")
        files = [
            file
            for file in await context.checkout.files()
            if f"{file}/".startswith(folder)
            and any(fnmatch.fnmatch(each, glob) for each in (file, file.removeprefix(folder), posixpath.basename(file)))
        ]
        return (listing(files, folder) or "No files match.") + paths.submodule_note(context, folder)


class ReadFile(Tool):
    """Read a text file, up to 400 lines at a time. Each line comes after its number and a tab."""

    name = "read_file"
    path: str
    start: int = Field(1, ge=1, description="First line")
    end: int | None = Field(None, ge=1, description="Last line")

    def subject(self) -> str:
        return self.path if self.start == 1 else f"{self.path}:{self.start}"

    async def run(self, context: ToolContext) -> str:
        return await asyncio.to_thread(self._read, context)

    def _read(self, context: ToolContext) -> str:
        lines = editing.split_lines(editing.decode(paths.text_content(paths.locate(context, self.path), self.path)))
        if not lines:
            return f"{self.path} is empty."
        end = min(self.end or len(lines), len(lines), self.start + MAX_LINES - 1)
        if self.start > end:
            raise ToolError(f"No lines are in that range: {self.path} has {len(lines)} lines.")
        shown = editing.numbered(lines[self.start - 1 : end], self.start, width=2000)
        if len(shown) > MAX_OUTPUT:
            shown = shown[:MAX_OUTPUT].rpartition("\n")[0]
            end = self.start + shown.count("\n")
        if end in (len(lines), self.end):
            return shown
        return f"{shown}\n[Lines {self.start}-{end} of {len(lines)}. Continue with start={end + 1}.]"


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
            offset = max(line.lower().find(self.find.lower()) - LOG_WIDTH // 2, 0)
            shown.append(f"{number}\t{line[offset : offset + LOG_WIDTH]}")
            size += len(shown[-1])
        return fence("\n".join(shown), "log") if shown else "No lines match."

    def _wanted(self, file: Path) -> Iterator[tuple[int, str]]:
        """The lines to show. A CI log lies outside the checkout and may be very large, so it is never held whole."""
        before: deque[tuple[int, str]] = deque(maxlen=LOG_CONTEXT)
        find, number, until = self.find.lower(), 1, 0
        with file.open("rb") as log:
            while piece := log.readline(LOG_LINE_BYTES):
                if number >= self.start:
                    line = piece.decode(errors="replace").rstrip()
                    if find in line.lower():
                        until = number + LOG_CONTEXT
                    if number <= until:
                        yield from (*before, (number, line))
                        before.clear()
                    else:
                        before.append((number, line))
                number += piece.endswith(b"\n")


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
        await context.checkout.snapshot()  # Which may take long, through no fault of the pattern.
        try:
            async with asyncio.timeout(SEARCH_SECONDS):
                return await self._search(context.checkout, where) + paths.submodule_note(context, where)
        except TimeoutError:
            raise ToolError(f"The search was stopped after {SEARCH_SECONDS} s. {SEARCH_ADVICE}") from None
        except GitError as error:
            raise ToolError(str(error)) from None

    async def _search(self, checkout: Checkout, where: str) -> str:
        """Search by git grep: a process can be killed when a pattern runs away, which a thread cannot."""

        async def grep(places: list[str], *options: str) -> bytes:
            case = ["--ignore-case"] if self.ignore_case else []
            return await checkout.grep(["-IP", *case, *options, "-e", self.pattern], places)

        found = re.findall(r"([^\0]+)\0(\d+)\n", os.fsdecode(await grep([f"./{where}"], "--count", "-z")))
        counts = Counter({path: int(count) for path, count in found})
        total = counts.total()
        if not total:
            return "No matches."
        if total > MAX_MATCHES:
            busiest = [f"{printable(path)}:{count}" for path, count in counts.most_common(40)]
            return "\n".join([f"{total} lines in {len(counts)} files match. {SEARCH_ADVICE} Most are in:", *busiest])
        matching = [f":(literal){path}" for path in counts]
        output = await grep(matching, "--heading", "--break", "--line-number", f"--context={self.context}")
        lines = [line.rstrip() for line in output.decode(errors="replace").split("\n")[:-1]]
        shown = (line if len(line) <= SEARCH_WIDTH else f"{line[:SEARCH_WIDTH]} [cut]" for line in lines)
        return clip("\n".join(shown), MAX_SEARCH_OUTPUT, f"{total} lines match in all. {SEARCH_ADVICE}")
