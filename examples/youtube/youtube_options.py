"""The operator's settings."""

import sys

from pydantic import DirectoryPath, Field, HttpUrl, SecretStr

from autodev.app import Settings

SECRET = "AUTODEV_YOUTUBE_SECRET"


class Options(Settings):
    youtube_secret: SecretStr = Field(min_length=16, max_length=199)
    youtube_channel: str = Field(pattern=r"^UC[\w-]{22}$")
    youtube_callback_url: HttpUrl
    youtube_client_id: str
    youtube_client_secret: SecretStr
    youtube_refresh_token: SecretStr

    youtube_audio_dir: DirectoryPath | None = None
    youtube_whisper_model: str = "openai/whisper-base"
    youtube_whisper_python: str = sys.executable

    youtube_hub_url: HttpUrl = HttpUrl("https://pubsubhubbub.appspot.com/subscribe")
    youtube_token_url: HttpUrl = HttpUrl("https://oauth2.googleapis.com/token")
    youtube_api_url: HttpUrl = HttpUrl("https://www.googleapis.com/youtube/v3")
