"""What a task stores, its configuration, and the pure decisions about it."""
