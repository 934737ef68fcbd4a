"""Find the tests that a change weakens, and the expected values that it alters."""

from autodev.agents.evidence.weakening.review import (
    WeakeningReview,
    review_cases,
    review_change,
    review_runs,
    since_ci_failed,
)

__all__ = ["WeakeningReview", "review_cases", "review_change", "review_runs", "since_ci_failed"]
