"""What an issue offers to search for."""

import math
import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from autodev.agents.locate.words import Vocabulary

LONGEST_ISSUE = 40_000
_MOST_TERMS = 500

_NAME = re.compile(r"[A-Za-z_$][\w$]*+", re.ASCII)
_REFERENCE = re.compile(r"(?<![\w@$-])[\w@$-]++(?:(?:[./]|\\{1,2}+|::)[\w@$-]++)++", re.ASCII)
_PYTHON_LINE = re.compile(r'", line \d| in \S{1,80}\(|:\d++: in ')
_OTHER_LINE = re.compile(r"[:(]\d|:line \d| on line \d")


class ParsedIssue(NamedTuple):
    text: str
    title: dict[str, float]  # Each of these three gives its keys a weight.
    terms: dict[str, float]
    names: dict[str, float]
    references: list[str]  # Whatever may be a path or a qualified name.
    title_references: list[str]
    frames: list[str]  # The files of stack traces, innermost first.


def parse(text: str) -> ParsedIssue:
    if len(text) > LONGEST_ISSUE:  # A pasted log has its error at the end.
        text = f"{text[: LONGEST_ISSUE // 2]}\n{text[-LONGEST_ISSUE // 2 :]}"
    text = unicodedata.normalize("NFKC", text).strip()
    title = "".join(text[:300].splitlines()[:1])
    python_frames, other_frames, references = [], [], []
    for match in _REFERENCE.finditer(text):
        if _PYTHON_LINE.match(text, match.end()):
            python_frames.append(match[0])
        elif _OTHER_LINE.match(text, match.end()) and "." in match[0]:
            other_frames.append(match[0])
        else:
            references.append(match[0])
    return ParsedIssue(
        text=text,
        title=_terms(title),
        terms=_terms(text),
        names=_names(text, len(title)),
        references=list(dict.fromkeys(references))[:_MOST_TERMS],
        title_references=_REFERENCE.findall(title),
        frames=list(dict.fromkeys([*reversed(python_frames), *other_frames]))[:_MOST_TERMS],
    )


def _terms(text: str) -> dict[str, float]:
    counts = Counter(Vocabulary().terms(text.encode(errors="replace")))
    return {term: 1 + math.log(count) for term, count in counts.most_common(_MOST_TERMS)}


def _names(text: str, title_length: int) -> dict[str, float]:
    """Words that are written as code is, and all words of the title."""
    names: Counter[str] = Counter()
    for match in _NAME.finditer(text):
        name, before, after = match[0], text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        is_code = "_" in name or name[1:] != name[1:].lower() or before in (".", "`") or after in ("(", "`")
        in_title = match.start() < title_length
        if len(name) > 1 and (is_code or in_title):
            names[name] = max(names[name], 3 if is_code and in_title else 1)
    return dict(names)
