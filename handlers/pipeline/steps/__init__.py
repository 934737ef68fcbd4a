"""A step for each state."""
