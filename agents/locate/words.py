"""Turn code and prose into the same search terms."""

import functools
import re
import string
from collections.abc import Iterator
from itertools import chain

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
