"""Slack: mentions, direct messages, the slash command and buttons come in; rich text goes out."""

import contextlib
import html
import json
import re
from typing import Any
from urllib.parse import parse_qsl

from autodev.agents.loop.role import RequestComment
from autodev.app import Context, Event, Rejected, Request, Response, Router
from autodev.app.core.errors import Refused
from autodev.app.core.task import Json
from autodev.app.framework.outbound import Api, Uncertain
from autodev.app.framework.webhooks import require_fresh
from autodev.handlers.features.chat.interface import (
    HISTORY,
    ChatCommand,
    ChatHistory,
    ChatService,
    ReplyPart,
    SendAttempt,
    parsing,
)
from autodev.handlers.features.chat.messages import ChatMessage, shortened
from autodev.handlers.views.spans import Span

MOST_PAGES = 5
MOST_NAMES = 15
# These pass, and a part of the call may have succeeded.
UNCERTAIN = ("internal_error", "fatal_error", "service_unavailable", "request_timeout", "ratelimited", "rate_limited")

router = Router()


@router.source("slack", secret="AUTODEV_SLACK_SIGNING_SECRET")
async def from_slack(ctx: Context, request: Request) -> Response:
    timestamp, now = request.headers.get("X-Slack-Request-Timestamp", ""), ctx.now.timestamp()
    version, _, signature = request.headers.get("X-Slack-Signature", "").partition("=")
    request.verify(signature if version == "v0" else None, f"v0:{timestamp}:".encode(errors="replace") + request.body)
    require_fresh(int(timestamp[:20]), now)
    with parsing():
        if request.headers.get("Content-Type", "").startswith("application/json"):
            body = request.json()
            if body["type"] == "url_verification":
                return Response(body=str(body["challenge"]))
            return Response(_from_message(body, now) if body["type"] == "event_callback" else [])
        form = dict(parse_qsl(request.body.decode()))
        if "payload" in form:
            return Response(_from_interaction(json.loads(form["payload"]), now))
        if "command" not in form:
            raise Rejected(400, "This is no event, slash command or interaction.")
        user, text = f"{form['team_id']}:{form['user_id']}", decoded(form.get("text", ""))
        command = ChatCommand(service="slack", user=user, channel=form["channel_id"], text=text, at=now, overt=False)
        return Response([command.event(form["trigger_id"])])


def _from_message(body: Json, now: float) -> list[Event]:
    event = body["event"]
    direct = event["type"] == "message" and event.get("channel_type") == "im"
    if not (direct or event["type"] == "app_mention") or event.keys() & {"bot_id", "edited", "hidden"}:
        return []
    # A mention in mid-sentence speaks of AutoDev, not to it.
    mention = re.match(r"\s*<@(\w+)[^>]*>[:,]?", event["text"])
    bots = [each["user_id"] for each in body.get("authorizations", [])]
    if not direct and not (mention and mention[1] in (bots or [mention[1]])):
        return []
    command = ChatCommand(
        service="slack",
        # In a shared channel, the person's workspace is not the app's.
        user=f"{event.get('user_team') or event.get('team') or body['team_id']}:{event['user']}",
        channel=event["channel"],
        thread=event.get("thread_ts", ""),
        text=decoded(event["text"][mention.end() if mention else 0 :]),
        at=now,
    )
    # Not the event's id: a mention in a direct message can come as two events.
    return [command.event(f"{event['channel']}:{event['ts']}")]


def _from_interaction(payload: Json, now: float) -> list[Event]:
    if payload["type"] not in ("block_actions", "view_submission"):
        return []
    user = f"{payload['user'].get('team_id') or payload['team']['id']}:{payload['user']['id']}"
    if payload["type"] == "view_submission":
        view = payload["view"]
        channel, thread, text = json.loads(view["private_metadata"])
        text += f" {view['state']['values']['reason']['reason']['value']}"
        command = ChatCommand(service="slack", user=user, channel=channel, thread=thread, text=text, at=now)
        return [command.event(view["id"])]
    action, container = payload["actions"][0], payload["container"]
    command = ChatCommand(
        service="slack",
        user=user,
        channel=container["channel_id"],
        thread=container.get("thread_ts") or ("" if container.get("is_ephemeral") else container["message_ts"]),
        text=f"{action['action_id']} {action['value']}",
        at=now,
        lacks_reason=action["action_id"] == "reject",
        receipt=payload["trigger_id"],
    )
    return [command.event(payload["trigger_id"])]


def decoded(text: str) -> str:
    """Undo Slack's escapes. It wraps links, mentions and whatever looks like a host name in angle brackets."""

    def unwrap(found: re.Match[str]) -> str:
        target, _, label = found[1].partition("|")
        if not label or target.endswith((f"//{label}", f":{label}")):
            return label or target
        return f"{label} ({target})"

    text = re.sub(r"<([^<>]*)>", unwrap, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text}


def _element(span: Span) -> Json:
    if span.url:
        return {"type": "link", "text": span.text, "url": span.url}
    return {"type": "text", "text": span.text} | ({"style": {"bold": True}} if span.style == "bold" else {})


def render(page: ChatMessage, mark: str = "") -> Json:
    """Write a page as rich text blocks, whose text is literal. `text` is for the notification, and is escaped."""
    parts: list[Json] = []
    for span in page.spans:
        kind = "rich_text_preformatted" if span.style == "code" else "rich_text_section"
        if not parts or parts[-1]["type"] != kind:
            parts.append({"type": kind, "elements": []})
        parts[-1]["elements"].append(_element(span))
    blocks: list[Json] = [{"type": "rich_text", "elements": parts} | ({"block_id": mark} if mark else {})]
    if page.decision:
        button = {"type": "button", "value": page.decision}
        approve = button | {"action_id": "approve", "text": _plain("Approve"), "style": "primary"}
        reject = button | {"action_id": "reject", "text": _plain("Reject"), "style": "danger"}
        blocks.append({"type": "actions", "elements": [approve, reject]})
    preview = html.escape(shortened("".join(span.text for span in page.spans)), quote=False)
    return {"text": preview, "blocks": blocks, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


class Slack(ChatService):
    max_length = 3000

    async def _call(self, method: str, body: Json | None = None, **query: str) -> Any:
        headers = {"Authorization": f"Bearer {self.settings.token('slack')}"}
        api = Api(self.http, "Slack", self.settings.slack_url, headers)
        answer = await api.call("POST" if body else "GET", f"/{method}", body, query=query)
        if not answer["ok"]:
            error = f"Slack refused {method}: {answer.get('error')} {answer.get('needed', '')}".strip()
            raise Uncertain(error) if answer.get("error") in UNCERTAIN else Refused(400, error)
        return answer

    async def post(self, channel: str, thread: str, page: ChatMessage, attempt: SendAttempt) -> None:
        since = attempt.uncertain_since
        if since is None or not await self._has(channel, thread, attempt.mark, since):
            await self._call("chat.postMessage", _to(channel, thread) | render(page, attempt.mark))

    async def _has(self, channel: str, thread: str, mark: str, since: float) -> bool:
        try:
            if channel.startswith(("U", "W")):  # A person, whose direct messages have an id of their own.
                channel = (await self._call("conversations.open", {"users": channel}))["channel"]["id"]
            messages, _ = await self._messages(channel, thread, oldest=f"{since:.6f}")
        except Refused:  # The app lacks a scope. Twice is better than never.
            return False
        return any(block.get("block_id") == mark for each in messages for block in each.get("blocks", []))

    async def send_private(
        self, command: ChatCommand, page: ChatMessage, part: ReplyPart, attempt: SendAttempt
    ) -> None:
        """Send an ephemeral message. Those do not last, so a result that was paid for comes as a direct one."""
        user = command.user.partition(":")[2]
        if part != "later" and not command.channel.startswith("D"):
            with contextlib.suppress(Refused):  # The app is not in the channel.
                await self._call(
                    "chat.postEphemeral", _to(command.channel, command.thread) | render(page) | {"user": user}
                )
                return
        await self.post(user, "", page, attempt)

    async def ask_reason(self, command: ChatCommand) -> bool:
        field = {"type": "plain_text_input", "action_id": "reason", "multiline": True}
        view = {
            "type": "modal",
            "title": _plain("Reject"),
            "submit": _plain("Send back"),
            "private_metadata": json.dumps([command.channel, command.thread, command.text]),
            "blocks": [{"type": "input", "block_id": "reason", "label": _plain("What is wrong?"), "element": field}],
        }
        try:
            await self._call("views.open", {"trigger_id": command.receipt, "view": view})
        except Refused:  # A trigger lasts three seconds.
            return False
        return True

    async def history(self, command: ChatCommand) -> ChatHistory:
        """Fetch the latest messages, and of a thread also the one that began it."""
        if command.thread:
            found, more = await self._messages(command.channel, command.thread)
            messages, more = found[:1] + found[1:][1 - HISTORY :], more or len(found) > HISTORY
        else:
            page = await self._call("conversations.history", channel=command.channel, limit=str(HISTORY))
            messages, more = page["messages"][::-1], page.get("has_more", False)
        names = {}
        for user in list(dict.fromkeys(each["user"] for each in messages if "user" in each))[:MOST_NAMES]:
            with contextlib.suppress(Refused):
                names[user] = (await self._call("users.info", user=user))["user"].get("real_name")
        remarks = [
            RequestComment(names.get(each.get("user")) or each.get("user", "a bot"), decoded(each["text"]))
            for each in messages
            if each.get("text")
        ]
        return ChatHistory(remarks, more, any(each.get("files") or each.get("attachments") for each in messages))

    async def _messages(self, channel: str, thread: str, **query: str) -> tuple[list[Json], bool]:
        """Fetch up to a thousand messages of a thread or channel, and say whether there are more."""
        messages: dict[str, Json] = {}
        query |= {"channel": channel, "limit": "200"} | ({"ts": thread} if thread else {})
        for _ in range(MOST_PAGES):
            page = await self._call("conversations.replies" if thread else "conversations.history", None, **query)
            messages |= {each["ts"]: each for each in page["messages"]}
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                break
            query["cursor"] = cursor
        return list(messages.values()), bool(cursor)


def _to(channel: str, thread: str) -> Json:
    return {"channel": channel} | ({"thread_ts": thread} if thread else {})
