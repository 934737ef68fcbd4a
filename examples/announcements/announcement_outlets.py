"""Where approved text goes: a post to Mastodon, and the rest to webhooks of the operator's choice."""

import aiohttp
from pydantic import HttpUrl, SecretStr, model_validator

from autodev.app import Settings


class Options(Settings):
    announce_repositories: list[str]
    announce_mastodon_url: HttpUrl | None = None
    announce_mastodon_token: SecretStr | None = None
    # A webhook's address is often its only password.
    announce_newsletter_url: SecretStr | None = None
    announce_landing_url: SecretStr | None = None

    @model_validator(mode="after")
    def _both_or_neither(self) -> "Options":
        if bool(self.announce_mastodon_url) != bool(self.announce_mastodon_token):
            raise ValueError("Set both AUTODEV_ANNOUNCE_MASTODON_URL and AUTODEV_ANNOUNCE_MASTODON_TOKEN, or neither.")
        return self


class Failed(Exception):
    """The message may be shown on an issue: it holds no address and none of the outlet's words."""


async def send(options: Options, channel: str, text: str, about: dict[str, str]) -> bool:
    """One attempt. False if the channel has no outlet."""
    hook = {"newsletter": options.announce_newsletter_url, "landing": options.announce_landing_url}.get(channel)
    if hook:
        await _post(hook.get_secret_value(), about | {"channel": channel, "text": text}, {})
    elif channel == "post" and options.announce_mastodon_token:
        url = f"{str(options.announce_mastodon_url).rstrip('/')}/api/v1/statuses"
        headers = {"Authorization": f"Bearer {options.announce_mastodon_token.get_secret_value()}"}
        await _post(url, {"status": text, "visibility": "public"}, headers)
    else:
        return False
    return True


async def _post(url: str, body: dict[str, str], headers: dict[str, str]) -> None:
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30), trust_env=True) as session,
            session.post(url, json=body, headers=headers, allow_redirects=False) as response,
        ):
            if response.status >= 300:
                raise Failed(f"the outlet answered {response.status}")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Failed(f"the outlet did not answer ({type(error).__name__})") from None
