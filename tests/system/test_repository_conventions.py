"""Configuration, templates, reviewers, the merge queue, and leaving no litter."""

import pytest

from autodev.app.runtime.telemetry import catalogue
from autodev.app.store import kill_switch
from autodev.app.testing.model import finish, http_error
from autodev.handlers.views import ignored
from support.api import Api
from support.world import (
    CODER,
    FIXER,
    PLANNER,
    answered,
    done,
    plan,
    write,
)

pytestmark = pytest.mark.no_test_command

DAY = 86400
ONLY_PLANS = "approval: plan\n"
TEMPLATE = "<!-- Thanks! -->\r\n## Why\r\n\r\n## Checklist\r\n- [ ] I signed the CLA\r\n- [x] I tested by hand\r\n"
ANSWERS = [{"heading": "## Why", "text": "It was misspelt."}, {"heading": "Checklist", "text": "- [x] I signed"}]


def assert_template_is_filled(pull):
    assert "## Why\n\nIt was misspelt." in pull.body
    assert "- [ ] I signed the CLA\n- [ ] I tested by hand" in pull.body
    assert "[x]" not in pull.body


async def test_the_repositorys_file_overlays_the_organisations_whose_template_is_filled(world):
    organisation = "label: Robot\ndraft: false\ncommit_format: '[{type}] {subject}'\nblocked_paths: [other.txt]\n"
    world.github.create_repository(
        ".github", {".github/autodev.yml": organisation, ".github/PULL_REQUEST_TEMPLATE.md": TEMPLATE}
    )
    repo = world.repository(config="commit_format: 'Fixed #{issue} -- {subject}'\nblocked_paths: docs/\nsignoff: yes\n")
    world.model.script(PLANNER, plan(files=["other.txt", "docs/a.md"]), plan())
    world.model.script(CODER, write("hello\n"), done(template=ANSWERS), about="I signed the CLA")
    issue = world.labelled(repo)
    assert await world.state(issue) is None
    issue.label("robot")
    await world.until(issue, "WAITING_TESTS")

    assert all(path in world.asked(PLANNER)[1].latest for path in ("other.txt", "docs/a.md"))
    [commit] = repo.pulls[0].commits
    assert not repo.pulls[0].draft
    assert "#1 -- correct the greeting\n\nSigned-off-by: autodev[bot] <" in commit.message
    assert_template_is_filled(repo.pulls[0])


async def test_a_wrong_file_is_explained_on_the_issue(world):
    issue = world.labelled(config="max_file: 9\n", tested=True)
    assert await world.state(issue) is None
    [said] = world.said(issue)
    assert ".github/autodev.yml, line 2: there is no key `max_file`. The nearest is `max_files`" in said
    assert "line 2" in await world.command(issue, "/autodev run")


async def test_no_file_is_needed_and_any_default_branch_will_do(world):
    repo = world.github.create_repository("bare", {"greeting.txt": "helo\n"}, default_branch="release/1.x")
    issue, pull = await world.handed_over(repo)
    assert pull.base == "release/1.x"
    assert "No test command was found" in pull.body
    assert "CI did not run" in world.status(issue)


async def test_labelling_many_issues_reads_the_configuration_seldom_and_the_trigger_still_starts(world):
    repo = world.repository(config=ONLY_PLANS)
    issues = [repo.open_issue(f"Issue {number}") for number in range(60)]
    await world.settle()
    asked = len(world.github.requests)
    for issue in issues:
        issue.label("bug")
    issues[0].label("auto-dev")
    assert await world.state(issues[0]) == "PAUSED"
    assert sum(each.matches("GET", "autodev.yml$") for each in world.github.requests[asked:]) < 45
    repo.push(repo.default_branch, {".github/autodev.yml": f"{ONLY_PLANS}label: bug\n"})
    await world.wait(2)
    (late := repo.open_issue("Fix the greeting")).label("bug")
    assert await world.state(late) == "PAUSED"


async def test_a_backlog_of_other_labels_and_other_commits_results_is_ignored_in_batches(world, monkeypatch):
    monkeypatch.setattr("autodev.app.runtime.node.SHORT_SLOTS", 2)  # Those that start together each run.
    await world.harness.start()
    repo, service = world.repository(config=ONLY_PLANS), world.harness.service
    issues = [repo.open_issue(f"Issue {number}") for number in range(20)]
    await world.settle()
    await service.database.write(kill_switch.pause, None, world.clock.now())
    for number, issue in enumerate(issues):
        issue.label("auto-dev" if number == 15 else "bug")
        repo.add_status(repo.default_branch, f"job {number}", "success")
    await world.settle()
    await service.database.write(kill_switch.resume, kill_switch.EVERYTHING, world.clock.now() - 1)
    before = service.telemetry.counts.copy()

    assert await world.state(issues[15]) == "PAUSED"
    [handled] = catalogue.JOBS.of(1, "handle", "done")
    assert service.telemetry.counts[handled] - before[handled] < 20
    listed = await Api(world.harness).get("/api/deliveries?status=ignored&limit=100")
    reasons = [each["reason"] for each in listed]
    assert (reasons.count(ignored.other_label("bug")), reasons.count(ignored.NO_TASK_OF_COMMIT)) == (19, 20)


async def test_a_label_that_was_just_turned_away_starts_a_task_once_it_is_the_trigger(world):
    repo = world.repository()
    (first := repo.open_issue("One")).label("robot")
    assert await world.state(first) is None
    repo.push(repo.default_branch, {".github/autodev.yml": f"{ONLY_PLANS}label: robot\n"})
    (second := repo.open_issue("Two")).label("robot")
    assert await world.state(second) == "PAUSED"


async def test_trigger_opened_starts_writers_issues_only(world):
    repo = world.repository(config=f"{ONLY_PLANS}trigger: opened\n", private=False)
    theirs, ours = repo.open_issue("One", by="stranger"), repo.open_issue("Two")
    assert (await world.state(theirs), await world.state(ours)) == (None, "PAUSED")


async def test_allowed_teams(world):
    repo = world.repository(config=f"{ONLY_PLANS}allowed_teams: ['@acme/core']\n")
    world.github.add_team("core", ["lead"])
    repo.set_role("lead", "write")
    issue = repo.open_issue("Fix the greeting")
    assert "cannot read teams" in await world.command(issue, "/autodev run", by="lead")
    repo.installation.accept_permissions({**repo.installation.permissions, "members": "read"})
    await world.wait(3600)
    assert "only members of `acme/core`" in await world.command(issue, "/autodev run")
    world.model.script(PLANNER, finish(question="Which?"))
    await world.command(issue, "/autodev run", by="lead")
    assert "only members of" in await world.command(issue, f"@{world.github.slug} The first one.")
    assert (await world.state(issue), len(world.asked(PLANNER))) == ("PAUSED", 1)


async def test_base_branch_and_a_missing_one(world):
    repo = world.repository(config="base_branch: develop\n")
    issue = world.labelled(repo)
    await world.until(issue, "FAILED")
    assert "The branch `develop` does not exist" in world.said(issue)[-1]
    repo.push("develop", {"other.txt": "next\n"})
    await world.command(issue, "/autodev retry")
    assert (repo.pulls[0].base, repo.read(repo.pulls[0].head, "other.txt")) == ("develop", "next\n")


async def test_a_dry_run_shows_the_diff_and_pushes_nothing(world):
    issue = world.labelled(config="dry_run: true\nmax_files: 1000\n")
    await world.until(issue, "COMPLETED")
    assert all(text in world.status(issue) for text in ("+hello", "dry run", "above the operator's ceiling, so 25"))
    assert (list(issue.repo.branches), issue.state) == (["main"], "open")


async def test_the_template_and_the_dco_app_are_obeyed_and_later_only_autodevs_section_changes(world):
    world.model.script(CODER, write("hello\n"), done(template=ANSWERS), about="I signed the CLA")
    _, pull = await world.drafted(files={".github/PULL_REQUEST_TEMPLATE.md": TEMPLATE, ".github/dco.yml": ""})
    assert_template_is_filled(pull)
    author = pull.commits[0].author
    assert pull.commits[0].message.strip().endswith(f"Signed-off-by: {author.name} <{author.email}>")

    pull.edit(body="A note on top.\n" + pull.body.replace("[ ] I signed", "[x] I signed"))
    outside = pull.body.split("<!-- autodev:end -->")[1]
    world.model.script(CODER, write("Hello\n"), answered)
    await world.command(pull, "/autodev fix A capital")
    assert "fix: revise" in pull.body
    assert pull.body.startswith("A note on top.\n")
    assert pull.body.endswith(outside)


async def test_reviewers_are_asked_only_at_the_hand_over_and_a_required_review_cannot_be_the_requesters(world):
    repo = world.repository(config="reviewers: [lead, acme/core, nobody-here]\n")
    repo.installation.accept_permissions({**repo.installation.permissions, "members": "read"})
    world.github.add_team("core", ["lead"])
    for name in ("lead", "acme/core"):
        repo.set_role(name, "write")
    repo.require_reviews()
    issue, pull = await world.drafted(repo)
    assert (pull.requested_reviewers, pull.requested_teams) == ([], [])
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (pull.requested_reviewers, pull.requested_teams) == (["lead"], ["core"])
    assert "`nobody-here`" in world.said(pull)[0]

    for reviewer, state in (("maintainer", "pending"), ("lead", "success")):
        pull.approve(by=reviewer)
        await world.settle()
        assert world.commit_status(pull, "autodev/approval") == state


async def test_independent_approval_is_safe_to_require_everywhere(world):
    repo = world.repository(config="independent_approval: true\n")
    repo.require_checks("autodev/approval", "autodev", "lint")
    repo.set_role("lead", "write")
    repo.push("feature", {"other.txt": "mine\n"})
    theirs = repo.open_pull("feature")
    _, pull = await world.handed_over(repo)

    async def after(action):
        action()
        await world.settle()
        return world.commit_status(pull, "autodev/approval")

    assert world.commit_status(theirs, "autodev/approval") == "success"
    assert await after(pull.approve) == "pending"
    assert await after(lambda: pull.approve(by="stranger")) == "pending"
    assert await after(lambda: pull.approve(by="lead")) == "success"
    assert await after(lambda: pull.push({"other.txt": "slipped in\n"})) == "pending"

    world.model.script(CODER, write("Hello\n"), answered)
    await world.command(pull, "/autodev fix A capital", by="lead")
    assert len(pull.commits) == 3
    assert await after(lambda: pull.approve(by="lead")) == "pending", "whoever dictates a change is not independent"


async def test_independent_approval_does_not_block_the_merge_queue(world):
    repo = world.repository(config="independent_approval: true\n")
    group = repo.push("gh-readonly-queue/main/pr-1-abc", {"other.txt": "queued\n"})
    repo.push("feature", {"other.txt": "no pull request yet\n"})
    await world.settle()
    assert [(status.sha, status.state) for status in repo.statuses] == [(group.sha, "success")]


async def test_an_ejection_from_the_queue_is_fixed_but_an_approved_pull_request_gets_no_push_unasked(world):
    issue, pull = await world.handed_over()
    issue.repo.push("main", {"other.txt": "wants hi\n"})
    pull.enqueue()
    await world.settle()
    world.model.script(FIXER, write("hi\n"), done("fix: agree with main"))
    pull.eject("error: other.txt wants hi")
    await world.settle()
    assert "other.txt wants hi" in world.asked(FIXER)[0].opening
    assert [issue.repo.read(pull.head, path) for path in ("greeting.txt", "other.txt")] == ["hi\n", "wants hi\n"]

    await world.until(issue, "WAITING_HUMAN_REVIEW")
    pull.approve()
    issue.repo.add_run(pull.head, "Nightly", {"slow": "failure"}, log="error: too slow")
    await world.wait(3600)
    assert ["fails `slow`, but it is approved" in said for said in world.said(pull)] == [True]
    assert (len(world.conversations(FIXER)), world.commit_status(pull)) == (1, "failure")

    world.model.script(FIXER, write("yo\n"), done("perf: shorten"))
    await world.command(pull, "/autodev fix")
    assert issue.repo.read(pull.head, "greeting.txt") == "yo\n"


async def test_a_model_that_refuses_the_key_ends_in_a_plain_statement(world):
    world.model.script(PLANNER, http_error(401, "invalid x-api-key"))
    issue = world.labelled()
    await world.until(issue, "FAILED")
    assert "The planner did not finish." in world.said(issue)[-1]
    assert "key" in world.said(issue)[-1]


async def test_one_reminder_after_seven_idle_days_and_no_paid_work_after_fourteen(world):
    issue, pull = await world.handed_over()
    await world.wait(6 * DAY)
    assert world.said(pull) == []
    for _ in range(3):
        await world.wait(3 * DAY)
        assert ["waited for seven days" in said for said in world.said(pull)] == [True]

    issue.repo.push("main", {"greeting.txt": "howdy\n"})
    await world.wait(DAY)
    assert "conflicts with its base, but nobody has touched it for fourteen days" in world.said(pull)[1]
    assert world.asked(FIXER) == []


@pytest.mark.settings(AUTODEV_MAX_COST_USD="0.001", AUTODEV_MAX_COST_USD_CEILING="5")
@pytest.mark.faults
async def test_a_pause_in_the_middle_of_a_step_gets_one_reminder_too(world):
    world.model.script(PLANNER, plan(question="Which greeting?"), about="question")
    issues = {}
    for kind in ("plan", "diff", "question", "budget"):
        repo = world.repository(kind, config=f"approval: {kind}\n" if kind in ("plan", "diff") else "")
        issues[kind] = issue = world.labelled(repo, title=f"Wait for a {kind}")
        await world.until(issue, "PAUSED")
        if kind != "budget":
            await world.command(issue, "/autodev budget 5")
        assert (await world.data(issue)).pause.kind == kind

    async def reminders(days):
        for _ in range(days // 2):
            await world.wait(2 * DAY)
        reminder = "@maintainer This task has waited for seven days"
        return [sum(reminder in said for said in world.said(issue)) for issue in issues.values()]

    assert [await reminders(6), await reminders(2), await reminders(8)] == [[0] * 4, [1] * 4, [1] * 4]
    await world.command(issues["plan"], "/autodev reject Say it better")  # The next plan is a new wait.
    assert [await reminders(6), await reminders(2)] == [[1, 1, 1, 1], [2, 1, 1, 1]]
