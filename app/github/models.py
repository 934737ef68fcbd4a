"""The fields that AutoDev reads from GitHub's objects, in responses and webhooks alike."""

import hashlib
import re
from enum import StrEnum
from typing import Annotated, Any, Literal, get_args

from pydantic import AliasPath, BaseModel, BeforeValidator, ConfigDict, Field


def _or(default: object) -> BeforeValidator:
    return BeforeValidator(lambda value: default if value is None else value)


Text = Annotated[str, _or("")]
Role = Literal["read", "triage", "write", "maintain", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


def checked_role(role: Role) -> Role:
    if role not in ROLES:
        raise ValueError(f"The role must be one of {', '.join(ROLES)}, not {role!r}")
    return role


class User(BaseModel):
    login: str = "ghost"
    type: str = "User"
    id: int = 0

    @property
    def is_person(self) -> bool:
        return self.type == "User" and self.login != "ghost"


# A deleted account comes as null.
Author = Annotated[User, _or({})]


class Identity(BaseModel):
    id: int
    slug: str
    owner: Author
    html_url: str = ""
    permissions: dict[str, str] = {}
    events: list[str] = []

    @property
    def login(self) -> str:
        return f"{self.slug}[bot]"


class RepositoryInfo(BaseModel):
    id: int
    full_name: str
    private: bool
    default_branch: str
    clone_url: str
    archived: bool = False
    # `internal` is private too, but open to the whole enterprise.
    visibility: str = ""


class Label(BaseModel):
    name: str
    description: Text = ""


class Issue(BaseModel):
    id: int
    number: int
    title: str
    body: Text = ""
    body_html: Text = ""
    state: str = "open"
    state_reason: str | None = None
    user: Author
    labels: list[Label] = []
    pull_request: dict[str, Any] | None = None
    # ISO 8601 in UTC, so later is greater.
    updated_at: Text = ""

    def has_label(self, name: str) -> bool:
        return name.casefold() in (label.name.casefold() for label in self.labels)


class Comment(BaseModel):
    id: int
    node_id: Text = ""
    body: Text = ""
    user: Author
    created_at: Text = ""
    updated_at: Text = ""


class Review(Comment):
    state: str
    commit_id: Text = ""


class ReviewComment(Comment):
    path: str
    line: int | None = None
    original_line: int | None = None
    start_line: int | None = None
    original_start_line: int | None = None
    side: Text = ""
    diff_hunk: Text = ""
    in_reply_to_id: int | None = None
    pull_request_review_id: int | None = None


class Thread(BaseModel):
    """A comment on a line, and the replies to it."""

    # Empty while GitHub does not list it yet.
    node_id: str = ""
    resolved: bool = False
    comments: list[ReviewComment]

    def holds(self, comment_id: int) -> bool:
        return any(said.id == comment_id for said in self.comments)


class Place(StrEnum):
    """Where on an issue or a pull request people can write."""

    DESCRIPTION = "description"
    COMMENT = "comment"
    REVIEW = "review"
    LINE = "line"


class Post(Comment):
    """Something that was just written or edited, in any place."""

    place: Place = Place.COMMENT
    # The text before the edit, if this is one.
    before: str | None = None
    # The state of the review that it is a part of.
    verdict: str = ""
    in_reply_to_id: int | None = None
    pull_request_review_id: int | None = None

    @property
    def cause(self) -> str:
        """Names this version of it, so that handling it again has no second effect."""
        name = f"{'review-body' if self.place == Place.REVIEW else self.place}:{self.id}"
        digest = hashlib.sha256(self.body.encode(errors="replace")).hexdigest()[:12]
        return name if self.before is None else f"{name}:{digest}"


class Side(BaseModel):
    ref: str
    sha: str
    repository_id: int | None = Field(None, validation_alias=AliasPath("repo", "id"))
    private: bool = Field(False, validation_alias=AliasPath("repo", "private"))


class Pull(BaseModel):
    id: int
    node_id: str
    number: int
    title: str
    body: Text = ""
    state: str
    draft: bool = False
    user: Author
    author_association: str = "NONE"
    head: Side
    base: Side
    merged_at: str | None = None
    merge_commit_sha: str | None = None
    # None while GitHub is still working it out.
    mergeable: bool | None = None
    # Set if it is to be merged as soon as its checks pass.
    auto_merge: dict[str, Any] | None = None

    @property
    def merged(self) -> bool:
        return self.merged_at is not None


def queued_for(branch: str | None) -> str | None:
    """The branch that a merge queue merges into, if this branch is one of the queue's own."""
    found = re.fullmatch(r"gh-readonly-queue/(.+)/[^/]+", branch or "")
    return found[1] if found else None


class CheckRun(BaseModel):
    # A task stores failed check runs under these names.
    model_config = ConfigDict(validate_by_name=True)

    id: int
    name: str
    status: str
    conclusion: str | None = None
    external_id: Text = ""
    app_id: int | None = Field(None, validation_alias=AliasPath("app", "id"))
    app_slug: Text = Field("", validation_alias=AliasPath("app", "slug"))
    suite_id: int | None = Field(None, validation_alias=AliasPath("check_suite", "id"))
    summary: Text = Field("", validation_alias=AliasPath("output", "summary"))
    text: Text = Field("", validation_alias=AliasPath("output", "text"))
    annotations: int = Field(0, validation_alias=AliasPath("output", "annotations_count"))


class CommitStatus(BaseModel):
    context: str
    state: str
    description: Text = ""


class WorkflowRun(BaseModel):
    id: int
    name: Text = ""
    workflow_id: int
    event: str
    status: Text = ""
    conclusion: str | None = None
    check_suite_id: int | None = None
    run_attempt: int = 1
    head_branch: Text = ""
    head_sha: str = ""


class CiFacts(BaseModel):
    """All that GitHub knows about the checks of one commit."""

    check_runs: list[CheckRun] = []
    statuses: list[CommitStatus] = []
    workflow_runs: list[WorkflowRun] = []
    required: list[str] = []
