"""What GitHub's refusal of a push or a pull request means, and how long to wait it out."""

import re
from enum import Enum

PATIENCE = 30 * 60
FIRST_WAIT = 15


class Cause(Enum):
    """Each with the words by which GitHub says so: the status, 403, 409 or 422, tells nothing."""

    SECRET = r"secret detected|push protection|cannot contain secrets"
    RULE = r"rule violation|protected branch|protected ref"
    WORKFLOW = r"without .?workflows.? (permission|scope)"
    NO_DRAFTS = r"draft pull requests are not supported"
    # Anything else may pass by itself.
    UNKNOWN = r""

    @classmethod
    def of(cls, refusal: Exception) -> "Cause":
        return next(cause for cause in cls if re.search(cause.value, str(refusal), re.IGNORECASE))


def next_wait(waited: float) -> float | None:
    """Seconds until the next try, which doubles the time since the first refusal. None once patience is spent."""
    return min(max(waited, FIRST_WAIT), PATIENCE - waited) if waited < PATIENCE else None
