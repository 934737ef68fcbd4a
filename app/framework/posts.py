"""Reads what people wrote out of GitHub's events, in one shape wherever they wrote it."""

from datetime import datetime

from autodev.app.core.delivery import Delivery
from autodev.app.core.errors import RetryLater
from autodev.app.core.task import Json
from autodev.app.framework.context import Context
from autodev.app.github.models import Place, Post

# Every comment on a line, and every reply to one, comes in a review. So only editing it needs an event of its own.
REVIEW_EVENT = "pull_request_review.submitted"
OTHER_EVENTS = (
    *("issue_comment.created", "issues.opened", "pull_request.opened"),
    *("issue_comment.edited", "issues.edited", "pull_request.edited"),
    *("pull_request_review.edited", "pull_request_review_comment.edited"),
)
# The place that each event is about, and the part of its payload that holds the text.
_PARTS = {
    "issues": (Place.DESCRIPTION, "issue"),
    "pull_request": (Place.DESCRIPTION, "pull_request"),
    "issue_comment": (Place.COMMENT, "comment"),
    "pull_request_review": (Place.REVIEW, "review"),
    "pull_request_review_comment": (Place.LINE, "comment"),
}
LAG_SECONDS, LAG_WAIT = 120, 10


def may_address(delivery: Delivery) -> bool:
    """Whether an event could hold a person's words to the App. Most do not, such as its own edits, and get no job."""
    if delivery.sender is None:
        return False
    part = delivery.payload.get(_PARTS[delivery.name.partition(".")[0]][1])
    words = str(part.get("body")).lower() if isinstance(part, dict) else ""
    # These two can address it without naming it.
    return delivery.name in (REVIEW_EVENT, "issue_comment.created") or "@" in words or "/autodev" in words


def post_in(event: str, payload: Json) -> Post | None:
    """What the event's sender wrote. None for another's text, as when they edit a comment or transfer an issue."""
    kind, _, action = event.partition(".")
    place, part = _PARTS[kind]
    edit = payload.get("changes", {}).get("body") if action == "edited" else None
    if part not in payload or (action == "edited" and edit is None):
        return None
    found = payload[part]
    fields = {"place": place, "before": edit and (edit.get("from") or "")}
    if place == Place.REVIEW:
        fields |= {"verdict": found["state"].upper(), "updated_at": found.get("submitted_at")}
    post = Post.model_validate({"id": 0, "user": None} | found | fields)
    is_own = action in ("created", "submitted") or post.user.login == payload.get("sender", {}).get("login")
    return post if is_own else None


async def posts_in(ctx: Context) -> list[Post]:
    """The event's post. A new review's is followed by its comments on lines."""
    if (post := post_in(ctx.event, ctx.payload)) is None:
        return []
    if ctx.event != REVIEW_EVENT:
        return [post]
    lines = await ctx.repo.pulls.comments_of(ctx.number, post.id)
    if lines is None or not (lines or post.body or post.verdict == "APPROVED"):  # No other review can be empty.
        wait_if_recent(ctx, post)
    shared = {"place": Place.LINE, "verdict": post.verdict, "updated_at": post.updated_at}
    return [post, *(Post.model_validate(line.model_dump() | shared) for line in lines or [])]


def wait_if_recent(ctx: Context, post: Post) -> None:
    """Have the handler run again, as GitHub's API can be behind its webhooks. Later, what it shows is believed."""
    if post.updated_at and (ctx.now - datetime.fromisoformat(post.updated_at)).total_seconds() < LAG_SECONDS:
        raise RetryLater(LAG_WAIT, "GitHub does not show what its event said, and may be lagging.")


def issue_in(payload: Json) -> Json:
    """The issue or pull request that the event is about, in an issue's shape."""
    issue: Json = payload.get("issue") or payload["pull_request"] | {
        "pull_request": {"url": payload["pull_request"].get("url")}
    }
    return issue
