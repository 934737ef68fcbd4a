"""The caps on spending and on open pull requests."""
