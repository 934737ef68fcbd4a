"""What becomes of a job that raised."""

from dataclasses import dataclass

from autodev.app.core.errors import Refused, RetryLater

LONGEST_WAIT = 3600
# A refusal can come from GitHub's replicas lagging, or from a name that has just changed, so it is tried again.
REFUSED_ATTEMPTS = 3


@dataclass(frozen=True)
class Retry:
    """How long a job waits, and how many attempts it has then spent."""

    seconds: float
    attempts: int


def after_failure(error: Exception, attempts: int, *, early: bool, most: int, first_wait: float) -> Retry | None:
    """When to run the job again, given the attempts spent before this one. None makes it a dead letter."""
    if isinstance(error, RetryLater):
        return Retry(max(error.seconds, 1), attempts)
    if early:
        return Retry(_backoff(attempts - 1, first_wait), attempts)
    if attempts + 1 >= (min(most, REFUSED_ATTEMPTS) if isinstance(error, Refused) else most):
        return None
    return Retry(_backoff(attempts, first_wait), attempts + 1)


def _backoff(attempts: int, first_wait: float) -> float:
    return min(first_wait * 3.0 ** min(attempts, 20), LONGEST_WAIT)
