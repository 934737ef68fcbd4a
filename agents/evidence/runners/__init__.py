"""Run a test command as it is, and find out what became of each test."""

from autodev.agents.evidence.runners.running import run_suite

__all__ = ["run_suite"]
