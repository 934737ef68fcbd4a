"""Tasks: their states and rules, and what a step is given."""
