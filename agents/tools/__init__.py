"""What agents can do, each with bounded output."""

from autodev.agents.tools.base import Tool, ToolContext, ToolError
from autodev.agents.tools.logs import ReadLog
from autodev.agents.tools.reading import ListFiles, ReadFile
from autodev.agents.tools.search import Search
from autodev.agents.tools.shell import Shell
from autodev.agents.tools.writing import ApplyPatch, EditFile, WriteFile

READING: tuple[type[Tool], ...] = (ListFiles, Search, ReadFile)
WRITING: tuple[type[Tool], ...] = (EditFile, WriteFile, ApplyPatch, Shell)

__all__ = ["READING", "WRITING", "ReadLog", "Tool", "ToolContext", "ToolError"]
