"""Tools that list and read the checkout's files."""

import asyncio
import fnmatch
import posixpath
from collections import Counter
from collections.abc import Sequence

from pydantic import Field

from autodev.agents.tools import editing, paths
from autodev.agents.tools.base import MAX_OUTPUT, Tool, ToolContext, ToolError

MAX_ENTRIES = 200
MAX_LINES = 400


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
