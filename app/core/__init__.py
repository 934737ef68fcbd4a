"""Errors, the clock, logs, settings, states and task types. No I/O."""
