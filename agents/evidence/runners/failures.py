"""Tell a test that failed from one that asked for something that does not exist."""

import re

from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.results import Outcome

_MISSING = re.compile(
    r"^(E +)?(ImportError|ModuleNotFoundError|AttributeError: (module|<module) .* (has no|does not have the) attribute)"
    r"|^\w*Error.{0,40}: (Cannot find (module|package)|.* does not provide an export named)"
    r"|^TypeError: (\(0 ?, [\w$.]+\)|[\w$]+|__v\w+\.[\w$]+) is not a (function|constructor)",
    re.MULTILINE,
)
# These say that something is missing only where the test itself is known to have asked for it.
_ABSENT = re.compile(
    r"^(E +)?(AttributeError: (?!'NoneType').*(object|type object .*) has no attribute|FileNotFoundError"
    r"|TypeError: .*(unexpected keyword argument|is not a (function|constructor))|Error: ENOENT)",
    re.MULTILINE,
)
_PYTHON_FRAME = re.compile(r'^\s*File "([^"<]+)", line \d+|^(\S+\.py):\d+: ', re.MULTILINE)
_NODE_FRAME = re.compile(r"^\s+at .*?/workspace/(?!node_modules/)([^:\n]+):\d+", re.MULTILINE)
_UNBUILT = re.compile(
    r"^(E +)?(ImportError|ModuleNotFoundError|SyntaxError)|\[(build|setup) failed\]|could not compile|error TS\d+"
    r"|cannot find symbol|undefined reference to|undeclared|implicit declaration|LoadError|COMPILATION ERROR",
    re.MULTILINE,
)


def failure(trace: str, test: str = "") -> Outcome:
    """An import that fails inside the product is a bug like any other. One that the test itself makes is not."""
    trace = trace[:4000] if "\n    at " in trace[:4000] else trace[-4000:]
    is_missing = bool(_MISSING.search(trace))
    if not is_missing and not _ABSENT.search(trace):
        return "failed"
    frames = [a or b for a, b in _PYTHON_FRAME.findall(trace)][::-1] or _NODE_FRAME.findall(trace)
    own = [frame for frame in frames if "/lib/python" not in frame]
    if not own:
        return "unloadable" if is_missing else "failed"
    is_home = f"/{own[0]}".endswith(f"/{test.partition('::')[0]}") and "<doctest " not in trace
    return "unloadable" if is_home or on_test_side(own[:1], ()) else "failed"


def command_failure(output: str) -> Outcome:
    """The same for a command that gives no results for single tests."""
    tail = "\n".join(line[:300] for line in output[-200_000:].splitlines())
    return "unloadable" if _UNBUILT.search(tail) or _MISSING.search(tail) else "failed"
