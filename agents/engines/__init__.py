"""Tools from outside AutoDev: Claude Code's, and those of MCP servers. Both join the one agent loop."""
