"""Pull requests and their reviews."""

from collections.abc import Sequence

from autodev.app.core.errors import Refused
from autodev.app.github.api import Rest, unless
from autodev.app.github.models import Pull, Review, ReviewComment, Thread
from autodev.app.github.text import MAX_TITLE, cut

_MARK_READY = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"
_MAKE_DRAFT = "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }"
_IN_MERGE_QUEUE = "query($id: ID!) { node(id: $id) { ... on PullRequest { isInMergeQueue } } }"
_THREADS = """query($id: ID!, $after: String) { node(id: $id) { ... on PullRequest {
  reviewThreads(first: 100, after: $after) {
    nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId } } }
    pageInfo { hasNextPage endCursor }
  }
} } }"""
_RESOLVE = "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { clientMutationId } }"


class Pulls:
    def __init__(self, rest: Rest, owner: str) -> None:
        self._rest = rest
        self._owner = owner

    async def get(self, number: int) -> Pull:
        return Pull.model_validate(await self._rest.get(f"/pulls/{number}"))

    async def from_branch(self, branch: str) -> Pull | None:
        """The branch's first pull request, open or closed: one that a person has closed must not be opened again."""
        found = await self._rest.all("/pulls", head=f"{self._owner}:{branch}", state="all")
        return min((Pull.model_validate(item) for item in found), key=lambda pull: pull.number, default=None)

    async def open_from(self, branch: str) -> Pull | None:
        found = await self._rest.get("/pulls", head=f"{self._owner}:{branch}", state="open", per_page=1)
        return Pull.model_validate(found[0]) if found else None

    async def any_open_against(self, branch: str) -> bool:
        return bool(await self._rest.get("/pulls", base=branch, state="open", per_page=1))

    async def open_once(self, *, branch: str, base: str, title: str, body: str, draft: bool) -> Pull:
        if found := await self.from_branch(branch):
            return found
        fields = {"head": branch, "base": base, "title": title[:MAX_TITLE], "body": cut(body), "draft": draft}
        return Pull.model_validate(await self._rest.post("/pulls", **fields))

    async def set_body(self, number: int, body: str) -> None:
        await self._rest.patch(f"/pulls/{number}", body=body)

    async def set_ready(self, number: int, *, ready: bool) -> None:
        pull = await self.get(number)
        if pull.state == "open" and pull.draft == ready:
            try:
                await self._rest.graphql(_MARK_READY if ready else _MAKE_DRAFT, id=pull.node_id)
            except Refused as refusal:
                if ready or "not supported" not in str(refusal):  # Some servers have no drafts.
                    raise

    async def in_merge_queue(self, pull: Pull) -> bool:
        return bool((await self._rest.graphql(_IN_MERGE_QUEUE, id=pull.node_id))["node"]["isInMergeQueue"])

    async def request_reviewers(self, number: int, names: Sequence[str]) -> None:
        """Ask people and teams for a review. A team is written `organisation/team`."""
        people = [name for name in names if "/" not in name]
        teams = [name.partition("/")[2] for name in names if "/" in name]
        await self._rest.post(f"/pulls/{number}/requested_reviewers", reviewers=people, team_reviewers=teams)

    async def reviews(self, number: int) -> list[Review]:
        return [Review.model_validate(item) for item in await self._rest.all(f"/pulls/{number}/reviews")]

    async def comments(self, number: int) -> list[ReviewComment]:
        return [ReviewComment.model_validate(item) for item in await self._rest.all(f"/pulls/{number}/comments")]

    async def comments_of(self, number: int, review_id: int) -> list[ReviewComment] | None:
        """A review's inline comments, without their lines. None if GitHub does not show the review."""
        with unless(404):
            listed = await self._rest.all(f"/pulls/{number}/reviews/{review_id}/comments")
            return [ReviewComment.model_validate(item) for item in listed]
        return None

    async def threads(self, number: int) -> list[Thread]:
        """The inline comments by thread. Only GraphQL knows which threads are resolved."""
        threads: dict[int, Thread] = {}
        for comment in sorted(await self.comments(number), key=lambda comment: comment.id):
            threads.setdefault(comment.in_reply_to_id or comment.id, Thread(comments=[])).comments.append(comment)
        by_first = {str(thread.comments[0].id): thread for thread in threads.values()}
        pull, after = await self.get(number) if threads else None, None
        while pull:
            page = (await self._rest.graphql(_THREADS, id=pull.node_id, after=after))["node"]["reviewThreads"]
            for node in page["nodes"]:
                for first in node["comments"]["nodes"]:
                    if thread := by_first.get(str(first["fullDatabaseId"])):
                        thread.node_id, thread.resolved = node["id"], node["isResolved"]
            if not page["pageInfo"]["hasNextPage"]:
                break
            after = page["pageInfo"]["endCursor"]
        return list(threads.values())

    async def resolve(self, number: int, comment_id: int, app: str) -> None:
        """Resolve the thread of a comment, unless somebody other than the App has written in it since."""
        for thread in await self.threads(number):
            theirs = [said.id for said in thread.comments if said.user.login != app]
            if theirs[-1:] == [comment_id] and thread.node_id and not thread.resolved:
                with unless(422):  # The answer stands, and a person can resolve it.
                    await self._rest.graphql(_RESOLVE, id=thread.node_id)
