"""The five calls to the YouTube Data API that the plugin needs, as the channel's owner."""

import contextlib
import html
import json
import re
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from youtube_options import Options

from autodev.app import RetryLater


class YouTubeError(Exception):
    def __init__(self, status: int, body: str) -> None:
        found = re.search(r'"(?:reason|error)":\s*"(\w+)"', body)
        self.status, self.reason = status, found[1] if found else "no reason given"
        super().__init__(f"Google answered {status}: {self.reason}")


class YouTube:
    def __init__(self, session: aiohttp.ClientSession, options: Options) -> None:
        self._session, self._options = session, options

    async def video(self, video: str) -> dict[str, Any] | None:
        found = json.loads(await self._call("GET", "videos", part="snippet,status", id=video))["items"]
        return found[0] if found else None

    async def captions(self, video: str) -> str:
        """The words of the best track: a person's before the automatic one. Empty if none can be had."""
        tracks = json.loads(await self._call("GET", "captions", part="snippet", videoId=video))["items"]
        ready = [each for each in tracks if each["snippet"]["status"] == "serving" and not each["snippet"]["isDraft"]]
        # A download costs 200 units of the quota, so one track of each kind is tried.
        by_kind = {each["snippet"]["trackKind"].lower(): each["id"] for each in reversed(ready)}
        for track in (by_kind[kind] for kind in ("standard", "asr") if kind in by_kind):
            try:
                if words := words_of(await self._call("GET", f"captions/{track}", tfmt="srt")):
                    return words
            except YouTubeError as error:
                if error.status not in (403, 404):
                    raise
        return ""

    async def has_comment(self, video: str, beginning: str) -> bool:
        """Whether the channel itself has posted one that begins so."""
        query = {"part": "snippet", "videoId": video, "maxResults": "100", "textFormat": "plainText"}
        while True:
            page = json.loads(await self._call("GET", "commentThreads", **query))
            for thread in page["items"]:
                comment = thread["snippet"]["topLevelComment"]["snippet"]
                author = comment.get("authorChannelId", {}).get("value")
                if author == self._options.youtube_channel and comment["textDisplay"].startswith(beginning):
                    return True
            if "nextPageToken" not in page:
                return False
            query["pageToken"] = page["nextPageToken"]

    async def comment(self, video: str, text: str) -> None:
        place = {"channelId": self._options.youtube_channel, "videoId": video}
        thread = {"snippet": place | {"topLevelComment": {"snippet": {"textOriginal": text}}}}
        await self._call("POST", "commentThreads", thread, part="snippet")

    async def _call(self, method: str, path: str, body: object = None, /, **query: str) -> str:
        url = f"{str(self._options.youtube_api_url).rstrip('/')}/{path}"
        return await _read(await self._session.request(method, url, params=query, json=body))


async def _read(response: aiohttp.ClientResponse) -> str:
    text = await response.text("utf-8", "replace")
    if response.ok:
        return text
    error = YouTubeError(response.status, text)
    if error.reason == "quotaExceeded":
        raise RetryLater(3600, "The day's YouTube quota is used up.")
    raise error


@contextlib.asynccontextmanager
async def signed_in(options: Options) -> AsyncIterator[YouTube]:
    form = {
        "grant_type": "refresh_token",
        "client_id": options.youtube_client_id,
        "client_secret": options.youtube_client_secret.get_secret_value(),
        "refresh_token": options.youtube_refresh_token.get_secret_value(),
    }
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(60), trust_env=True) as session:
        granted = json.loads(await _read(await session.post(str(options.youtube_token_url), data=form)))
        session.headers["Authorization"] = f"Bearer {granted['access_token']}"
        yield YouTube(session, options)


def words_of(srt: str) -> str:
    """SubRip text without its counters, times and tags."""
    text = re.sub(r"(?m)^\ufeff?\d+\r?\n[\d:,.]+ --> .*|</?(?:[biu]|font)\b[^<>]*>", "", srt)
    return " ".join(html.unescape(text).split())
