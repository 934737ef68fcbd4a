"""`deliver`: check what `solve` left, and open its pull request, once. No code of the repository runs here."""

from pathlib import Path

from autodev.agents.guards import check_diff
from autodev.agents.workspace import Checkout, GitError
from autodev.app.cli.terminal import say
from autodev.app.core.errors import Failure, Refused
from autodev.app.github import text
from autodev.app.github.models import Pull
from autodev.handlers.cli.action import proposal
from autodev.handlers.cli.action.issue import Labelled, authorised, open_repository, workspaces_of
from autodev.handlers.cli.action.proposal import Proposal
from autodev.handlers.cli.action.runner import Runner
from autodev.handlers.destinations.exposure import services
from autodev.handlers.pipeline.request import as_asked
from autodev.handlers.pipeline.steps.deliver import Cause
from autodev.handlers.task.data import Branch, TaskData
from autodev.handlers.task.exposure import unaccepted
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import exposure, foreign
from autodev.handlers.views import pull as pull_view
from autodev.handlers.views import workflow as view
from autodev.handlers.views.markdown import broken_rules, joined


async def deliver(runner: Runner) -> None:
    async with open_repository(runner) as repo:
        if not (asked := await authorised(runner, repo)):
            return
        try:
            pull = await repo.pulls.from_branch(asked.branch) or await _open(runner, asked)
        except (Failure, Refused) as error:
            await repo.comments.keep(asked.issue.number, asked.branch, view.stopped(str(error), _run_url(runner)), None)
            raise
    say(opened := f"The pull request is #{pull.number}.")
    runner.summarise(opened)
    runner.set_output("pull-request", pull.number)


def _run_url(runner: Runner) -> str:
    return "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(runner.environ)


async def _open(runner: Runner, asked: Labelled) -> Pull:
    found, patch = proposal.read(Path(runner.input("result")))
    await _offer_workflow_patches(asked, found)
    if found.problem or not (found.plan and found.commits and found.proof):
        raise Failure(found.problem or view.NO_CHANGE)
    head = await _push(asked, found, await _checked(runner, asked, found, patch))
    found.proof.evidence.base, found.proof.evidence.head = found.base, head
    work = found.model_dump(include={"plan", "proof", "bug", "notes"}) | {"branch": Branch(commits=found.commits)}
    data = TaskData.model_validate({"request": as_asked(asked.issue), "config": asked.config, **work})
    section = view.section(data, asked.issue.number, asked.writer, _run_url(runner))
    body = pull_view.body(section, await asked.github.pull_template(found.base), [])
    fields = {"branch": asked.branch, "base": asked.base_name, "title": pull_view.title(data), "body": body}
    try:
        return await asked.github.repo.pulls.open_once(**fields, draft=True)
    except Refused as refusal:
        if Cause.of(refusal) != Cause.NO_DRAFTS:
            raise Failure(joined(str(refusal), view.MAY_NOT_OPEN if refusal.status == 403 else "")) from refusal
        return await asked.github.repo.pulls.open_once(**fields, draft=False)


async def _offer_workflow_patches(asked: Labelled, found: Proposal) -> None:
    """They go on the issue, since they may be all that was needed."""
    for position, patch in enumerate(found.workflow_patches):
        key, said = f"{asked.branch}:workflow:{position}", foreign.workflow_patch(patch)
        await asked.github.repo.comments.once(asked.issue.number, key, said)


async def _checked(runner: Runner, asked: Labelled, found: Proposal, patch: bytes) -> Checkout:
    """The patch on its base, once this job's own guards have passed both."""
    mirror, tip = asked.github.mirror, await asked.base_tip()
    # Any other commit, such as a fork's, would bring changes that no guard has seen.
    if not (await mirror.has(found.base) and await mirror.is_ancestor(found.base, tip)):
        raise Failure(view.foreign_base(asked.base_name))
    try:
        checkout = await workspaces_of(runner).checkout("deliver", mirror, found.base, patch=patch)
    except GitError as error:
        raise Failure(view.NO_FIT) from error
    diff, rules = await checkout.diff(), asked.config.rules(BotSettings.load(runner.environ))
    if broken := check_diff(diff, rules, planned=[path for file in diff.files for path in file.paths]):
        raise Failure(f"The change breaks the repository's rules:\n{broken_rules(broken)}")
    if not diff.files:
        raise Failure(view.NO_CHANGE)
    # GitHub starts no workflow for a workflow's push, but other services run it unread.
    others = services.configured([*await mirror.files(tip), *await checkout.files()])
    if reached := unaccepted(others, asked.config.ci_secrets):
        raise Failure(view.other_ci(exposure.line(reached, asked.config.ci_secrets)))
    return checkout


async def _push(asked: Labelled, found: Proposal, checkout: Checkout) -> str:
    """The branch's commit. An earlier attempt may have pushed it, and then failed to open the pull request."""
    github, signoff = asked.github, asked.config.signoff
    if head := await github.tip(asked.branch):
        if await github.mirror.tree(head) != await checkout.snapshot():
            raise Failure(view.branch_taken(asked.branch))
        return head
    if signoff is None:
        signoff = await github.mirror.read(found.base, ".github/dco.yml", 1) is not None
    message = text.commit_message(text.cut(joined(*(commit.message for commit in found.commits)), 10_000))
    head = await github.commit(checkout, message, [found.base], signoff=signoff)
    await github.repo.git.create_branch(asked.branch, head)
    return head
