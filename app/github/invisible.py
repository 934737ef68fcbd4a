"""Removing the characters that could carry a message which no reader sees."""

import re
import unicodedata

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17b3\u17b6-\u17ff"
# Hebrew to Myanmar (Arabic, the Indic scripts and Thai among them), Khmer, Mongolian, presentation forms and Adlam.
_JOINING = f"\u0590-\u061b\u061d-\u0fff{_UNSPACED}\u1820-\u18af\ufb1d-\ufdff\ufe70-\ufefc\U0001e900-\U0001e95f"
_SYMBOL = "\xa9\xae\u203c\u2049\u2100-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff"
_IDEOGRAPH = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_FLAGS = "|".join("".join(chr(0xE0000 + ord(letter)) for letter in code) for code in ("gbeng", "gbsct", "gbwls"))
# Unicode's default-ignorable characters that are not in the category Cf.
_BLANK = "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u3164\ufe00-\ufe0f\uffa0\ufff0-\ufff8\U000e0000-\U000e0fff"

# Each is kept only beside a character whose look it changes, so a run of them cannot spell anything.
_PART_OF_TEXT = "|".join(
    [
        f"(?<=[{_JOINING}])[\u200c-\u200f\u061c]|[\u200c-\u200f\u061c](?=[{_JOINING}])",
        f"(?<=[{_JOINING}][.!?:)])[\u200e\u200f]",
        f"(?<=[{_UNSPACED}])\u200b(?=[{_UNSPACED}])",
        f"(?<=[{_SYMBOL}])(?:\ufe0f?\u200d(?=[{_SYMBOL}])|[\ufe00\ufe0e\ufe0f])",
        "(?<=[0-9#*])\ufe0f(?=\u20e3)",
        f"(?<=[{_IDEOGRAPH}])[\ufe00-\ufe02\U000e0100-\U000e011f]",
        "(?<=[\u1820-\u18aa])[\u180b-\u180f]",
        f"(?<=\U0001f3f4)(?:{_FLAGS})\U000e007f",
        "[\u0600-\u0605\u06dd\u070f\u0890\u0891\u08e2]",  # Signs that are drawn, though their category is Cf.
    ]
)
_DOUBTFUL = re.compile(f"({_PART_OF_TEXT})|([{_BLANK}])|[^\n\t -~]")


def strip_invisible(text: str) -> str:
    """Plain text as a reader sees it. Joiners and variation selectors stay where they shape a word or an emoji."""
    return _DOUBTFUL.sub(_if_seen, re.sub(r"\r\n?", "\n", text)).strip()


def _if_seen(found: re.Match[str]) -> str:
    unseen = not found[1] and (found[2] or unicodedata.category(found[0]) in ("Cf", "Cc", "Cs"))
    return "" if unseen else found[0]
