"""Tell a test that failed from one that asked for something that does not exist."""

from autodev.agents.evidence.layout import on_test_side
from autodev.agents.languages import any_pattern, every
from autodev.agents.languages.base.results import Outcome

_MISSING = any_pattern(lambda language: language.messages.missing)
_MAYBE_MISSING = any_pattern(lambda language: language.messages.maybe_missing)
_BUILD_FAILED = any_pattern(lambda language: language.messages.build_failed)


def failure(trace: str, test: str = "") -> Outcome:
    """Classify a failed test: `unloadable` if the test itself asked for what is missing, and otherwise `failed`."""
    trace = trace[:4000] if "\n    at " in trace[:4000] else trace[-4000:]
    is_missing = bool(_MISSING.search(trace))
    if not is_missing and not _MAYBE_MISSING.search(trace):
        return "failed"
    own = every(lambda language: language.messages.frames(trace))
    if not own:
        return "unloadable" if is_missing else "failed"
    is_home = f"/{own[0]}".endswith(f"/{test.partition('::')[0]}") and "<doctest " not in trace
    return "unloadable" if is_home or on_test_side(own[:1], ()) else "failed"


def command_failure(output: str) -> Outcome:
    """Classify a failed command that gives no results for single tests."""
    tail = "\n".join(line[:300] for line in output[-200_000:].splitlines())
    return "unloadable" if _BUILD_FAILED.search(tail) or _MISSING.search(tail) else "failed"
