"""What `autodev doctor` looks at."""
