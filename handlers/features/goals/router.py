"""Setting and dropping goals, and deciding whether a cycle is worth the director's cost."""

from autodev.app import Context, Router
from autodev.app.core.errors import ConfigError, Ignored
from autodev.app.core.task import RepositoryRef, Subject, Task
from autodev.app.framework.router import Announces, OnlyIf
from autodev.app.framework.service import Service
from autodev.app.framework.timing import Aligned
from autodev.app.github.models import Issue
from autodev.app.ops.housekeeping.retention import KeepTask
from autodev.handlers.features.goals import admission, wording
from autodev.handlers.features.goals.cycle import run_cycle
from autodev.handlers.features.goals.data import DIRECTION, LABEL, MAX_GOALS, Backlog, Goal, GoalSettings
from autodev.handlers.features.goals.progress import Goals, all_backlogs, inputs_hash, load_backlog, why_ended
from autodev.handlers.pipeline import kinds, request, stale_reads
from autodev.handlers.pipeline.hooks import ReservedLabel
from autodev.handlers.pipeline.per_repository import history_of
from autodev.handlers.pipeline.starting import (
    Authorisation,
    TaskRequest,
    authorise_labeller,
    config_of,
    is_outsider,
    start_task,
)
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import AuthorisedRequest

# No issue has this number.
QUEUE_NUMBER = 2**31 - 1

router = Router()
router.supply(ReservedLabel(LABEL))
router.supply(kinds.single_step_kind(DIRECTION, run_cycle))


@router.on("issues.labeled")
async def set_goal(ctx: Context) -> None:
    goals, repo, issue = Goals(ctx.service, ctx.repo), ctx.repo, Issue.model_validate(ctx.payload["issue"])
    try:
        person = (await authorise_labeller(ctx, wording.NEEDS_WRITE)).person
    except Ignored:
        await goals.drop(issue.number, wording.RELABELLED)  # Its removal may have gone unseen.
        await goals.cancel_cycle_if_none_left()
        raise
    await stale_reads.require_current(ctx, lambda now: not why_ended(now), "goal")
    asked, outsider = await request.of_issue(repo, issue), await is_outsider(repo, issue.user, person)
    goal = Goal(number=issue.number, title=asked.title, body=asked.body, by=person, outsider=outsider)

    def add(backlog: Backlog) -> None:
        if goal.number in backlog.goals or len(backlog.goals) < MAX_GOALS:
            backlog.goals[goal.number] = goal

    if goal.number not in (await goals.update(add)).goals:
        await ctx.comment(wording.TOO_MANY)
        raise Ignored(wording.TOO_MANY)
    await goals.report()
    await _request_cycle(ctx.service, repo.ref, ctx.delivery_id)


router.supply(OnlyIf(set_goal, lambda event: event.label == LABEL), Announces(["goal_cycle"], private=True))


@router.on("issues.unlabeled", "issues.closed", "issues.deleted", "issues.transferred")
async def drop_goal(ctx: Context) -> None:
    goals = Goals(ctx.service, ctx.repo)
    if not (await goals.load()).knows(ctx.number):
        raise Ignored
    why = why_ended(await ctx.repo.issues.get(ctx.number))
    if bool(why) != bool(why_ended(stale_reads.issue_in_event(ctx))):
        stale_reads.wait_for_github(ctx, "goal")
    if not why:
        raise Ignored
    await goals.drop(ctx.number, why)
    await goals.cancel_cycle_if_none_left()


async def _request_cycle(service: Service, repository: RepositoryRef, cause: object) -> None:
    """Send the event for a cycle, which is thus retried, and obeys the kill switch and AUTODEV_ALLOWED_REPOS."""
    # One number for all, since the events of one number are handled one at a time.
    await service.announce("goal_cycle", f"{repository.id}:{cause}", {"issue": {"number": QUEUE_NUMBER}}, repository)


@router.every(lambda ctx: Aligned(ctx.service.settings_of(GoalSettings).cycle))
async def call_for_cycles(ctx: Context) -> None:
    cycle = ctx.service.settings_of(GoalSettings).cycle_at(max(ctx.now.timestamp(), ctx.payload["due"]))
    for backlog in await all_backlogs(ctx.service):
        if backlog.goals:
            await _request_cycle(ctx.service, backlog.repository, cycle)


@router.on("autodev.goal_cycle")
async def consider_goals(ctx: Context) -> None:
    """Start the director, at most once in a cycle, and only if something could come of it."""
    service, goals = ctx.service, Goals(ctx.service, ctx.repo)
    cycle, last = service.settings_of(GoalSettings).cycle_at(service.clock.now()), (await goals.load()).cycle
    if any(task.state.live or last == cycle for task in await service.tasks.about(goals.cycle_key(last))):
        raise Ignored("This cycle has had its run.")
    goals = Goals(service, service.github.repository(await service.tasks.relocate(ctx.repo.ref)))
    try:
        effective = await config_of(service, goals.repo)
    except ConfigError as error:
        return await goals.skip_cycle(wording.bad_config(error))
    for goal in (await goals.load()).goals.values():
        await goals.recheck(goal, effective)
    if not (backlog := await goals.follow_up()).goals:
        return None
    if why := await _why_skip(goals, effective.config, backlog):
        return await goals.skip_cycle(why)
    await goals.update(lambda backlog: setattr(backlog, "cycle", cycle))
    asked = AuthorisedRequest(title=f"Propose work towards {', '.join(f'#{number}' for number in backlog.goals)}")
    key, allowed = goals.cycle_key(cycle), Authorisation(next(iter(backlog.goals.values())).by, effective)
    await start_task(service, TaskRequest(DIRECTION, Subject(key, goals.repo.ref), allowed, key, asked))
    return None


async def _why_skip(goals: Goals, config: Config, backlog: Backlog) -> str | None:
    service, repo = goals.service, goals.repo
    settings, room = service.settings_of(GoalSettings), await goals.capacity_left(backlog)
    if not room.places:
        return wording.PILED_UP if settings.max_open_proposals else wording.TURNED_OFF
    cheapest = admission.expected_cost("coder", "XS", await history_of(service, repo.ref), room.task_usd)
    if room.usd < settings.max_director_usd + cheapest:
        return wording.NO_MONEY
    tip = await repo.git.head(config.base_branch or (await repo.info()).default_branch)
    if tip is None:
        return wording.NO_COMMIT
    return wording.UNCHANGED if inputs_hash(backlog, tip) == backlog.fruitless else None


async def _is_followed(service: Service, task: Task) -> bool:
    """Whether a goal still waits for this task's outcome, so that housekeeping must keep it."""
    repository, number = task.subject.repository, task.subject.number
    pieces = (await load_backlog(service, repository)).pieces if repository and number else []
    return any(piece.number == number and not piece.closed for piece in pieces)


router.supply(KeepTask(_is_followed))
