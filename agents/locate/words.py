"""Turn code and prose into the same search terms, and find what an issue offers to search for."""

import functools
import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

_LONGEST_WORD = 80
_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode() + bytes(range(128, 256))
_SPACES = bytes(byte if byte in _WORD_BYTES else ord(" ") for byte in range(256))
# Other scripts stand apart, because Chinese and Japanese put no space around a name.
_NAME = re.compile(r"[A-Za-z0-9_]+|[^\W\x00-\x7f]+")
_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ENDING = re.compile(r"(?<=...)(?:ations?|at(?:e[sd]?|ing|ors?)|ings?|ions?|ers?|ie[sd]|e[sd]?|(?<!s)s|y)$")
_COMMON = """
    a about after also am an and any are as at be because been but by can could did do does don for from had has have
    he here how i if in into is it its just like may me more my no not of on only or our should so some such than that
    the their them then there these they this those to too us very was we were what when where which while who why
    will with would you your self def return import none true false
"""
_STOP_WORDS = frozenset(_COMMON.split())

LONGEST_ISSUE = 40_000
_MOST_TERMS = 500

_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*+", re.ASCII)
_REFERENCE = re.compile(r"(?<![\w@$-])[\w@$-]++(?:(?:[./]|\\{1,2}+|::)[\w@$-]++)++", re.ASCII)
_PYTHON_LINE = re.compile(r'", line \d| in \S{1,80}\(|:\d++: in ')
_OTHER_LINE = re.compile(r"[:(]\d|:line \d| on line \d")


def split(text: bytes) -> list[bytes]:
    return text.translate(_SPACES).split()


class Vocabulary(dict[bytes, tuple[str, ...]]):
    """Remembers each word's terms: a repository repeats few words many times."""

    def __init__(self) -> None:
        self._stem = functools.cache(_stem)

    def terms(self, text: bytes) -> Iterator[str]:
        """The search terms in a text: `parseDates` and `parse_dates` both give `pars`, `dat` and `parsedate`."""
        return chain.from_iterable(map(self.__getitem__, split(text)))

    def __missing__(self, word: bytes) -> tuple[str, ...]:
        terms: list[str] = []
        text = word.decode(errors="replace") if len(word) <= _LONGEST_WORD else ""
        for name in [text] if text.isascii() else _NAME.findall(text):
            parts = _PART.findall(name) or [name]
            terms += filter(None, map(self._stem, parts))
            if len(parts) > 1:
                terms.append(name.replace("_", "").lower().removesuffix("s"))
        return self.setdefault(word, tuple(terms))


def _stem(part: str) -> str:
    part = part.lower()
    return "" if len(part) < 2 or part in _STOP_WORDS else _ENDING.sub("", part)


class ParsedIssue(NamedTuple):
    text: str
    title_text: str
    title: dict[str, float]  # Each of these three gives its keys a weight.
    terms: dict[str, float]
    names: dict[str, float]
    references: list[str]  # Whatever may be a path or a qualified name.
    title_references: list[str]
    frames: list[str]  # The files of stack traces, innermost first.


def parse_issue(text: str) -> ParsedIssue:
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
    references = list(dict.fromkeys(references))[:_MOST_TERMS]
    frames = list(dict.fromkeys([*reversed(python_frames), *other_frames]))[:_MOST_TERMS]
    names = _names(text, len(title))
    return ParsedIssue(text, title, _terms(title), _terms(text), names, references, _REFERENCE.findall(title), frames)


def _terms(text: str) -> dict[str, float]:
    counts = Counter(Vocabulary().terms(text.encode(errors="replace")))
    return {term: 1 + math.log(count) for term, count in counts.most_common(_MOST_TERMS)}


def _names(text: str, title_length: int) -> dict[str, float]:
    """Words that are written as code is, and all words of the title."""
    names: Counter[str] = Counter()
    for match in _IDENTIFIER.finditer(text):
        name, before, after = match[0], text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        is_code = "_" in name or name[1:] != name[1:].lower() or before in (".", "`") or after in ("(", "`")
        in_title = match.start() < title_length
        if len(name) > 1 and (is_code or in_title):
            names[name] = max(names[name], 3 if is_code and in_title else 1)
    return dict(names)
