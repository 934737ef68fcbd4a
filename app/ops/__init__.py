"""Alerts, housekeeping, figures and catch-up: what keeps a deployment healthy."""
