"""What a verification remembers, its settings, and its pure decisions."""

import json
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveInt

from autodev.agents.evidence import Evidence
from autodev.app.core.settings import AnyCase, FromEnvironment
from autodev.app.github.models import Pull
from autodev.handlers.task.data import FeatureData, TaskData
from autodev.handlers.task.decisions import fingerprint

VERIFY = "verify"
_HAVE_CONTRIBUTED = ("OWNER", "MEMBER", "COLLABORATOR", "CONTRIBUTOR")

Standing = Literal["writer", "contributor", "stranger"]


class VerifySettings(FromEnvironment):
    """The evidence check on people's pull requests."""

    max_outside_verifications: PositiveInt = Field(
        1, description="How many pull requests of people without write access are verified at once, on all nodes."
    )


class VerifyConfig(BaseModel):
    verify: Annotated[Literal["asked", "all"], AnyCase] = Field(
        "asked", description="Which pull requests get the evidence check: all, or those with `/autodev verify`."
    )


class VerifyData(FeatureData):
    key = VERIFY

    # What started this run, so that handling it again cancels nothing.
    cause: str = ""
    standing: Standing = "stranger"
    # How many approvals the run has gone on from. Each gets a check run of its own, as one cannot be reopened.
    round: int = 0


def standing_of(pull: Pull, pusher: str, *, pusher_writes: bool) -> Standing:
    """How far the code of a pull request's head is trusted. Anybody may own the fork that it comes from."""
    by_author = pusher == pull.user.login
    from_here = pull.head.repository_id == pull.base.repository_id  # Only writers and installed Apps can push there.
    if pusher_writes and (by_author or from_here):
        return "writer"
    known = pull.author_association in _HAVE_CONTRIBUTED and (pusher_writes or by_author)
    return "contributor" if known or from_here else "stranger"


def to_accept(evidence: Evidence) -> list[str]:
    """Keys for all that a writer must accept before the check passes.

    A finding's key outlasts a push only while the finding stays the same. What cannot be shown is tied to the commit.
    """
    keys = [fingerprint(json.dumps(found.model_dump(exclude={"line", "last_line"}))) for found in evidence.held]
    return [*keys, evidence.head] if evidence.unlisted_held or not evidence.ran else keys


def unaccepted(data: TaskData, evidence: Evidence) -> list[str]:
    return [key for key in to_accept(evidence) if key not in data.governance.accepted_weakenings]
