"""What the dashboard shows of AutoDev's own tasks and budgets."""
