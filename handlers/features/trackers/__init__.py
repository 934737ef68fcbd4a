"""Linear and Jira: a label on a ticket starts a task, and the task's progress is commented on the ticket."""
