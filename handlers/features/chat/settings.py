"""The operator's settings for chat and the briefing: who is who, and which channel may see what."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from autodev.app.core.settings import AnyCase, HttpUrl
from autodev.app.framework.settings import Settings

Topic = Literal["approval", "attention", "ready", "failed", "budget", "alert", "completed", "finding", "issue"]

EVERYTHING = "*"
_CHANNEL = r"slack:[A-Z0-9]+|discord:\d+|telegram:-?\d+"
_ADDRESS = r"[\w.+'-]+@[\w.-]+"


def _matching(pattern: str, example: str) -> AfterValidator:
    def check(entry: str) -> str:
        entry = re.sub(r"\s*=\s*", "=", entry)
        if not re.fullmatch(pattern, entry, re.ASCII):
            raise ValueError(f"write it as in {example}, not {entry[:80]!r}")
        return entry

    return AfterValidator(check)


Person = Annotated[
    str,
    _matching(
        r"(slack:[A-Z0-9]+:[A-Z0-9]+|discord:\d+|telegram:\d+)=\w[\w-]*",
        "slack:WORKSPACE_ID:USER_ID=LOGIN, discord:USER_ID=LOGIN or telegram:USER_ID=LOGIN",
    ),
]
Route = Annotated[
    str,
    _matching(
        rf"({_CHANNEL})=(\*|[\w.*-]+/[\w.*-]+)", "slack:CHANNEL_ID=OWNER/NAME, discord:ID=OWNER/* or telegram:ID=*"
    ),
]


class ChatSettings(Settings):
    """Chat and the daily briefing."""

    chat_people: tuple[Person, ...] = Field(
        (), description="`slack:WORKSPACE:USER=LOGIN`, `discord:USER=LOGIN` or `telegram:USER=LOGIN`."
    )
    chat_channels: tuple[Route, ...] = Field((), description="`SERVICE:CHANNEL=` and `OWNER/NAME`, `OWNER/*` or `*`.")
    chat_topics: tuple[Annotated[Topic, AnyCase], ...] = Field(
        ("approval", "attention", "ready", "failed", "budget", "alert"),
        description="What to notify. There are also `completed`, `finding` and `issue`.",
    )

    slack_signing_secret: SecretStr | None = Field(None, description="Turns Slack on.")
    slack_bot_token: SecretStr | None = Field(None, description="The bot's token, `xoxb-…`.")
    slack_url: HttpUrl = Field("https://slack.com/api", description="Slack's API.")
    discord_public_key: Annotated[str, _matching("[0-9a-fA-F]{64}", "the portal: 64 hex digits")] | None = Field(
        None, description="Turns Discord on."
    )
    discord_bot_token: SecretStr | None = Field(None, description="The bot's token.")
    discord_url: HttpUrl = Field("https://discord.com/api/v10", description="Discord's API.")
    telegram_webhook_secret: SecretStr | None = Field(None, description="Turns Telegram on, by webhook.")
    telegram_polling: bool = Field(False, description="Turns Telegram on, with no public address.")
    telegram_bot_token: SecretStr | None = Field(None, description="From BotFather.")
    telegram_url: HttpUrl = Field("https://api.telegram.org", description="Telegram's API.")

    briefing_to: tuple[Annotated[str, _matching(f"{_CHANNEL}|{_ADDRESS}", "slack:CHANNEL_ID or NAME@HOST")], ...] = (
        Field((), description="Channels, which hear of their repositories, and e-mail addresses, which hear of all.")
    )
    briefing_at: Annotated[str, _matching(r"([01]?\d|2[0-3]):[0-5]\d", "08:30")] = Field(
        "08:30", description="When the briefing is sent, in `AUTODEV_TIME_ZONE`."
    )
    briefing_from: Annotated[str, _matching(_ADDRESS, "autodev@example.com")] | None = Field(
        None, description="The sender's address."
    )
    briefing_smtp_url: SecretStr | None = Field(
        None, description="`smtp://USER:PASSWORD@HOST:587` (STARTTLS), `smtps://…` or `smtp+plain://HOST:25`."
    )

    @model_validator(mode="after")
    def _check_chat(self) -> Self:
        receiving = {
            "slack": self.slack_signing_secret,
            "discord": self.discord_public_key,
            "telegram": self.telegram_webhook_secret or self.telegram_polling,
        }
        for service, receives in receiving.items():
            if (receives or any(route.startswith(service) for route in self.chat_channels)) and not self.token(service):
                raise ValueError(f"{service.capitalize()} is in use, so set AUTODEV_{service.upper()}_BOT_TOKEN")
        if self.telegram_webhook_secret and self.telegram_polling:
            raise ValueError("set AUTODEV_TELEGRAM_WEBHOOK_SECRET or AUTODEV_TELEGRAM_POLLING: Telegram allows one")
        for user, login in _pairs(self.chat_people):
            if self.login_of(user) != login:
                raise ValueError(f"AUTODEV_CHAT_PEOPLE gives {user} two logins")
        return self

    @model_validator(mode="after")
    def _check_briefing(self) -> Self:
        for recipient in self.briefing_to:
            if "@" in recipient and not (self.briefing_smtp_url and self.briefing_from):
                raise ValueError("a briefing by e-mail needs AUTODEV_BRIEFING_SMTP_URL and AUTODEV_BRIEFING_FROM")
            if "@" not in recipient and not self.patterns(recipient):
                raise ValueError(f"say in AUTODEV_CHAT_CHANNELS which repositories {recipient} may be briefed on")
        if self.briefing_smtp_url and not _is_smtp(self.briefing_smtp_url.get_secret_value()):
            raise ValueError(
                "AUTODEV_BRIEFING_SMTP_URL is smtp://USER:PASSWORD@HOST:PORT, smtps://… or smtp+plain://HOST:PORT, "
                "in ASCII, with special characters percent-encoded"
            )
        return self

    def token(self, service: str) -> str:
        secret: SecretStr | None = getattr(self, f"{service}_bot_token")
        return secret.get_secret_value() if secret else ""

    def login_of(self, user: str) -> str | None:
        return dict(_pairs(self.chat_people)).get(user)

    def patterns(self, channel: str) -> list[str]:
        return [pattern for name, pattern in _pairs(self.chat_channels) if name == channel]

    def may_show(self, channel: str, repositories: Iterable[str]) -> bool:
        """Whether a channel may see all these repositories. Only the pattern `*` takes in EVERYTHING."""
        patterns = [pattern.lower() for pattern in self.patterns(channel)]
        return all(any(fnmatchcase(name.lower(), pattern) for pattern in patterns) for name in repositories)

    def channels_for(self, repository: str) -> list[str]:
        return [channel for channel in dict(_pairs(self.chat_channels)) if self.may_show(channel, [repository])]

    def default_repository(self, channel: str) -> str | None:
        """The repository that commands mean there, if the channel names just one in full."""
        named = {pattern for pattern in self.patterns(channel) if "*" not in pattern}
        return named.pop() if len(named) == 1 else None


def _pairs(entries: Iterable[str]) -> list[tuple[str, str]]:
    return [(left, right) for left, _, right in (entry.partition("=") for entry in entries)]


def _is_smtp(url: str) -> bool:
    try:
        parts = urlsplit(url)
        secure = parts.scheme in ("smtp", "smtps") or (parts.scheme == "smtp+plain" and not parts.username)
        # smtplib cannot log in with anything but ASCII.
        return bool(
            secure and parts.hostname and parts.port != 0 and parts.path in ("", "/") and unquote(url).isascii()
        )
    except ValueError:  # Its message may quote the password.
        return False
