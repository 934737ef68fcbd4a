"""Where a task's base comes from, and where its commits go. They take and return values, and change no task data."""
