"""Setting and dropping goals, and deciding whether a cycle is worth the director's cost."""

from autodev.app import Context, Router
from autodev.app.core.errors import Declined
from autodev.app.core.task import RepositoryRef, Subject, Task
from autodev.app.framework.errors import ConfigError
from autodev.app.framework.router import Announces, OnlyForLabel
from autodev.app.framework.service import Service
from autodev.app.framework.timing import Aligned
from autodev.app.github.models import Issue
from autodev.app.github.repository import Repository
from autodev.app.ops.housekeeping.retention import Need
from autodev.handlers.features.goals import admission, standing, words
from autodev.handlers.features.goals.board import (
    DIRECTION,
    LABEL,
    MAX_GOALS,
    Board,
    Goal,
    board_of,
    boards,
    cycle_key,
    edit,
)
from autodev.handlers.features.goals.cycle import direct
from autodev.handlers.features.goals.settings import GoalSettings
from autodev.handlers.pipeline import kinds, request, stale_reads
from autodev.handlers.pipeline.history import history_of
from autodev.handlers.pipeline.hooks import ReservedLabel
from autodev.handlers.pipeline.starting import (
    Authorisation,
    NotAWriter,
    TaskRequest,
    authorise,
    config_of,
    is_outsider,
    start_task,
)
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import AuthorisedRequest

# No issue has this number.
IN_LINE = 2**31 - 1

router = Router()
router.supply(ReservedLabel(LABEL))
router.supply(kinds.single_step_kind(DIRECTION, direct))


@router.on("issues.labeled")
async def set_goal(ctx: Context) -> None:
    service, repo, issue = ctx.service, ctx.repo, Issue.model_validate(ctx.payload["issue"])
    if not (ctx.sender and await _may_set_goal(ctx, ctx.sender)):
        await standing.drop(service, repo, issue.number, words.RELABELLED)  # Its removal may have gone unseen.
        await standing.stop_if_aimless(service, repo)
        return
    if not await stale_reads.still_holds(ctx, lambda now: not standing.why_ended(now), "goal"):
        return
    asked, outsider = await request.of_issue(repo, issue), await is_outsider(repo, issue.user, ctx.sender)
    goal = Goal(number=issue.number, title=asked.title, body=asked.body, by=ctx.sender, outsider=outsider)

    def add(board: Board) -> None:
        if goal.number in board.goals or len(board.goals) < MAX_GOALS:
            board.goals[goal.number] = goal

    if goal.number not in (await edit(service, repo.ref, add)).goals:
        await ctx.comment(words.TOO_MANY)
        return
    await standing.report(service, repo)
    await _call_for_cycle(service, repo.ref, ctx.delivery_id)


router.supply(OnlyForLabel(set_goal, LABEL), Announces(["goal_cycle"], private=True))


async def _may_set_goal(ctx: Context, person: str) -> bool:
    """Says why not, except to a stranger on a public repository."""
    try:
        await authorise(ctx.service, ctx.repo, person)
    except NotAWriter:
        if ctx.private:
            await ctx.comment(words.NEEDS_WRITE)
    except Declined as refusal:
        await ctx.comment(str(refusal))
    else:
        return True
    return False


@router.on("issues.unlabeled", "issues.closed", "issues.deleted", "issues.transferred")
async def drop_goal(ctx: Context) -> None:
    is_goal = (await board_of(ctx.service, ctx.repo.ref)).knows(ctx.number)
    if not is_goal:
        return
    why = standing.why_ended(await ctx.repo.issues.get(ctx.number))
    if bool(why) != bool(standing.why_ended(stale_reads.issue_in_event(ctx))):
        stale_reads.wait_for_github(ctx, "goal")
    if why:
        await standing.drop(ctx.service, ctx.repo, ctx.number, why)
        await standing.stop_if_aimless(ctx.service, ctx.repo)


async def _call_for_cycle(service: Service, repository: RepositoryRef, cause: object) -> None:
    """As an event about the repository, it is retried, and obeys the kill switch and AUTODEV_ALLOWED_REPOS."""
    # One number for all, since the events of one number are handled one at a time.
    await service.announce("goal_cycle", f"{repository.id}:{cause}", {"issue": {"number": IN_LINE}}, repository)


@router.every(lambda ctx: Aligned(ctx.service.settings_of(GoalSettings).cycle))
async def call_for_cycles(ctx: Context) -> None:
    cycle = ctx.service.settings_of(GoalSettings).cycle_at(max(ctx.now.timestamp(), ctx.payload["due"]))
    for board in await boards(ctx.service):
        if board.goals:
            await _call_for_cycle(ctx.service, board.repository, cycle)


@router.on("autodev.goal_cycle")
async def consider_goals(ctx: Context) -> None:
    """Starts the director at most once in a cycle, and only if something could come of it."""
    service, repository = ctx.service, ctx.repo.ref
    cycle = service.settings_of(GoalSettings).cycle_at(service.clock.now())
    last = (await board_of(service, repository)).cycle
    if any(task.state.live or last == cycle for task in await service.tasks.about(cycle_key(repository, last))):
        return None
    repo = service.github.repository(await service.tasks.relocate(repository))
    try:
        effective = await config_of(service, repo)
    except ConfigError as error:
        return await _rest(service, repo, words.bad_config(error))
    for goal in (await board_of(service, repo.ref)).goals.values():
        await standing.still_holds(service, repo, effective, goal)
    if not (board := await standing.follow_up(service, repo)).goals:
        return None
    if why := await _why_rest(service, repo, effective.config, board):
        return await _rest(service, repo, why)
    await edit(service, repo.ref, lambda board: setattr(board, "cycle", cycle))
    asked = AuthorisedRequest(title=f"Propose work towards {', '.join(f'#{number}' for number in board.goals)}")
    key, allowed = cycle_key(repo.ref, cycle), Authorisation(next(iter(board.goals.values())).by, effective)
    await start_task(service, TaskRequest(DIRECTION, Subject(key, repo.ref), allowed, key, asked))
    return None


async def _why_rest(service: Service, repo: Repository, config: Config, board: Board) -> str | None:
    settings, room = service.settings_of(GoalSettings), await standing.room_in(service, board)
    if not room.places:
        return words.PILED_UP if settings.max_open_proposals else words.TURNED_OFF
    cheapest = admission.price("coder", "XS", await history_of(service, repo.ref), room.task_usd)
    if room.usd < settings.max_director_usd + cheapest:
        return words.NO_MONEY
    tip = await repo.git.head(config.base_branch or (await repo.info()).default_branch)
    if tip is None:
        return words.NO_COMMIT
    return words.UNCHANGED if standing.outlook(board, tip) == board.fruitless else None


async def _rest(service: Service, repo: Repository, why: str) -> None:
    await edit(service, repo.ref, lambda board: setattr(board, "note", why))
    await standing.report(service, repo)


async def _is_followed(service: Service, task: Task) -> bool:
    """Whether a goal still waits for this task's outcome, so that housekeeping must keep it."""
    repository, number = task.subject.repository, task.subject.number
    pieces = (await board_of(service, repository)).pieces if repository and number else []
    return any(piece.number == number and not piece.closed for piece in pieces)


router.supply(Need(_is_followed))
