"""What a task remembers, stored as JSON in its row."""

from typing import ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, SerializeAsAny

from autodev.agents.loop.role import RequestComment
from autodev.agents.roles.coder import Amendment, Feedback, FeedbackReply, TemplateAnswer
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.reviewer import Finding, Review
from autodev.app.core.logs import Redactor
from autodev.app.core.task import RepositoryRef, State, Task
from autodev.handlers.task.blame import Blame
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.change import BotDiffStats, Commit, Cursor, Proof, Purpose, ReproducedBug, Setup, Tries
from autodev.handlers.task.config.model import StoredConfig
from autodev.handlers.task.foreign import ForeignPull, Route
from autodev.handlers.task.governance import Governance, Pause
from autodev.handlers.task.policy import ApprovalMode
from autodev.handlers.task.suggestions import SuggestedChange, Suggestion
from autodev.handlers.task.verdict import CiVerdict

RESOLVE, REPAIR, REVERT, REVIEW, SPLIT = "resolve", "repair", "revert", "review", "split"
# Stands for the requester of a task that no person asked for.
BY_CONFIGURATION = "the repository's configuration"


class AuthorisedRequest(BaseModel):
    """The request as it stood when a writer authorised it, without anything hidden from a reader."""

    title: str
    body: str = ""
    # Of the body as typed, to tell whether the images that GitHub shows now are the ones that were authorised.
    body_hash: str = ""
    # Whether part of the body is in a collapsed section, which the writer may never have opened.
    collapsed: bool = False
    # Who opened the issue, and when it had last changed. Only a writer's comments count after that.
    author: str = ""
    seen_at: str = ""
    # What followed the command that started the task.
    instruction: str = ""
    comments: list[RequestComment] = []
    # The issues and pull requests that it refers to.
    linked: list[str] = []
    # The media type of each stored image, by its hash.
    images: dict[str, str] = {}
    # The trigger label, if it was on the issue; taking it off cancels the task.
    label: str | None = None

    def same_words(self, other: "AuthorisedRequest") -> bool:
        return (self.title, self.body_hash, self.instruction) == (other.title, other.body_hash, other.instruction)

    def anew(self) -> "AuthorisedRequest":
        """A copy without the comments, links and images, which each run gathers for itself."""
        return self.model_copy(update={"comments": [], "linked": [], "images": {}})


class PullRef(BaseModel):
    number: int
    open: bool = True
    # When it was first seen closed.
    closed_at: float | None = None
    # AutoDev's section of the body, as first written.
    opened_with: str = ""
    opened_as_draft: bool = False


class PendingRefusal(BaseModel):
    """GitHub's refusal of a push or a pull request, which is being waited out."""

    since: float
    text: str


class PlacedFinding(BaseModel):
    """A reviewer's finding, with where it can be shown and whether it has been."""

    finding: Finding
    in_diff: bool
    # The finding's file and the text of its line, which outlast a change of line numbers or wording.
    place: str
    repeated: bool = False
    # Its replacement, if GitHub can commit that.
    suggestion: Suggestion | None = None
    # How its test failed. None if it has none that did.
    failure: str | None = None


class PostedReview(BaseModel):
    key: str
    commit: str
    review: Review
    findings: list[PlacedFinding]
    # What the plan and the coder had disclosed by then.
    risks: list[str] = []
    # It would only repeat its green check run, so it is not posted as a review.
    quiet: bool = False
    # The reviewer was asked to show its findings with tests.
    tested: bool = False
    # It is only of what was pushed since the last review.
    partial: bool = False


class Notice(BaseModel):
    """A new comment on the pull request, for something that an edit would not bring to anyone's attention."""

    key: str
    text: str
    # What marks its comment on GitHub, if not the key.
    marker: str = ""


class Terms(BaseModel):
    """How the task was asked for, and how closely people watch it. This outlasts every retry."""

    private: bool = True
    # Of the command that started the run, to tell it from a cancellation that was written before it.
    sequence: int = 0
    # It was asked for through the API, and has no issue.
    is_job: bool = False
    # False if the change is only handed back as a patch.
    pushes: bool = True
    approval: ApprovalMode = "risky"
    # The request was written by somebody who cannot write to the repository.
    outsider: bool = False
    # The reporter has answered a question, in words that no writer authorised. `approval: never` does not cover those.
    reporter_answered: bool = False
    # The comment on a line that asked for the task, and in whose thread its answer belongs.
    thread: int = 0
    # Nobody can be asked, as in `autodev run`: what would wait fails instead.
    unattended: bool = False
    # Whatever the policy says, a person wants to see the next plan, or the next diff.
    show_plan: bool = False
    show_diff: bool = False
    failed_runs: int = 0
    # The split or the back-test that started this task.
    parent: str | None = None
    # For a case of a back-test, the cap that all its cases share.
    backtest: Cap | None = None


class Branch(BaseModel):
    """The branch that the task works on, and the commits around it."""

    name: str = ""
    head: str = ""
    # The branch that the pull request targets, and the commit of it that the work stands on.
    base_name: str = ""
    base: str = ""
    # Instructions are read from this commit.
    default_branch_sha: str = ""
    # Those that AutoDev made.
    commits: list[Commit] = []
    bot_diff: BotDiffStats = BotDiffStats()
    deleted: bool = False
    # For a revert: the commit before the merge, and the merge.
    undo: tuple[str, str] | None = None


class Work(BaseModel):
    """How far the planner and the coder have come."""

    # The planner's, until it is answered.
    question: str | None = None
    # Once people have been asked, a bug that no test reproduces no longer holds the work up.
    has_asked: bool = False
    first_purpose: Purpose = Purpose.CODE
    steps_done: int = 0
    tries: Tries | None = None
    amendments: list[Amendment] = []
    # A summary of each commit, for the agent that makes the next.
    rounds: list[str] = []
    # The repository's pull request template.
    template: str | None = None
    template_answers: list[TemplateAnswer] = []
    dry_run_diff: str | None = None
    # Edits that only a person may make.
    workflow_patches: list[str] = []
    # Counted so that each transcript and each pause has a name of its own.
    conversations: int = 0
    pauses: int = 0
    # When the work began, or a person last pushed or wrote.
    active_at: float = 0


class CiStatus(BaseModel):
    """What CI says of the branch's head."""

    verdict: CiVerdict | None = None
    # When the wait for it began.
    since: float = 0
    # The time of the last full look.
    read_at: float = 0
    # The failure for which the merge queue dropped the pull request.
    ejected: CiVerdict | None = None
    # The first commit whose failure a fixer answered.
    first_failing_sha: str | None = None
    # A person has asked for a fix, whoever is to blame.
    fix_forced: bool = False
    # The fingerprint of the checks that the verdict is of, as a glance shows them. Empty if a glance will not do.
    seen: str = ""


class ReviewStatus(BaseModel):
    """What the reviewer and people have said of the change."""

    # There are commits that the reviewer has not seen.
    due: bool = False
    history: list[PostedReview] = []
    # The reviewer's findings and people's feedback that the coder has yet to answer.
    findings: list[Finding] = []
    feedback: list[Feedback] = []
    replies: list[FeedbackReply] = []
    # Those who dictated a change with `/autodev fix TEXT`.
    dictated_by: list[str] = []
    handed_over: bool = False
    suggested: SuggestedChange | None = None
    # A person has pushed to the branch, or asked for a change.
    helped: bool = False
    # Revisions that trusted bots' reviews have started.
    bot_rounds: int = 0


class RunData(BaseModel):
    """What counts for one run only. Every retry starts with a new one."""

    # Attempts at fixing CI, and times that the reviewer sent the change back.
    fixes: int = 0
    sent_back: int = 0
    # By the name of the failed check.
    blame: dict[str, Blame] = {}
    refusal: PendingRefusal | None = None
    # A person has asked for work since the last hand-over.
    work_requested: bool = False
    # The ending that the repository's history has.
    graded: State | None = None
    # The last agent failed through no fault of its own, as when the key is refused.
    agent_broke_down: bool = False


class FeatureData(BaseModel):
    """The base of a record that a feature keeps in a task. Without its feature, the record is kept as it is."""

    model_config = ConfigDict(extra="allow")

    # What it is stored under.
    key: ClassVar[str]
    # Whether a retry that starts the work again keeps it.
    lasting: bool = False


F = TypeVar("F", bound=FeatureData)


class TaskData(BaseModel):
    """All that a task remembers. A new field needs a default; any other change needs a migration and a new version."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[2] = 2

    # What was asked for. Every retry keeps these.
    request: AuthorisedRequest
    terms: Terms = Terms()
    config: StoredConfig
    # What people should know of how the request and the configuration were read.
    notes: list[str] = []

    # The work. A retry keeps all of it or none.
    governance: Governance = Governance()
    plan: Plan | None = None
    bug: ReproducedBug | None = None
    work: Work = Work()
    setup: Setup = Setup()
    cursor: Cursor | None = None
    proof: Proof | None = None
    branch: Branch = Branch()
    pull: PullRef | None = None
    foreign: ForeignPull | None = None
    ci: CiStatus = CiStatus()
    review: ReviewStatus = ReviewStatus()
    notices: list[Notice] = []

    # The present run. No retry keeps these.
    run: RunData = RunData()
    pause: Pause | None = None

    features: dict[str, SerializeAsAny[FeatureData]] = {}

    @classmethod
    def of(cls, task: Task) -> "TaskData":
        return cls.model_validate(task.data)

    def feature(self, kind: type[F]) -> F:
        """A feature's own record, which is made on first use. Changes to it are stored with the task."""
        record = self.features.get(kind.key)
        if not isinstance(record, kind):
            record = self.features[kind.key] = kind.model_validate(record.model_dump() if record else {})
        return record

    def redacted(self, redact: Redactor) -> "TaskData":
        """A copy without secrets, to be shown. Once a view has escaped or cut a secret, it is no longer recognised."""
        return TaskData(config=self.config, **redact.within(self.model_dump(mode="json", exclude={"config"})))

    @property
    def pushed(self) -> bool:
        """Whether the branch may exist."""
        return bool(self.branch.commits or (self.cursor and self.cursor.commit))

    def foreign_by(self, route: Route) -> ForeignPull | None:
        """The pull request that is being repaired, if the change takes this route to it."""
        return self.foreign if self.foreign and self.foreign.route == route else None

    @property
    def on_foreign_branch(self) -> bool:
        """Whether `branch` is somebody else's, which is never created, deleted or merged into."""
        return bool(self.foreign_by(Route.PUSH))

    @property
    def pull_number(self) -> int | None:
        """Of the pull request whose head is `branch`, whoever opened it."""
        pull = self.pull or self.foreign_by(Route.PUSH)
        return pull.number if pull else None

    @property
    def steps(self) -> int:
        """How many commits the plan is carried out in."""
        return len(self.plan.steps) if self.plan and not self.config.dry_run else 1

    @property
    def failures(self) -> int:
        """How many runs and fixes have failed so far."""
        return self.terms.failed_runs + self.run.fixes

    @property
    def undelivered(self) -> bool:
        """Whether there is a finished change, or a commit, that is in no pull request."""
        if self.config.dry_run or not self.terms.pushes or (self.pull and not self.pull.open):
            return False
        return bool((self.cursor and self.cursor.finished) or (self.branch.commits and not self.pull_number))

    def resumed(self, request: AuthorisedRequest) -> "TaskData":
        """The data for a retry that goes on with the work."""
        data = self.model_copy(deep=True)
        data.request = request.model_copy(
            update={name: getattr(self.request, name) for name in ("comments", "linked", "images")}
        )
        data.run, data.pause = RunData(work_requested=bool(self.pull_number)), None
        if data.cursor and data.cursor.finished:
            data.cursor.orphaned = data.cursor.stage == "produce"
        else:
            data.cursor = None
        if data.pull:  # Before that, the verdict is the failure that a repair answers.
            data.ci.verdict = None
        return data

    def afresh(self, request: AuthorisedRequest) -> "TaskData":
        """The data for a retry that starts the work again."""
        lasting = {key: record for key, record in self.features.items() if record.lasting}
        data = TaskData(request=request, terms=self.terms, config=self.config, notes=self.notes, features=lasting)
        return data.model_copy(deep=True)

    def links(self, repository: RepositoryRef) -> list[str]:
        """The names by which events find the task."""
        commit = self.branch.head if self.branch.commits or self.review.history else None
        branch = None if self.on_foreign_branch else self.branch.name
        named = {"branch": branch, "number": self.pull and self.pull.number, "commit": commit}
        return [repository.link(kind, value) for kind, value in named.items() if value]

    def heard_outsider(self) -> None:
        """Have every diff wait from now on, since somebody without write access has had a say."""
        if self.config.approval != "never" or self.terms.reporter_answered:
            self.terms.outsider = True
            self.terms.approval = "plan" if self.config.approval == "plan" else "diff"

    def heard_in(self, feedback: list[Feedback]) -> None:
        """The same, if an outsider has written in one of these threads."""
        if any(said.untrusted for piece in feedback for said in piece.earlier):
            self.heard_outsider()

    def notify(self, key: str, text: str) -> None:
        if all(notice.key != key for notice in self.notices):
            self.notices.append(Notice(key=key, text=text))
