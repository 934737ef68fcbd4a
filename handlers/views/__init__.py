"""All the wording that is shown on GitHub. Each view is a pure function of a task."""
