"""Takes out of a tool's output what the change did not cause, so that an agent reads only what it must mend."""

import re
from collections import Counter
from collections.abc import Sequence

from autodev.agents.evidence.layout import leaf

_NUMBERS = re.compile(r"(?<![\w\[])\d[\d.]*|\s+")
# A line that starts with a place and goes on with a message, and the indented lines under it that do not.
_PLACE = r"[ \t]*(?:\S{1,300}?[:(]\d+|\d+:\d+)\S* +\S"
_DIAGNOSTIC = re.compile(rf"^{_PLACE}.*\n?(?:(?!{_PLACE})[ \t].*\n?)*", re.MULTILINE)
_PROGRESS = re.compile(r"^(?:(?:\S+ )?[.FEsxX]+ *\[ *\d+%\]|[FEsxXS]*\.[.FEsxXS*]*(?: +\d+ / \d+ \(.*\))?) *\n", re.M)
# Where pytest, unittest, Go, Rust, TAP and Jest begin to speak of one test, or of the whole run.
_SECTION = re.compile(
    r"^(?=_+ \S.* _+$|FAIL(?:ED|:) |ERROR:? |--- FAIL: |---- |(?:not )?ok |  ● |===|Ran \d|Tests:)", re.M
)


def new_complaints(output: str, on_base: str) -> str:
    """A check's output without the paragraphs and the lines that the base has as often, line numbers aside."""
    old = {_plain(paragraph) for paragraph in on_base.split("\n\n")}
    before, now = (Counter(map(_plain, _DIAGNOSTIC.findall(text))) for text in (on_base, output))

    def if_new(found: re.Match[str]) -> str:
        return found[0] if now[_plain(found[0])] > before[_plain(found[0])] else ""

    kept = (_DIAGNOSTIC.sub(if_new, paragraph) for paragraph in output.split("\n\n") if _plain(paragraph) not in old)
    return "\n\n".join(filter(str.strip, kept)) or output


def _plain(text: str) -> str:
    return _NUMBERS.sub("", text)


def with_difference(failure: str, output: str) -> str:
    """A failure's line. Vitest cuts the values in it short, and shows how they differ only in its `output`."""
    shown = re.search(rf"{re.escape(failure)}\s+- Expected\s+\+ Received\n\n((?:[-+ ] .*\n)+)", output)
    differing = re.findall(r"(?m)^([-+]) +(.*?),?$", shown[1]) if shown and "…" in failure else []
    expected, got = (", ".join(line for sign, line in differing if sign == side) or "nothing" for side in "-+")
    return f"expected {expected}; got {got}" if differing else failure


def new_failures(output: str, failing: Sequence[str], already_failing: Sequence[str]) -> str:
    """A test run's output without its progress dots, and without the tests that fail on the base too."""
    old = set(map(leaf, already_failing)) - set(map(leaf, failing)) - {""}
    named = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, old))})(?!\w)" if old else "(?!)")
    opening, *sections = _SECTION.split(_PROGRESS.sub("", output))
    return "".join([opening, *(section for section in sections if not named.search(section.partition("\n")[0]))])
