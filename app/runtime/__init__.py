"""A running node: its dispatcher, its registry of what the plugins do, and control of tasks."""
