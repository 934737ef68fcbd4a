"""The operator's settings for Linear and Jira."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from autodev.app import Settings
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import HttpUrl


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


class TrackerSettings(Settings):
    tracker_label: str = "auto-dev"
    tracker_shows_private: bool = False

    linear_webhook_secret: SecretStr | None = None
    linear_api_key: SecretStr | None = None
    linear_url: HttpUrl = "https://api.linear.app/graphql"
    linear_repos: Repositories = Field({})
    linear_users: Logins = Field({})

    jira_webhook_secret: SecretStr | None = None
    jira_url: HttpUrl | None = None
    jira_api_url: HttpUrl | None = None
    jira_email: str | None = None
    jira_api_token: SecretStr | None = None
    jira_repos: Repositories = Field({})
    jira_users: Logins = Field({})

    def require(self, tracker: str, *names: str) -> None:
        """Raises `SetupError` unless these variables of the tracker are set."""
        if unset := [f"AUTODEV_{tracker}_{name}".upper() for name in names if not getattr(self, f"{tracker}_{name}")]:
            raise SetupError(f"AUTODEV_{tracker.upper()}_WEBHOOK_SECRET is set, so also set {', '.join(unset)}.")
