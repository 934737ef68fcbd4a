"""No unread code is pushed to a CI that has something to steal."""

import re

import pytest

from autodev.app.github.repository import Repository
from autodev.handlers.cli.doctor.repositories import check_repositories
from support.api import Api
from support.features import needs_feature
from support.world import (
    CODER,
    FIXER,
    create_repository,
    done,
    write,
)

pytestmark = pytest.mark.no_test_command

CI, SETTINGS = ".github/workflows/ci.yml", ".github/autodev.yml"


def workflow(*secrets, top="permissions: {contents: read}", on="pull_request"):
    steps = "".join(f"      - run: upload ${{{{ secrets.{name} }}}}\n" for name in secrets)
    return f"on: {on}\n{top}\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n      - run: make\n{steps}"


def pushed(repo):
    return [branch for branch in repo.branches if branch.startswith("autodev/")]


def requests(world, issue):
    return [said for said in world.said(issue) if "The change needs a writer's approval" in said and "Version" in said]


async def held(world, issue):
    await world.until(issue, "PAUSED")
    await world.caught_up()
    return requests(world, issue)[-1]


async def test_a_push_waits_until_the_line_that_it_shows_is_on_the_default_branch(world):
    issue = world.labelled(files={CI: workflow("CODECOV_TOKEN")}, config="approval: never\n")
    asked = await held(world, issue)
    assert f"`{CI}` has the secret `CODECOV_TOKEN`." in asked
    assert ("```yaml\nci_secrets: [CODECOV_TOKEN]\n```" in asked, "+hello" in asked) == (True, True)

    issue.repo.push("main", {"other.txt": "unrelated\n"})
    assert (await world.state(issue), len(requests(world, issue)), pushed(issue.repo)) == ("PAUSED", 1, [])
    issue.repo.push("main", {SETTINGS: "ci_secrets: [codecov_token]\n"})
    assert await world.state(issue) == "WAITING_TESTS"
    assert len(world.conversations(CODER)) == 1


async def test_an_approval_covers_one_patch_and_what_was_named(world):
    world.model.script(CODER, write("hello!\n"), done())
    world.model.script(FIXER, write("hello\n"), done("style: do not shout"))
    issue = world.labelled(files={CI: workflow("FIRST")})
    await held(world, issue)
    issue.repo.push("main", {CI: workflow("FIRST", "SECOND")})
    assert "ci_secrets: [FIRST, SECOND]" in await world.command(issue, "/autodev approve")
    assert pushed(issue.repo) == []

    issue.repo.push("main", {CI: workflow("SECOND")})  # The patch has to be moved, and is not asked about again.
    await world.command(issue, "/autodev approve")
    [pull] = issue.repo.pulls
    asked = await held(world, issue)
    assert ("-hello!\n+hello\n" in asked, len(pull.commits), len(requests(world, issue))) == (True, 1, 3)
    await world.command(issue, "/autodev approve")
    assert issue.repo.read(pull.head, "greeting.txt") == "hello\n"


async def test_once_ci_has_a_secret_the_earlier_commits_are_shown_too_and_taking_it_away_releases_the_push(world):
    issue, pull = await world.drafted(files={CI: workflow()})
    issue.repo.push("main", {CI: workflow("NEW")})
    world.model.script(FIXER, write("Hello\n"), done())
    issue.repo.add_run(pull.head, "Nightly", {"slow": "failure"}, log="error: no capital")
    asked = await held(world, issue)
    assert ("whole pull request" in asked, "-helo\n+Hello\n" in asked, len(pull.commits)) == (True, True, 1)

    issue.repo.push("main", {CI: workflow()})
    assert (await world.state(issue), len(pull.commits)) == ("WAITING_TESTS", 2)


async def test_the_repair_of_a_persons_pull_request_obeys_their_branchs_workflows(world):
    repo = world.repository()
    repo.push("feature", {"greeting.txt": "hello!\n", CI: workflow("THEIRS")})
    pull = repo.open_pull("feature")
    world.model.script(FIXER, write("hello\n"), done())
    await world.settle()
    assert "ci_secrets: [THEIRS]" in await world.command(pull, "/autodev fix")
    assert (pushed(repo), len(pull.commits)) == ([], 1)

    pull.auto_merge = True
    assert "I did not push" in await world.command(pull, "/autodev approve")
    assert len(pull.commits) == 1


async def test_resolving_a_conflict_waits_and_a_revert_that_git_made_does_not(world):
    issue, pull = await world.handed_over()
    world.model.script(FIXER, write("hello world\n"), done(), about="Conflicts")
    issue.repo.push("main", {"greeting.txt": "helo world\n", CI: workflow("KEY")})
    await world.wait(3600)
    asked = await held(world, issue)
    assert ("-helo world\n+hello world\n" in asked, "+jobs:" in asked, len(pull.commits)) == (True, False, 1)
    await world.command(issue, "/autodev approve")
    assert issue.repo.read(pull.head, "greeting.txt") == "hello world\n"

    pull.merge()
    await world.command(pull, "/autodev revert")
    assert issue.repo.read(issue.repo.pulls[1].head, "greeting.txt") == "helo world\n"


async def test_a_retry_delivers_what_was_approved_without_asking_again(world):
    repo = world.repository(files={CI: workflow("KEY")})
    repo.add_ruleset("autodev/**/*", "creation")
    issue = world.labelled(repo)
    await held(world, issue)
    await world.command(issue, "/autodev approve")
    await world.until(issue, "FAILED")
    repo.rulesets.clear()
    await world.command(issue, "/autodev retry")
    assert (len(repo.pulls), len(requests(world, issue)), len(world.conversations(CODER))) == (1, 1, 1)


async def test_accepting_a_secret_does_not_release_an_outsiders_diff(world):
    repo = world.repository(files={CI: workflow("KEY")})
    issue = repo.open_issue("Fix it", "<details><summary>Log</summary>\n\nIt says helo.\n</details>", by="stranger")
    issue.label("auto-dev")
    asked = await held(world, issue)
    assert re.search("outsider's.*collapsed section.*KEY", asked, re.DOTALL)
    repo.push("main", {SETTINGS: "ci_secrets: KEY\n"})
    await world.wait(3600)
    assert (await world.state(issue), pushed(repo)) == ("PAUSED", [])


async def report(harness):
    found = await check_repositories(harness.environ, "acme", run=False)
    return {each.subject.removeprefix("acme/"): each for each in found}


async def test_doctor_says_what_each_repositorys_ci_can_reach(harness, monkeypatch):
    github = harness.github
    called = ".github/workflows/test.yml"
    caller = "on: push\npermissions: {}\njobs: {test: {secrets: inherit, uses: %s/" + called + "@main}}"
    github.create_repository("tools", {called: workflow("SHARED", on="workflow_call")})
    create_repository(github, "secret", {CI: workflow("A", "B")}, "ci_secrets: [A]\n")
    create_repository(github, "accepted", {CI: workflow("A")}, "ci_secrets: [A]\n")
    create_repository(github, "calls", {CI: caller % "acme/tools"})
    create_repository(github, "blind", {CI: caller % "gone/tools"})
    create_repository(github, "built").add_status("main", "ci/circleci: test", "success")
    create_repository(github, "reads", {CI: workflow(top="")}, private=False)
    writes = create_repository(github, "writes", {CI: workflow(top="")})
    writes.default_token = "write"
    stable = create_repository(github, "stable", config="base_branch: release/1\n")
    stable.push("release/1", {CI: workflow("OLD")})

    found = await report(harness)
    assert {name: re.findall(r"ci_secrets: \[(.*)\]", each.detail) for name, each in found.items()} == {
        **{name: [] for name in ("acme", "tools", "accepted")},
        **{name: ["token/default"] for name in ("reads", "writes")},
        "secret": ["A, B"],
        "calls": ["SHARED"],
        "blind": [f"secrets/all, unreadable/gone/tools/{called}@main"],
        "built": ["service/circleci"],
        "stable": ["OLD"],
    }
    assert f"`{CI}` has the secret `B`" in found["secret"].detail
    assert "`ci_secrets` accepts: A" in found["accepted"].detail

    writes.installation.accept_permissions({"administration": "read"})
    found = await report(harness)
    assert "no secret, token that can write or self-hosted runner" in found["reads"].detail
    assert "default token, which can write" in found["writes"].detail

    async def on_enterprise_server(_):
        return False

    monkeypatch.setattr(Repository, "has_hosted_runners", on_enterprise_server)
    assert "ci_secrets: [runner/self-hosted]" in (await report(harness))["reads"].detail


async def test_doctor_says_where_a_requester_can_be_the_required_reviewer(harness):
    repos = {name: create_repository(harness.github, name) for name in ("open", "ruled", "classic", "sound")}
    for name in ("ruled", "classic", "sound"):
        repos[name].require_reviews(classic=name == "classic")
    repos["sound"].require_checks("autodev/approval")
    found = await report(harness)
    assert {name: ("is not required" in found[name].detail, bool(found[name].cure)) for name in repos} == {
        "open": (False, False),
        "ruled": (True, True),
        "classic": (True, False),
        "sound": (False, False),
    }


async def test_the_approval_status_is_posted_only_where_it_has_a_use(world):
    no_reviewer = {"type": "pull_request", "parameters": {"required_approving_review_count": 0}}
    options = ("dismiss_stale_reviews_on_push", "require_code_owner_review", "require_last_push_approval")
    no_reviewer["parameters"] |= dict.fromkeys((*options, "required_review_thread_resolution"), False)
    cases = [
        (lambda repo: None, "", None),
        (lambda repo: repo.add_ruleset("main", no_reviewer), "", None),
        (lambda repo: repo.require_checks("lint", classic=True), "", None),
        (lambda repo: repo.require_reviews(), "independent_approval: false\n", None),
        (lambda repo: repo.require_reviews(classic=True), "", "success"),
        (lambda repo: repo.require_checks("autodev/approval"), "", "success"),
    ]
    pulls = []
    for number, (protect, config, _) in enumerate(cases):
        repo = world.repository(f"project{number}", config=config, ci=False)
        protect(repo)
        repo.push("feature", {"other.txt": "mine\n"})
        pulls.append(repo.open_pull("feature"))
    await world.settle()
    assert [world.commit_status(pull, "autodev/approval") for pull in pulls] == [state for *_, state in cases]


@needs_feature("jobs")
async def test_a_job_from_the_api_waits_like_any_other_push(world):
    repo, api = world.repository(files={CI: workflow("KEY")}), Api(world.harness)
    await world.settle()
    started = await api.post("/api/cifix/jobs", repository="acme/project", task="Fix it", pull_request=True)
    job = await api.stopped(started)
    assert ("ci_secrets: [KEY]" in str(job), pushed(repo)) == (True, [])
    await api.post(f"/api/tasks/{job['id']}/approve", version=job["pause"]["version"])
    await world.settle()
    assert repo.read(repo.pulls[0].head, "greeting.txt") == "hello\n"
