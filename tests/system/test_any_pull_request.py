"""Repairs and reviews of pull requests that are not AutoDev's, and edits to workflows."""

import pytest

from autodev.app.testing.model import Gate, finish, refusal
from autodev.handlers.pipeline.environment import trusted_base
from support.features import needs_feature
from support.world import CODER, FIXER, PLANNER, REVIEWER, answered, approve, done, plan, write

pytestmark = pytest.mark.no_test_command

RED, CI = {"greeting.txt": "hello!\n"}, ".github/workflows/ci.yml"


def opened(repo, files, branch="feature", by="maintainer", **options):
    (options.get("fork") or repo).push(branch, files, by=by)
    return repo.open_pull(branch, by=by, **options)


async def test_fix_pushes_to_the_branch_of_an_author_who_asks_and_leaves_it_theirs(world):
    repo = world.repository()
    repo.set_role("lead", "write")
    pull = opened(repo, RED, draft=True)
    first = pull.head_sha
    world.model.script(FIXER, write("hello\n"), done("style: do not shout", notes="It shouted."))
    await world.settle()
    await world.command(pull, "/autodev fix")
    assert "still working" in await world.command(pull, "/autodev fix Say more", by="lead")
    pull.request_changes("Say more.", by="lead")
    await world.until(pull, "COMPLETED")

    assert "+hello!" in world.asked(FIXER)[0].opening
    assert (repo.pulls, repo.read("feature", "greeting.txt"), pull.commits[0].sha) == ([pull], "hello\n", first)
    assert "I pushed 1 commit to `feature`, and CI is green.\n\nIt shouted." in world.status(pull)
    assert (pull.draft, pull.labels, world.asked(CODER)) == (True, [], [])
    pull.mark_ready()
    pull.merge()
    await world.settle()
    assert set(repo.branches) == {"main", "feature"}


@needs_feature("make_green")
async def test_the_label_waits_for_ci_and_repairs_a_protected_branch_in_a_pull_request_against_it(world):
    repo = world.repository()
    repo.require_reviews(branch="feature", classic=True)
    repo.workflows[0].hold()
    theirs = opened(repo, RED)
    head = theirs.head_sha
    world.model.script(FIXER, write("hello\n"), done("style: do not shout"))
    theirs.label("auto-dev")
    assert (await world.state(theirs), "waiting for CI's result" in world.status(theirs)) == ("NEW", True)
    repo.workflows[0].release()
    await world.until(theirs, "WAITING_HUMAN_REVIEW")

    ours = repo.pulls[1]
    assert "no shouting" in world.asked(FIXER)[0].opening
    assert (ours.base, theirs.head_sha, f"For #{theirs.number}." in ours.body) == ("feature", head, True)
    theirs.unlabel("auto-dev")
    assert await world.state(theirs) == "CANCELLED"


async def test_fix_says_when_it_can_do_nothing_and_keeps_an_instruction_and_threads_through_a_retry(world):
    repo = world.repository()
    repo.set_role("lead", "write")
    green = opened(repo, {"greeting.txt": "hi\n"}, by="lead")
    await world.settle()
    assert "No check has failed" in await world.command(green, "/autodev fix")

    green.review(comments=[("greeting.txt", 1, "Too curt.")])
    world.model.script(CODER, refusal(), done())
    await world.command(green, "/autodev fix Say it in full")
    assert await world.state(green) == "FAILED"
    world.model.script(CODER, write("hello\n"), answered, about="Say it in full")
    await world.command(green, "/autodev retry")
    assert (repo.pulls[1].base, "Too curt." in world.asked(CODER)[-1].opening) == ("feature", True)


async def test_the_repair_of_a_non_writers_pull_request_waits_as_for_their_issue(world):
    pull = opened(repo := world.repository(), RED, by="updater[bot]")
    world.model.script(FIXER, write("hello\n"), done())
    await world.settle()
    assert "The request is an outsider's." in await world.command(pull, "/autodev fix")
    assert set(repo.branches) == {"main", "feature"}


@pytest.mark.faults
@pytest.mark.parametrize("pushed", [{"other.txt": "four\n"}, {"greeting.txt": "hi\n"}], ids=["beside", "same line"])
async def test_an_authors_push_during_a_repair_stands(world, pushed):
    pull, gate = opened(repo := world.repository(), RED), Gate()
    world.model.script(FIXER, gate, write("hello\n"), done())
    await world.settle()
    pull.comment("/autodev fix")
    await gate.reached.wait()
    theirs = pull.push(pushed)
    gate.release()
    await world.until(pull, "COMPLETED")
    wanted = {"greeting.txt": "hello\n"} | pushed
    assert {path: repo.read("feature", path) for path in wanted} == wanted
    assert (pull.commits[1].sha, len(world.conversations(FIXER))) == (theirs.sha, 1)


@pytest.mark.faults
async def test_what_an_author_pushes_and_asks_during_a_repairs_review_is_taken_up(world):
    pull, gate = opened(repo := world.repository(), RED), Gate()
    world.model.script(FIXER, write("hello\n"), done())
    world.model.script(REVIEWER, gate, approve())
    world.model.script(CODER, write("Hello\n"), answered)
    await world.settle()
    pull.comment("/autodev fix")
    await world.until(pull, "WAITING_TESTS")
    world.clock.advance(600)
    await gate.reached.wait()
    pull.push({"other.txt": "four\n"})
    pull.comment("/autodev fix And a capital")
    await world.heard()
    gate.release()
    await world.until(pull, "COMPLETED")
    assert [repo.read("feature", path) for path in ("greeting.txt", "other.txt")] == ["Hello\n", "four\n"]


@pytest.mark.faults
async def test_a_request_that_comes_during_a_tasks_last_step_is_answered(world):
    gate = Gate()
    world.model.script(CODER, gate, write("hello\n"), done())
    issue = world.labelled(config="dry_run: true\n")
    await gate.reached.wait()
    issue.comment("/autodev fix And a capital")
    await world.heard()
    gate.release()
    assert (await world.state(issue), "have not taken it up" in world.said(issue)[-1]) == ("COMPLETED", True)


@needs_feature("review_all")
@pytest.mark.faults
async def test_a_push_during_a_review_gets_a_review_of_its_own(world):
    gate = Gate()
    world.model.script(REVIEWER, gate, approve())
    pull = opened(world.repository(config="review: all\n", ci=False), RED)
    await gate.reached.wait()
    pull.push({"other.txt": "four\n"})
    await world.heard()
    gate.release()
    await world.settle()
    read = [("+hello!" in asked.opening, "+four" in asked.opening) for asked in world.conversations(REVIEWER)]
    checked = [run.suite.head_sha for run in pull.repo.check_runs if run.name == "AutoDev review"]
    assert (read, checked) == ([(True, False), (False, True)], [commit.sha for commit in pull.commits])


async def test_a_fork_gets_suggestions_and_a_patch_and_is_set_up_from_where_it_forked(world):
    repo = world.repository()
    pull = opened(repo, {"greeting.txt": "a!\nb!\nc\n"}, by="stranger", fork=repo.fork())
    beyond = [{"path": "other.txt", "reason": "It goes with it."}]
    world.model.script(FIXER, write("a\nfixes #1\nc\n"), write("one\n\n", "other.txt"), done(amendments=beyond))
    await world.settle()
    await world.command(pull, "/autodev fix")
    await world.until(pull, "COMPLETED")

    [review] = world.reviews(pull)
    [comment] = review.comments
    assert (comment.start_line, comment.line) == (1, 2)
    assert comment.body.endswith("```suggestion\na\nfixes #1\n```")
    assert ("-three\n+\n```" in review.body, "greeting.txt" in review.body) == (True, False)
    assert (list(repo.branches), len(pull.commits)) == (["main"], 1)
    data = await world.data(pull)
    assert trusted_base(data) == repo.branches["main"] != data.branch.base


@needs_feature("make_green")
@needs_feature("independent_approval")
async def test_a_red_dependency_update_is_repaired_once_and_not_by_undoing_it(world):
    repo = world.repository(
        files={"pins.txt": "voice==1\n"}, config="fix_dependency_updates: true\nindependent_approval: true\n", ci=False
    )
    repo.add_workflow(
        "CI", {"test": lambda files: ("1" in files["pins.txt"] or "hi" in files["greeting.txt"], "error")}
    )
    beyond = [{"path": "greeting.txt", "reason": "It uses the library."}]
    undoing = write("voice==1\n", "pins.txt"), done()
    adapting = write("voice==2\n", "pins.txt"), write("hi\n"), done(amendments=beyond)
    world.model.script(FIXER, *undoing, *adapting)
    opened(repo, {"pins.txt": "voice==3\n"}, "dependabot/pip/posing", by="maintainer")
    pull = opened(repo, {"pins.txt": "voice==2\n"}, "dependabot/pip/voice-2", by="dependabot[bot]", body="NOTES")
    await world.settle()
    await world.until(pull, "COMPLETED")
    assert not any("NOTES" in request.opening for request in world.model.requests)
    assert "has lost a line of the dependency update" in str(world.asked(FIXER)[2].body)
    assert [repo.read(pull.head, path) for path in ("pins.txt", "greeting.txt")] == ["voice==2\n", "hi\n"]
    assert world.commit_status(pull, "autodev/approval") == "pending"

    pull.push({"greeting.txt": "helo\n"}, by="dependabot[bot]")
    assert (await world.state(pull), len(world.conversations(FIXER))) == ("COMPLETED", 1)


@needs_feature("review_all")
async def test_review_all_shows_a_bug_with_a_test_and_then_reads_only_what_a_push_adds(world):
    repo = world.repository(config="review: all\n", ci=False)
    pull = opened(repo, {"greeting.txt": "hi\nthere\n"}, draft=True)
    await world.settle()
    assert world.model.requests == []

    def claim(word):
        test = {
            "path": "tests/says.sh",
            "content": f"cat greeting.txt; grep {word} greeting.txt",
            "command": "sh tests/says.sh",
        }
        replacement = {"first_line": 1, "text": "hello"}
        finding = {"path": "greeting.txt", "line": 2, "severity": "major", "text": f"No {word}."}
        return finish(
            verdict="REQUEST_CHANGES", summary="No.", findings=[finding | {"test": test, "replacement": replacement}]
        )

    world.model.script(REVIEWER, claim("hi"), claim("hello"))
    pull.mark_ready()
    await world.settle()
    [comment] = pull.review_comments
    assert ("No hello." in comment.body, "failed 3 times out of 3" in comment.body) == (True, True)
    assert (comment.start_line, comment.body.endswith("```suggestion\nhello\n```")) == (1, True)

    repo.push("main", {"later.txt": "later\n"})
    pull.push({"other.txt": "four\n"})
    await world.settle()
    opening = world.conversations(REVIEWER)[1].opening
    assert ("+four" in opening, "+there" in opening) == (True, False)
    pull.close()
    pull.reopen()
    await world.settle()
    assert len(world.conversations(REVIEWER)) == 2


@needs_feature("review_all")
async def test_review_all_runs_no_outsiders_code_and_stops_silently_at_their_cap(world):
    repo = world.repository(config="review: all\n", ci=False)
    pull = opened(repo, RED, by="stranger", fork=repo.fork())
    await world.settle()
    assert "needs a `test`" not in world.asked(REVIEWER)[0].opening

    await world.restart(AUTODEV_MAX_OUTSIDER_REVIEWS_DAILY_USD="0.01")
    pull.push({"other.txt": "more\n"}, by="stranger")
    await world.settle()
    assert (len(world.asked(REVIEWER)), world.said(pull)) == (1, [])
    opened(repo, RED, "own")
    await world.settle()
    assert len(world.asked(REVIEWER)) == 2


@pytest.mark.parametrize("with_code", [True, False])
async def test_an_edit_to_a_workflow_is_offered_as_a_patch_and_never_pushed(world, with_code):
    workflow = "on: push\npermissions: {}\njobs: {}\n\n"
    world.model.script(PLANNER, plan(files=["greeting.txt", CI]))
    misfit, fit = ([{"path": CI, "old": old, "new": "on: pull_request"}] for old in ("on: fork", "on: push"))
    world.model.script(CODER, *[write("hello\n")] * with_code, done(workflow_edits=misfit), done(workflow_edits=fit))
    issue = world.labelled(files={CI: workflow})
    await world.until(issue, "WAITING_TESTS" if with_code else "COMPLETED")
    await world.caught_up()

    said = world.said(issue.repo.pulls[0] if with_code else issue)[-1]
    assert said.endswith("@@ -1,4 +1,4 @@\n-on: push\n+on: pull_request\n permissions: {}\n jobs: {}\n \n```")
    assert {issue.repo.read(branch, CI) for branch in issue.repo.branches} == {workflow}
