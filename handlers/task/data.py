"""What a task remembers, stored as JSON in its row. A field that is added needs a default."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from autodev.agents.evidence import Evidence
from autodev.agents.loop.role import Remark
from autodev.agents.roles.coder import Amendment, Change, Feedback, FeedbackReply, TemplateAnswer
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.reviewer import Finding, Review
from autodev.app.core.logs import Redactor
from autodev.app.core.states import State
from autodev.app.core.task import RepositoryRef, Task
from autodev.handlers.features.jobs.memory import Job
from autodev.handlers.features.roles.memory import RolesMemory
from autodev.handlers.pipeline.budgets.money import Cap
from autodev.handlers.task.blame import Blame
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.governance import Governance, Ruling
from autodev.handlers.task.policy import Tier
from autodev.handlers.task.verdict import Verdict

RESOLVE, REPAIR, REVERT, REVIEW, SPLIT = "resolve", "repair", "revert", "review", "split"

PauseKind = Literal[
    "question",
    "public",
    "plan",
    "split",
    "queue",
    "budget",
    "account",
    "dependencies",
    "diff",
    "ci",
    "failure",
    "weakened",
]
# These come between steps. The others interrupt one, which is then resumed.
BETWEEN_STEPS = ("ci", "failure", "weakened")


class AuthorisedRequest(BaseModel):
    """The request as it stood when a writer authorised it, without anything hidden from a reader."""

    title: str
    body: str = ""
    # Of the body as typed, to tell whether the images that GitHub shows now are the ones that were authorised.
    body_hash: str = ""
    # Whether part of the body is in a collapsed section, which the writer may never have opened.
    collapsed: bool = False
    # What followed `/autodev fix` on a person's pull request.
    instruction: str = ""
    comments: list[Remark] = []
    # The media type of each stored image, by its hash.
    images: dict[str, str] = {}
    # The trigger label, if it was on the issue; taking it off cancels the task.
    label: str | None = None

    def same_words(self, other: "AuthorisedRequest") -> bool:
        return (self.title, self.body_hash, self.instruction) == (other.title, other.body_hash, other.instruction)

    def anew(self) -> "AuthorisedRequest":
        """Without what a run gathers for itself."""
        return self.model_copy(update={"comments": [], "images": {}})


class Purpose(StrEnum):
    CODE = "code"
    FIX = "fix"
    REVISE = "revise"
    MERGE = "merge"
    REVERT = "revert"


class Proof(BaseModel):
    evidence: Evidence
    suites: list[str]
    # Why no test was run, if so.
    not_run: str = ""
    # There were tests to run and a sandbox for them, but not their dependencies.
    uninstalled: bool = False
    # The linters and type checkers that the change still makes fail.
    failed_checks: list[str] = []


class Setup(BaseModel):
    """What happens when a change edits the files that set-up reads."""

    policy: Literal["ask", "always", "never"] = "ask"
    # A hash of those files' content.
    approved: str = ""
    # The approved commit that set-up now runs on, in place of the base.
    commit: str | None = None


class Message(BaseModel):
    """An entry in the task's inbox."""

    kind: Literal["activity", "answer", "request", "retry", "ruling", "ejected"]
    feedback: list[Feedback] = []
    ruling: Ruling | None = None
    # The commit that the merge queue dropped.
    head: str = ""
    # Set if the person dictated a change, rather than reviewed one.
    director: str = ""


class BotDiffStats(BaseModel):
    """AutoDev's share of the branch: the diff from `since`, plus its lines from before other people's commits."""

    since: str = ""
    earlier: dict[str, int] = {}

    def closed(self, lines: dict[str, int], *, since: str) -> "BotDiffStats":
        paths = self.earlier | lines
        return BotDiffStats(
            since=since, earlier={path: self.earlier.get(path, 0) + lines.get(path, 0) for path in paths}
        )


class Cursor(BaseModel):
    """A change under way."""

    purpose: Purpose
    stage: Literal["produce", "verify", "gate", "deliver"] = "produce"
    # Names its transcript and its patch.
    name: str
    start: str
    merge: str | None = None
    tier: Tier = "standard"
    # Its place in a plan of several steps, from 1.
    step: int | None = None
    feedback: list[Feedback] = []
    # The failures that a fix answers.
    fingerprint: list[str] = []
    objections: list[str] = []
    objected: dict[str, int] = {}
    change: Change | None = None
    proof: Proof | None = None
    # Stored before the branch moves, so that a push whose answer was lost is recognised.
    commit: str | None = None
    # The blob that is about to replace its patch, stored with the new `start` so that the two always fit.
    rebased_patch: str | None = None
    # The files that were left with conflict markers when it was moved onto a new base.
    conflicts: list[str] = []
    # The guards turned it down for good, so a retry does not offer it again.
    refused: bool = False

    @property
    def finished(self) -> bool:
        """Whether the agent's part is done, and the change only has to be checked and delivered."""
        return self.stage != "produce" and not self.refused

    @property
    def outlasts_a_push(self) -> bool:
        """A person's push may cure red CI or a conflict, but what people asked for is still wanted."""
        return self.finished and self.purpose == Purpose.REVISE

    def needs_no_agent(self, conflicts: list[str]) -> bool:
        return self.purpose in (Purpose.MERGE, Purpose.REVERT) and not conflicts


class Commit(BaseModel):
    purpose: Purpose
    id: str
    patch: str
    message: str
    notes: str = ""


class PullRef(BaseModel):
    number: int
    open: bool = True
    # When it was first seen closed.
    closed_at: float | None = None
    # AutoDev's section of the body, as first written.
    opened_with: str = ""


class Refusal(BaseModel):
    """GitHub's refusal of a push or a pull request, which is being waited out."""

    since: float
    text: str


class Placed(BaseModel):
    finding: Finding
    in_diff: bool
    # The finding's file and the text of its line, which outlast a change of line numbers or wording.
    place: str
    repeated: bool = False


class Reviewed(BaseModel):
    key: str
    commit: str
    review: Review
    findings: list[Placed]


class Pause(BaseModel):
    kind: PauseKind
    number: int
    text: str
    resume: State
    # The failures that a person was asked to look at.
    fingerprint: list[str] = []
    # What `/autodev approve` would accept.
    approvable: list[str] = []
    # Names this one request for approval.
    version: str = ""
    # The diff that is to be approved.
    shown: str = ""
    cap: Cap | None = None
    # The model whose account is spent.
    model: str = ""
    answered: bool = False
    rejected: bool = False
    reminded: bool = False


class Notice(BaseModel):
    """A new comment on the pull request, for something that an edit would not bring to anyone's attention."""

    key: str
    text: str


class TaskData(BaseModel):
    asked: AuthorisedRequest
    config: Config
    private: bool = True
    # Of the command that started the run.
    sequence: int = 0
    notes: list[str] = []
    job: Job | None = None
    governance: Governance = Governance()
    roles: RolesMemory = RolesMemory()

    # The default branch's commit, from which instructions are read.
    trusted: str = ""
    base_branch: str = ""
    base: str = ""
    head: str = ""
    branch: str = ""
    own: BotDiffStats = BotDiffStats()
    pull: PullRef | None = None
    branch_deleted: bool = False
    refusal: Refusal | None = None
    # For a revert: the commit before the merge, and the merge.
    undo: tuple[str, str] | None = None

    question: str | None = None
    plan: Plan | None = None
    first_purpose: Purpose = Purpose.CODE
    steps_done: int = 0
    amendments: list[Amendment] = []
    conversations: int = 0
    cursor: Cursor | None = None
    commits: list[Commit] = []
    rounds: list[str] = []
    template: str | None = None
    template_answers: list[TemplateAnswer] = []
    dry_run_diff: str | None = None

    setup: Setup = Setup()
    proof: Proof | None = None
    # The first commit whose red CI a fixer answered.
    red: str | None = None
    # The weakened tests that a writer has accepted.
    accepted: list[str] = []

    ci: Verdict | None = None
    blame: dict[str, Blame] = {}
    # A person has asked for a fix, whoever is to blame.
    insisted: bool = False
    ci_since: float = 0
    ejected: Verdict | None = None
    fixes: int = 0
    unreviewed: bool = False
    reviews: list[Reviewed] = []
    sent_back: int = 0
    findings: list[Finding] = []
    feedback: list[Feedback] = []
    replies: list[FeedbackReply] = []
    # Those who dictated a change with `/autodev fix TEXT`.
    directors: list[str] = []

    pause: Pause | None = None
    pauses: int = 0
    notices: list[Notice] = []
    handed_over: bool = False
    # A person has pushed to the branch, or asked for a change.
    helped: bool = False
    # A person has asked for work since the last hand-over.
    invited: bool = False
    active_at: float = 0
    # The reason for ending, if a step gave it. Any other may name the operator's hosts or folders.
    explained: str = ""
    # The ending that the repository's record has.
    graded: State | None = None

    @classmethod
    def of(cls, task: Task) -> "TaskData":
        return cls.model_validate(task.data)

    def redacted(self, redact: Redactor) -> "TaskData":
        """To be shown elsewhere. Once a view has escaped or cut a secret, it is no longer recognised."""
        return TaskData(config=self.config, **redact.within(self.model_dump(mode="json", exclude={"config"})))

    @property
    def pushed(self) -> bool:
        """Whether the branch may exist."""
        return bool(self.commits or (self.cursor and self.cursor.commit))

    @property
    def steps(self) -> int:
        """How many commits the plan is carried out in."""
        return len(self.plan.steps) if self.plan and not self.config.dry_run else 1

    @property
    def undelivered(self) -> bool:
        """Whether there is a finished change, or a commit, that is in no pull request."""
        if self.config.dry_run or (self.job and not self.job.pushes) or (self.pull and not self.pull.open):
            return False
        return bool((self.cursor and self.cursor.finished) or (self.commits and not self.pull))

    def resumed(self, asked: AuthorisedRequest) -> "TaskData":
        """For a new run that goes on with the same branch and finished change, with its attempts renewed."""
        renewed: dict[str, object] = {
            "cursor": self.cursor if self.cursor and self.cursor.finished else None,
            "refusal": None,
            "pause": None,
            "ci": None if self.pull else self.ci,  # A repair's plan holds the failure that it answers.
            "graded": None,
            "blame": {},
            "fixes": 0,
            "sent_back": 0,
            "invited": bool(self.pull),
        }
        gathered = {"comments": self.asked.comments, "images": self.asked.images}
        return self.model_copy(update={"asked": asked.model_copy(update=gathered), **renewed})

    def afresh(self) -> "TaskData":
        """For a new run whose pull request is gone: only what the request itself settled."""
        governance = self.governance.model_dump(include={"mode", "outsider", "show_plan", "failed_runs", "parent"})
        kept = {name: getattr(self, name) for name in ("config", "private", "sequence", "job")}
        return TaskData(asked=self.asked.anew(), governance=Governance(**governance), **kept)

    def links(self, repository: RepositoryRef) -> list[str]:
        commit = self.head if self.commits or self.reviews else None
        named = {"branch": self.branch, "number": self.pull and self.pull.number, "commit": commit}
        return [repository.link(kind, value) for kind, value in named.items() if value]

    def notify(self, key: str, text: str) -> None:
        if all(notice.key != key for notice in self.notices):
            self.notices.append(Notice(key=key, text=text))
