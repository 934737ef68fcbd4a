"""A stand-in for Google's hub, its token endpoint and the YouTube Data API, on loopback."""

import hmac
from dataclasses import dataclass, field
from datetime import timedelta
from urllib.parse import parse_qsl

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

CHANNEL, SECRET = "UC" + "a" * 22, "a secret for the hub"
TOPIC = f"https://www.youtube.com/xml/feeds/videos.xml?channel_id={CHANNEL}"
CALLBACK = "https://bot.example.com/webhooks/youtube"
OAUTH = {"client_id": "client", "client_secret": "client secret", "refresh_token": "refresh token"}


@dataclass
class Video:
    id: str
    # By kind. One whose text is None may not be downloaded.
    tracks: dict = field(default_factory=dict)
    privacy: str = "public"
    live: str = "none"
    # Each is (author, text, the time from which it is listed); None if they are off.
    comments: list | None = field(default_factory=list)

    @property
    def ours(self):
        return [text for author, text, _ in self.comments if author == CHANNEL]


def refusal(status, reason):
    return web.json_response({"error": {"code": status, "errors": [{"reason": reason}]}}, status=status)


class Google:
    def __init__(self, autodev):
        self.autodev = autodev
        self.videos, self.asked, self.calls = {}, [], []
        self.hub_is_down = self.quota_is_used = False
        # What becomes of the next comments: "answer lost" or "request lost".
        self.mishaps = []

    def upload(self, name="video-00001", **fields):
        self.videos[name] = Video(name, **fields)
        return self.videos[name]

    def feed(self, video, *, title="Bread", channel=CHANNEL, age=timedelta()):
        return f"""<?xml version='1.0' encoding='UTF-8'?>
        <feed xmlns:yt="http://www.youtube.com/xml/schemas/2015" xmlns="http://www.w3.org/2005/Atom"><entry>
          <yt:videoId>{video.id}</yt:videoId><yt:channelId>{channel}</yt:channelId><title>{title}</title>
          <published>{(self.autodev.now - age).isoformat(timespec="seconds")}</published>
        </entry></feed>"""

    async def notify(self, body, *, secret=SECRET, method="sha1", header=None):
        signature = f"{method}={hmac.new(secret.encode(), body.encode(), method).hexdigest()}"
        headers = {"X-Hub-Signature": signature if header is None else header}
        return (await self.autodev.request("youtube", body.encode(), headers=headers))[0]

    async def handshake(self, lease=432000, **changes):
        """As the hub does some time after the latest request to subscribe."""
        query = dict(parse_qsl(self.asked[-1]["hub.callback"].partition("?")[2]))
        query |= {"hub.mode": "subscribe", "hub.topic": TOPIC, "hub.challenge": "4711", "hub.lease_seconds": str(lease)}
        return await self.autodev.request("youtube", method="GET", query=query | changes)

    async def subscribe(self, request):
        form = dict(await request.post())
        if self.hub_is_down:
            raise web.HTTPServiceUnavailable
        if (form["hub.mode"], form["hub.topic"]) != ("subscribe", TOPIC) or not form["hub.callback"].startswith(
            CALLBACK
        ):
            raise web.HTTPBadRequest
        self.asked.append(form)
        return web.Response(status=202)

    async def token(self, request):
        if dict(await request.post()) != OAUTH | {"grant_type": "refresh_token"}:
            return web.json_response({"error": "invalid_grant"}, status=400)
        return web.json_response({"access_token": "access", "expires_in": 3599, "token_type": "Bearer"})

    async def api(self, request):
        name, query = request.match_info["name"], request.query
        self.calls.append(name)
        if request.headers.get("Authorization") != "Bearer access":
            return refusal(401, "authError")
        if self.quota_is_used:
            return refusal(403, "quotaExceeded")
        if name.startswith("captions/"):
            video, _, kind = name.removeprefix("captions/").partition(".")
            if (text := self.videos[video].tracks[kind]) is None or query["tfmt"] != "srt":
                return refusal(403, "forbidden")
            return web.Response(body=f"1\r\n00:00:00,000 --> 00:00:02,500\r\n<i>{text}</i>\r\n\r\n".encode())
        if "snippet" not in query["part"]:
            return refusal(400, "missingRequiredParameter")
        if name == "videos":
            return web.json_response(
                {"items": [self._video(self.videos[query["id"]])] if query["id"] in self.videos else []}
            )
        if name == "captions":
            video, ready = self.videos[query["videoId"]], {"status": "serving", "isDraft": False}
            tracks = [{"id": f"{video.id}.{kind}", "snippet": ready | {"trackKind": kind}} for kind in video.tracks]
            return web.json_response({"items": tracks})
        return await self._insert(request) if request.method == "POST" else self._comments(query)

    def _video(self, video):
        return {
            "snippet": {"title": "Bread", "liveBroadcastContent": video.live},
            "status": {"privacyStatus": video.privacy},
        }

    def _comments(self, query):
        if (comments := self.videos[query["videoId"]].comments) is None:
            return refusal(403, "commentsDisabled")
        listed = [
            {"snippet": {"topLevelComment": {"snippet": {"authorChannelId": {"value": author}, "textDisplay": text}}}}
            for author, text, since in reversed(comments)
            if since <= self.autodev.now
        ]
        end = (start := int(query.get("pageToken", 0))) + min(int(query.get("maxResults", 20)), 100)
        return web.json_response({"items": listed[start:end]} | ({"nextPageToken": str(end)} if listed[end:] else {}))

    async def _insert(self, request):
        thread = (await request.json())["snippet"]
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if mishap != "request lost":
            text, listed = thread["topLevelComment"]["snippet"]["textOriginal"], self.autodev.now + timedelta(minutes=5)
            self.videos[thread["videoId"]].comments.append((thread["channelId"], text, listed))
        if mishap:
            request.transport.abort()
        return web.json_response({"id": "thread"})


@pytest.fixture
async def google(autodev, tmp_path):
    """With the plugin running and subscribed."""
    fake, app = Google(autodev), web.Application()
    app.add_routes(
        [web.post("/hub", fake.subscribe), web.post("/token", fake.token), web.route("*", "/v3/{name:.+}", fake.api)]
    )
    fake.audio = tmp_path / "audio"
    fake.audio.mkdir()
    async with TestServer(app) as server:
        await autodev.start(
            "youtube",
            AUTODEV_YOUTUBE_SECRET=SECRET,
            AUTODEV_YOUTUBE_CHANNEL=CHANNEL,
            AUTODEV_YOUTUBE_CALLBACK_URL=CALLBACK,
            AUTODEV_YOUTUBE_AUDIO_DIR=str(fake.audio),
            AUTODEV_YOUTUBE_HUB_URL=str(server.make_url("/hub")),
            AUTODEV_YOUTUBE_TOKEN_URL=str(server.make_url("/token")),
            AUTODEV_YOUTUBE_API_URL=str(server.make_url("/v3")),
            **{f"AUTODEV_YOUTUBE_{name.upper()}": value for name, value in OAUTH.items()},
        )
        await autodev.settle()
        assert await fake.handshake() == (200, "4711")
        yield fake
