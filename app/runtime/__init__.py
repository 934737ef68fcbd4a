"""Running the jobs that are due."""
