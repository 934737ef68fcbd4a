"""What agents can do, each with bounded output."""

from autodev.agents.tools.base import Tool, ToolContext, ToolError
from autodev.agents.tools.reading import ListFiles, ReadFile, ReadLog, Search
from autodev.agents.tools.writing import ApplyPatch, EditFile, Shell, WriteFile

READING: tuple[type[Tool], ...] = (ListFiles, Search, ReadFile)
WRITING: tuple[type[Tool], ...] = (EditFile, WriteFile, ApplyPatch, Shell)
# For a checkout that is thrown away.
RUNNING: tuple[type[Tool], ...] = (*READING, Shell)
EXPERIMENTING: tuple[type[Tool], ...] = (*READING, WriteFile, EditFile, Shell)

__all__ = ["EXPERIMENTING", "READING", "RUNNING", "WRITING", "ReadLog", "Tool", "ToolContext", "ToolError"]
