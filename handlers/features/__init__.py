"""Optional parts of the bot. Each has one router, and imports no other feature."""
