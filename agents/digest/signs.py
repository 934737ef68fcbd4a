"""How test runners, compilers, linters and build tools say that something failed."""

import re
from enum import Enum


class Sign(Enum):
    """A kind of telling line: its cost, and how many lines before and after it may belong to it. No two are equal."""

    END = 0, 0, 10  # The failure's last line. Its reach backwards depends on the size of the digest.
    EXIT = 0, 60, 3
    STEP = 300, 0, 20
    TEST = 0, 15, 80
    DIAGNOSTIC = 0, 15, 40
    CRASH = 100, 25, 50
    SUMMARY = 100, 10, 20
    ERROR = 400, 8, 15
    MENTION = 900, 5, 8

    def __init__(self, cost: int, before: int, after: int) -> None:
        self.cost, self.before, self.after = cost, before, after


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


# What wraps a tool's own output: `gh run view` columns, an annotation, BuildKit, Compose, Turborepo and pnpm.
WRAPPER = re.compile(
    r"(?:(?!ok |FAIL\t)\w[^\t]*\t[^\t]+\t)?(?:##\[error\])?"
    r"(?:#\d+ (?:\d+\.\d+ )?|[\w.-]+[-_]\d+ +\| |[@\w/.-]+:[a-z][a-z:-]*: |[\w.-]+/[\w/.-]+ [a-z:-]+: )?"
)
STEP_START = re.compile(r"(?:[^\t]*\t[^\t]*\t)?(?:##\[group\]Run |Post job cleanup\.)")
# Most lines hold none of these, which spares them the rules. Branches that start with a literal keep the search fast.
HINT = re.compile(
    r"err|fail|exception|panic|fatal|traceback|unexpected|not |no such|can't|unable|denied|refused|timed out|undefined"
    r"|missing|invalid|killed|aborted|segmentation|problem|data race|would |went wrong|out of memory"
    r"|exit code|stdout -|\*\*\*|_ |●|✕|✖|✗|✘|\u2a2f|\xd7|❌|:\d+:\d|\)(?<=\d\))|e(?<!\we)(?:   |: )"
)
ROUTINE = _any_of(
    r"\s*(?:ok\s|\?\s+\S+\s+\[no test|PASS\b|--- (?:PASS|SKIP)|=== (?:RUN|PAUSE)|[✓✔√]|SKIPPED|XFAIL|XPASS)",
    r"\s*(?:\[INFO\] |go: )?(?i:download(?:ing|ed)|compiling|collecting|fetching|unpacking|extracting|progress)\b",
    r"\s*(?:Requirement already|Setting up|Get:\d|remote: |\[command\]|[\d.]+s (?:call|setup|teardown) )",
    r".*(?:\.\.\. (?:ok|skipped|ignored)\b| PASSED\b| SKIPPED\b| XFAIL\b|Failures: 0, Errors: 0)",
)
RULES = {
    Sign.EXIT: _any_of(r"(?:Error: )?(?:Process completed with exit code|The operation was canceled)"),
    Sign.TEST: _any_of(
        r"\s*--- FAIL: ",  # go test
        r"(?:FAIL|ERROR): \w+ \(",  # unittest
        r"_+ (?!_ |coverage:).+ _+$|=+ (?:FAILURES|ERRORS) =+$",  # pytest
        r"\s*● (?!Console)|\s*FAIL +\S",  # Jest, Vitest
        r"---- .+ stdout ----",  # cargo test
        r"\s+\d+\) (?:\S|$)|\s*(?:Failure|Error):$",  # RSpec, Mocha, Playwright, Minitest
        r".*<<< (?:FAILURE|ERROR)!|\S.* > .+ FAILED$",  # Maven, Gradle
        r"\s*not ok \d|\s*(?:• )?\[(?:FAILED|  FAILED  |PANICKED)\]|\s*Failed \S+ \[",  # TAP, Ginkgo, GoogleTest, .NET
    ),
    Sign.DIAGNOSTIC: _any_of(
        r"\s*\S+(?::\d+|\(\d+,\d+\)) ?[:-] (?:fatal )?error\b",  # gcc, clang, javac, mypy, tsc, MSBuild
        r"\S+\.\w+:\d+:\d+: (?!warning|note)",  # go, flake8 and most linters
        r"\s*error(?:\[\w+\])?: |e: ",  # rustc, Kotlin
        r"\s+\d+:\d+ +error ",  # ESLint
        r"\[ERROR\] \S+:\[?\d+|\* What went wrong|\s*CMake Error|\s*FAILED: ",  # Maven, Gradle, CMake, Ninja
        r".*undefined reference to|ERROR in ",  # linkers, webpack
    ),
    Sign.CRASH: _any_of(
        r"\s*Traceback \(most recent|E   +\S",
        r"\s*(?:Caused by: |Uncaught )?[\w.$]*\w(?:Error|Exception)(?: \[\w+\])?(?::|$)",
        r"panic: |fatal error: |WARNING: DATA RACE|Exception in thread|thread .* panicked",
        r".*(?:Segmentation fault|ERROR: \w+Sanitizer|out of memory)",
    ),
    Sign.SUMMARY: _any_of(
        r".*\b(?:FAIL|FAILED|FAILURES?)\b",
        r"=+ short test summary|\s*(?i:failures|failed tests|failed examples):",
        r".*\b[1-9]\d* (?:tests? )?(?:failed|failing|failures?|errors?|problems?)\b",
        r"\s*[✕✖✗✘\u2a2f\xd7❌]|g?make(?:\[\d+\])?: \*\*\*",
    ),
    Sign.ERROR: _any_of(r".*\b(?:ERROR|FATAL|ERR)\b", r"(?:.*\s)?(?i:error|fatal):", r"\s*(?:npm )?(?i:error) "),
    Sign.MENTION: _any_of(
        r"(?i:.*(?<![\w/.-])(?:error|fail(?:ed|ure|s)?|exception|cannot|can't|could not|unable to|not found|no such"
        r"|denied|refused|timed out|killed|aborted|missing|invalid|unexpected|would reformat)(?![\w/=-]))"
    ),
}


def unwrap(line: str) -> str:
    """The start of what the tool itself printed: enough for the rules, and short enough to bound their time."""
    return WRAPPER.sub("", line[:400], count=1)


def sign_of(line: str) -> Sign | None:
    if not HINT.search(line.lower()):
        return None
    annotated = "##[error]" in line
    text = unwrap(line)
    if not annotated and ROUTINE.match(text):
        return None
    found = next((sign for sign, rule in RULES.items() if rule.match(text)), None)
    return Sign.DIAGNOSTIC if annotated and found in (None, Sign.ERROR, Sign.MENTION) else found
