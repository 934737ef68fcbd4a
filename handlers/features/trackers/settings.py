"""The settings for all trackers, and the types from which each tracker makes its own."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from autodev.app import Settings


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs: dict[str, str] = {}
    for entry in filter(str.strip, re.split(r"[,\n]", value)):
        left, _, right = (part.strip() for part in entry.rpartition("="))
        if not (left and right):
            raise ValueError(f"write pairs as LEFT=RIGHT, separated by commas, not {entry.strip()!r}")
        if pairs.setdefault(left.casefold(), right) != right:
            raise ValueError(f"{left} is given twice")
    return pairs


def _leading_to(pattern: str, what: str) -> AfterValidator:
    def check(pairs: dict[str, str]) -> dict[str, str]:
        if wrong := [value for value in pairs.values() if not re.fullmatch(pattern, value, re.ASCII)]:
            raise ValueError(f"after `=` comes {what}, not {wrong[0]!r}")
        return pairs

    return AfterValidator(check)


# The keys are case-folded. A `dict` would be read as JSON.
Repositories = Annotated[Mapping[str, str], BeforeValidator(_pairs), _leading_to(r"[\w.-]+/[\w.-]+", "OWNER/NAME")]
Logins = Annotated[Mapping[str, str], BeforeValidator(_pairs), _leading_to(r"\w[\w-]*", "a GitHub login")]


USERS = "Pairs of `USER_ID=GITHUB_LOGIN`. To learn your id, add the label: the refusal gives it."


class TrackerSettings(Settings):
    tracker_label: str = Field(
        "auto-dev",
        description="The label that starts a task on a ticket. A repository's `label` is for its issues only.",
    )
    tracker_shows_private: bool = Field(
        False,
        description="Show plans, diffs and questions of private repositories on tickets. Set it if everybody who reads "
        "the tickets may read the repositories.",
    )
