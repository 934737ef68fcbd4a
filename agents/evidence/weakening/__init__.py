"""Find the tests that a change weakens, and the expected values that it alters."""

from autodev.agents.evidence.weakening.review import Review, review_cases, review_change, review_runs, since_red

__all__ = ["Review", "review_cases", "review_change", "review_runs", "since_red"]
