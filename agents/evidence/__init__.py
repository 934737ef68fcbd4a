"""What a change proves, computed by code from test runs and from the tests' own text."""

from autodev.agents.evidence.results import Baseline, Evidence, Finding, Suite, Verdict
from autodev.agents.evidence.verification import verify

__all__ = ["Baseline", "Evidence", "Finding", "Suite", "Verdict", "verify"]
