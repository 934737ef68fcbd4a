"""Many tasks at once, while webhooks are dropped, repeated, delayed and reordered, and GitHub fails."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from autodev.app.testing.github import Refusal
from support.world import CODER, FIXER, PLANNER, REMARK, REVIEWER, approve, done, plan, send_back, write

pytestmark = pytest.mark.failing_jobs

TASKS = 200


@dataclass(frozen=True)
class Story:
    """The model of one task: what its maintainer does at the hand-over, and how everything must end up."""

    then: str | None
    state: str
    commits: int
    reviews: int
    notices: int = 0
    label: str | None = None


STORIES = {
    "merged": Story("merge", "COMPLETED", 1, 1),
    "left waiting": Story(None, "WAITING_HUMAN_REVIEW", 1, 1, label="autodev:review"),
    "red at first": Story("merge", "COMPLETED", 2, 1),
    "sent back": Story("merge", "COMPLETED", 2, 2),
    "rejected": Story("close", "CANCELLED", 1, 1),
    "called off": Story("cancel", "CANCELLED", 1, 1),
    "too large": Story(None, "FAILED", 0, 0, notices=1, label="autodev:failed"),
}


def script(model, name, title):
    model.script(PLANNER, plan(complexity="XL" if name == "too large" else "XS", files=[f"{title}.txt"]), about=title)
    first = "hello!\n" if name == "red at first" else "hello\n"
    model.script(CODER, write(first, f"{title}.txt"), done(), about=title)
    model.script(FIXER if name == "red at first" else CODER, write("hi\n", f"{title}.txt"), done(), about=title)
    if name == "sent back":
        model.script(REVIEWER, send_back("Shorter."), about=title)
    model.script(REVIEWER, approve(REMARK), about=title)


def blow(github, chance):
    def failing(rate, *refusals):
        async def hook(exchange):
            if chance.random() < rate:
                raise chance.choice(refusals)()

        return hook

    github.webhooks.fate = lambda event: chance.choices(["send", "drop", "repeat", "hold"], [6, 1, 1, 2])[0]
    github.before += [failing(0.03, lambda: Refusal(502), lambda: Refusal(500))]
    github.before += [failing(0.003, lambda: Refusal.secondary_limit(60))]
    github.after += [failing(0.03, lambda: Refusal(502))]


def pulls_of(issue):
    return [pull for pull in issue.repo.pulls if pull.head.startswith(f"autodev/{issue.number}-")]


def is_as_told(world, issue, story, *, just_now=False):
    wanted = ["auto-dev", *filter(None, [story.label])]
    branch_stays = story.commits > 0 and (story.then in (None, "cancel") or (just_now and story.then == "close"))
    branches = [name for name in issue.repo.branches if name.startswith(f"autodev/{issue.number}-")]
    return (issue.labels, len(branches), len(world.said(issue))) == (wanted, branch_stays, 1 + story.notices)


@pytest.mark.slow
@pytest.mark.timeout(3000)
async def test_every_task_ends_as_its_story_says_with_no_duplicate_effect(world):
    chance, github = random.Random(2), world.github
    busy = {"AUTODEV_CONCURRENCY": "8", "AUTODEV_MAX_OPEN_PULLS": str(TASKS)}
    await world.restart(AUTODEV_ALLOWED_REPOS="*/*", AUTODEV_CATCH_UP_SECONDS="300", **busy)
    repos = [world.repository(f"r{n}", owner=f"org{n % 5}", ci=False) for n in range(1 + TASKS // 10)]
    for repo in repos:
        repo.add_workflow("CI", {"lint": lambda files: ("hello!\n" not in files.values(), "error: no shouting")})
    blow(github, chance)
    stories = {}
    for number in range(TASKS):
        name, title = list(STORIES)[number % len(STORIES)], f"task-{number:03}"
        script(world.model, name, title)
        stories[world.labelled(chance.choice(repos), title=title)] = STORIES[name]

    waiting = {issue for issue, story in stories.items() if story.then}
    for _ in range(300):
        await world.wait(120)
        held = github.webhooks.held
        github.webhooks.release(*chance.sample(held, (len(held) + 1) // 2))
        if chance.random() < 0.2:
            github.expire_tokens()
        for issue in [issue for issue in stories if issue in waiting and "autodev:review" in issue.labels]:
            waiting.remove(issue)
            pull, then = pulls_of(issue)[0], stories[issue].then
            issue.comment("/autodev cancel") if then == "cancel" else getattr(pull, then)()
        if not (waiting or held) and all(is_as_told(world, *told, just_now=True) for told in stories.items()):
            break
    for seconds in (3600, 86400, 600, 600):  # A closed pull request keeps its branch for a day.
        await world.wait(seconds)

    for issue, story in stories.items():
        task, pulls = await world.task(issue), pulls_of(issue)
        assert (task.state, task.run, is_as_told(world, issue, story)) == (story.state, 1, True), task.reason
        assert [(len(pull.commits), len(pull.reviews), pull.comments) for pull in pulls] == [
            (story.commits, story.reviews, [])
        ][: bool(story.commits)]
    checks = Counter(run.external_id for repo in repos for run in repo.check_runs if run.name == "AutoDev review")
    assert list(checks.values()) == [1] * sum(story.reviews for story in stories.values())
    assert (
        max(Counter((request.system, request.opening, request.turn) for request in world.model.requests).values()) == 1
    )
    assert not [job for job in await world.retrying() if job["status"] == "dead"]
    assert sum(request.injected for request in github.requests) > TASKS
