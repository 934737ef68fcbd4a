"""The real Claude Code, and a real MCP server."""

import os
import sys
from pathlib import Path

from autodev.agents.engines.claude_code import find_program
from support.programs import missing

MCP_SERVER = Path(__file__).with_name("mcp_server.py")
TOOLS = ["look_up", "read_file", "surroundings", "login", "hang", "die"]


def claude_program():
    return find_program(None, os.environ["PATH"]) or missing("Claude Code is missing: install the claude-code extra")


def stdio_server(**settings):
    return {"roles": ["coder"], "command": sys.executable, "args": [str(MCP_SERVER)], "tools": TOOLS, **settings}
