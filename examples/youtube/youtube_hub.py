"""The WebSub subscription to the channel's feed: asking for it, confirming it, and receiving what it brings."""

import hmac
from datetime import datetime, timedelta
from urllib.parse import urlencode

import aiohttp
from defusedxml import ElementTree
from youtube_options import SECRET, Options

from autodev.app import Context, Event, Rejected, Request, Response, RetryLater, Router

NAMES = {"atom": "http://www.w3.org/2005/Atom", "yt": "http://www.youtube.com/xml/schemas/2015"}
LEASE_SECONDS = 5 * 86400
# Editing an old video notifies too, and a notification has no time of sending. Older videos are left alone.
NEW_FOR = timedelta(days=3)

router = Router()


def topic(options: Options) -> str:
    return f"https://www.youtube.com/xml/feeds/videos.xml?channel_id={options.youtube_channel}"


def token(options: Options) -> str:
    """The hub's handshake is unsigned, so the callback holds this. A change of settings makes a new subscription."""
    subscription = f"{topic(options)} {options.youtube_callback_url}"
    return hmac.new(options.youtube_secret.get_secret_value().encode(), subscription.encode(), "sha256").hexdigest()


@router.every(timedelta(hours=1))
async def renew(ctx: Context) -> None:
    options = ctx.settings(Options)
    if ctx.now.timestamp() < await ctx.storage.get(f"renew-at:{token(options)}", 0):
        return
    form = {
        "hub.mode": "subscribe",
        "hub.topic": topic(options),
        "hub.callback": f"{options.youtube_callback_url}?{urlencode({'token': token(options)})}",
        "hub.secret": options.youtube_secret.get_secret_value(),
        "hub.lease_seconds": str(LEASE_SECONDS),
    }
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(60), trust_env=True) as session:
        (await session.post(str(options.youtube_hub_url), data=form, raise_for_status=True)).release()
    raise RetryLater(600, "The hub has yet to confirm the subscription at AUTODEV_YOUTUBE_CALLBACK_URL.")


@router.source("youtube", secret=SECRET)
async def receive(ctx: Context, request: Request) -> Response:
    options = ctx.settings(Options)
    if request.method == "GET":
        return await confirm(ctx, options, request)
    method, _, signature = request.headers.get("X-Hub-Signature", "").partition("=")
    request.verify(signature, digest=method if method in ("sha1", "sha384", "sha512") else "sha256")
    videos = new_videos(request.body, options.youtube_channel, ctx.now)
    # With the video's id as the event's, the notice of an edit is a repetition.
    return Response([Event(video, "video", {"video": video}) for video in videos])


async def confirm(ctx: Context, options: Options, request: Request) -> Response:
    query = request.query
    ours = hmac.compare_digest(query.get("token", "").encode(errors="replace"), token(options).encode())
    if not ours or (query.get("hub.mode"), query.get("hub.topic")) != ("subscribe", topic(options)):
        raise Rejected(404, "No such subscription was asked for.")
    challenge, lease = query["hub.challenge"], min(int(query["hub.lease_seconds"]), LEASE_SECONDS)
    # Half way, which leaves time for an outage of the hub or of this service.
    await ctx.storage.put(f"renew-at:{token(options)}", ctx.now.timestamp() + max(lease, 0) / 2)
    return Response(body=challenge)


def new_videos(body: bytes, channel: str, now: datetime) -> list[str]:
    """The notice of a deletion has no `entry`."""
    try:
        feed = ElementTree.fromstring(body, forbid_dtd=True)
    except ElementTree.ParseError:
        raise Rejected(400, "The body is not XML.") from None
    return [
        entry.findtext("yt:videoId", "", NAMES)
        for entry in feed.findall("atom:entry", NAMES)
        if entry.findtext("yt:channelId", "", NAMES) == channel
        and datetime.fromisoformat(entry.findtext("atom:published", "", NAMES)).timestamp()
        > (now - NEW_FOR).timestamp()
    ]
