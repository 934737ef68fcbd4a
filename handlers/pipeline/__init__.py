"""From an authorised request to a pull request: starting, the steps, budgets and publishing."""
