"""All the wording that is shown to people or told to agents. Each view is a pure function of a task."""
