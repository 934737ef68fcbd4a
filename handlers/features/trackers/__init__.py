"""Linear and Jira: the label on a ticket starts a task, and its news is commented back."""
