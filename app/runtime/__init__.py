"""A running node: its dispatcher, its registry of what the plugins do, control of tasks, and telemetry."""
