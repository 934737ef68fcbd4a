"""The daily briefing. It is counted from the database, with no model and no request to GitHub."""

import functools
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from autodev.app import Context, Router
from autodev.app.core.logs import Redactor
from autodev.app.core.scope import Scope
from autodev.app.core.task import Endings, Json, RepositoryRef, State, Task
from autodev.app.framework.service import Service
from autodev.app.github.api import Hosts
from autodev.handlers.features.chat import mail, wording
from autodev.handlers.features.chat.messages import ChatMessage, bold, line, link, message
from autodev.handlers.features.chat.sending import deliver, once_per_delivery, post, redacted, send_to_each
from autodev.handlers.features.chat.settings import EVERYTHING, ChatSettings
from autodev.handlers.pipeline.per_repository import history_of
from autodev.handlers.pipeline.spending import charged
from autodev.handlers.task.budget import shared_caps
from autodev.handlers.task.data import REPAIR, RESOLVE, REVERT, TaskData
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views.spans import Span

WEEK = 7 * 86400
LINES = 5
MOST_TASKS = 300
MOST_REPOSITORIES = 1000

Parts = list[str | Span]

router = Router()


def _time(ctx: Context) -> str | None:
    settings = ctx.settings(ChatSettings)
    return settings.briefing_at if settings.briefing_to else None


@router.daily(_time)
async def send_briefing(ctx: Context) -> None:
    await send_to_each(dict.fromkeys(ctx.settings(ChatSettings).briefing_to), functools.partial(_send, ctx))


async def _send(ctx: Context, recipient: str) -> None:
    """Send the briefing to one recipient. A channel's is about its own repositories, and an e-mail about all."""
    service, settings, scope = ctx.service, ctx.settings(ChatSettings), Scope()
    if "@" not in recipient and not settings.may_show(recipient, [EVERYTHING]):
        active = await service.summaries.active(service.clock.now() - WEEK, MOST_REPOSITORIES)
        scope = Scope([each.id for each in active if settings.may_show(recipient, [each.name])])
    # From when it was due, so that one which is late leaves no gap.
    since = datetime.fromtimestamp(ctx.payload["due"], ctx.now.tzinfo) - timedelta(days=1)
    key = "briefing" if scope.repositories is None else f"briefing:{recipient}"
    written = await once_per_delivery(
        ctx, key, ChatMessage, lambda: compose(service, scope, ctx.now, since, quoting=False)
    )
    if "@" in recipient:
        letter = redacted(service, written)
        await deliver(ctx, recipient, lambda attempt: mail.send(settings, recipient, letter, ctx.now, attempt.mark))
    else:
        await post(ctx, recipient, written)


async def compose(
    service: Service, scope: Scope, now: datetime, since: datetime | None = None, *, quoting: bool = True
) -> ChatMessage:
    """Write the briefing. Unless `quoting`, it has titles, figures and links, and no text that may quote code."""
    since, redact = since or now - timedelta(days=1), service.redact
    web, start = Hosts(service.settings.github_url.rstrip("/")).web, since.timestamp()
    merged, merges = await service.summaries.ended(scope, start, State.COMPLETED, ReasonCode.MERGED, LINES)
    failed, failures = await service.summaries.ended(scope, start, State.FAILED, None, LINES)
    waiting, waits = await service.summaries.waiting(scope, LINES)
    week = await service.summaries.endings(scope, now.timestamp() - WEEK, (RESOLVE, REPAIR, REVERT))
    findings, found = await service.summaries.announced(scope, start, "autodev.finding", LINES)
    return message(
        bold(f"AutoDev briefing, {now:%A} {now.day} {now:%B}"),
        f"\nSince {since:%a %H:%M} ({now.tzinfo}).",
        *_section("Merged", [wording.listed(redact, task, web) for task in merged], merges),
        *_section("Waiting", [wording.listed(redact, task, web, wording.waiting_for(task)) for task in waiting], waits),
        *_section("Failed", [wording.listed(redact, task, web, task.reason * quoting) for task in failed], failures),
        *await _spend(service, scope, start),
        *_success(week),
        *_section("Recurring failures", await _recurring(service, week, quoting)),
        *_decisions(redact, await service.summaries.changed(scope, start, MOST_TASKS), start, web, quoting),
        *_section("Research and QA findings", [_finding(redact, each, quoting) for each in findings], found),
    )


def _finding(redact: Redactor, payload: Json, quoting: bool) -> Parts:
    if not quoting:
        return [f"\n- {payload['kind']}: ", wording.finding(payload)]
    title, summary = line(redact, payload["title"], 60), line(redact, payload["summary"], 100)
    return [f"\n- {payload['kind']}: ", link(title, payload["url"]), f": {summary}"]


def more(count: int) -> str:
    return f"\n- and {count} more" if count > 0 else ""


def _section(title: str, lines: Sequence[Parts], count: int | None = None) -> Parts:
    count = len(lines) if count is None else count
    if not count:
        return ["\n\n", bold(title), ": none"]
    return ["\n\n", bold(f"{title} ({count})"), *(part for each in lines[:LINES] for part in each), more(count - LINES)]


async def _spend(service: Service, scope: Scope, since: float) -> Parts:
    """The section on spend. The overall caps tell of every repository, so a briefing on some shows only theirs."""
    settings, now = service.settings_of(BotSettings), service.clock.now()
    spent = await service.summaries.spent(scope, since)
    if scope.repositories is None:
        caps = dict(zip(("this month", "today"), shared_caps(settings, None, now), strict=True))
    else:
        active = await service.summaries.active(now - WEEK, MOST_REPOSITORIES)
        latest = [each for each in active if each.id in scope.repositories][:LINES]
        caps = {f"today in {each.name}": shared_caps(settings, each.id, now)[-1] for each in latest}
    left = [
        f"\n- ${max(cap.usd - used, 0):.2f} of ${cap.usd:.2f} is left {when} (UTC)"
        for when, (cap, used) in zip(caps, await charged(service, list(caps.values())), strict=True)
    ]
    return ["\n\n", bold("Spend"), f": ${spent:.2f}", *left]


def _success(week: Sequence[Endings]) -> Parts:
    """The section on the success rate. Cancelled tasks are left out, since they say nothing of the work."""
    merged = sum(each.tasks for each in week if each.reason_code == ReasonCode.MERGED)
    closed = sum(each.tasks for each in week if each.reason_code == ReasonCode.PULL_CLOSED)
    failed = sum(each.tasks for each in week if each.state == State.FAILED)
    ended = merged + closed + failed
    rate = ended and f"{merged / ended:.0%} ({merged} merged, {closed} closed unmerged, {failed} failed)"
    return ["\n\n", bold("Success over seven days"), f": {rate or 'no task has ended'}"]


async def _recurring(service: Service, week: Sequence[Endings], quoting: bool) -> list[Parts]:
    """The recurring failures of the repositories where most went wrong this week."""
    failures: Counter[RepositoryRef] = Counter()
    for each in week:
        if each.repository and (each.state == State.FAILED or each.reason_code == ReasonCode.PULL_CLOSED):
            failures[each.repository] += each.tasks
    return [
        [f"\n- {repository.name}: {line(service.redact, failure, 120) if quoting else 'see the dashboard'}"]
        for repository, _ in failures.most_common(LINES)
        for failure in (await history_of(service, repository)).recurring_failures[: 2 if quoting else 1]
    ]


def _decisions(redact: Redactor, tasks: Sequence[Task], since: float, web: str, quoting: bool) -> Parts:
    """The section on people's rulings, and then the policy's decisions, the riskiest first."""
    rulings, scored = [], []
    for task in tasks:
        governance = TaskData.of(task).governance
        for ruling in governance.rulings:
            if ruling.at >= since:
                verdict = f"{ruling.about} {'approved' if ruling.approved else 'rejected'} by {ruling.by}"
                why = f": {ruling.reason}" if quoting and ruling.reason else ""
                rulings.append(wording.listed(redact, task, web, verdict + why))
        if (decision := governance.decision) and task.started_at >= since:
            scores = f"risk {decision.scores.risk}, complexity {decision.scores.complexity}, {decision.tier} model"
            scored.append((-decision.scores.risk, wording.listed(redact, task, web, scores)))
    return _section("Governance decisions", [*rulings, *(each for _, each in sorted(scored, key=lambda row: row[0]))])
