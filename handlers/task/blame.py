"""Decides what caused a failed check. A fix is paid for only if the change did."""

import re
from enum import StrEnum

from autodev.agents.evidence import Evidence

_INFRASTRUCTURE = re.compile(
    r"runner has received a shutdown signal|lost communication with the server|no space left on device"
    r"|failed to (?:download|resolve) action|toomanyrequests|api rate limit exceeded|tls handshake timeout"
    r"|temporary failure in name resolution|could not resolve host|\b(?:EAI_AGAIN|ECONNRESET|ETIMEDOUT)\b"
    r"|50[234]:? (?:server error|bad gateway|service (?:temporarily )?unavailable|gateway time-?out)",
    re.IGNORECASE,
)
_FAILED_TEST = re.compile(r"^\W*(?:FAILED|FAIL:|--- FAIL:|FAIL |not ok \d|test .* \.\.\. FAILED|[●✕✖] )", re.MULTILINE)
_COMPLAINT = re.compile(r"\b(?:fail(?:ed|ure)?|error|panic)\b|:\d+:|\(\d+,\d+\)", re.IGNORECASE)


class Blame(StrEnum):
    OURS = "ours"
    BASE = "base"
    FLAKY = "flaky"
    # Tests that fail in CI and passed in the sandbox: flaky, or particular to CI's machine. A re-run tells.
    SUSPECT = "suspect"
    INFRASTRUCTURE = "infrastructure"


def complaints(output: str) -> set[str]:
    """The lines that report a fault, without the numbers that differ from run to run."""
    lines = (line for line in output.split("\n") if _COMPLAINT.search(line))
    return {re.sub(r"\b[0-9a-f]{7,}\b|(?<![\w\[])\d[\d.]*|\s+", "", line) for line in lines}


def says_more(output: str, on_base: str) -> bool:
    """Whether a check that fails on the base too has something new to complain of."""
    return bool(complaints(output) - complaints(on_base))


def blame(log: str | None, *, base_log: str | None, evidence: Evidence | None) -> Blame:
    """Blame a job from the digests of its log and, if it failed on the base too, of that one. None is unreadable."""
    if evidence and evidence.failing:
        return Blame.OURS
    failed_tests = [line for line in (log or "").split("\n") if _FAILED_TEST.match(line)]
    # The same words in a failing test's output are the test's business.
    if log and not failed_tests and _INFRASTRUCTURE.search("\n".join(log.split("\n")[-40:])):
        return Blame.INFRASTRUCTURE
    if log and base_log and not says_more(log, base_log):
        return Blame.BASE
    if not (evidence and failed_tests):
        return Blame.OURS
    flaky = [test.rpartition("::")[2] for test in evidence.flaky]
    if all(any(name in line for name in flaky) for line in failed_tests):
        return Blame.FLAKY
    return Blame.SUSPECT if evidence.head_passed and evidence.per_test else Blame.OURS
