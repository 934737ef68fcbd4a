"""Jobs without an issue."""
