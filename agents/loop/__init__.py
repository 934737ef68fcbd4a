"""The one agent loop, and what it is given."""
