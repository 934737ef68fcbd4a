import re

import pytest

from autodev.app.testing.github import File

BUTTON = {"label": "Retry", "description": "Try again", "identifier": "retry"}
NOTE = {"path": "README.md", "start_line": 1, "end_line": 1, "annotation_level": "notice", "message": "Look"}
OUTPUT = {"title": "Review", "summary": "Fine"}


def passes(files):
    return True, "Fine"


async def test_a_workflow_really_runs_on_each_head(api, github, repo, clock, monkeypatch):
    monkeypatch.setenv("SECRET", "leak")
    repo.add_workflow("CI", {"test": "./check.sh"})
    repo.push("topic", {"check.sh": File.executable("echo $SECRET; python -c 'import aiohttp; assert 1 == 2'")})
    pull = repo.open_pull("topic")
    await github.idle()
    [run] = (await api.get(f"actions/runs?head_sha={pull.head_sha}"))["workflow_runs"]
    [job] = (await api.get(run["jobs_url"]))["jobs"]
    log = (await api("GET", f"actions/jobs/{job['id']}/logs", follow=True)).text
    assert re.match(r"\ufeff\d{4}-\d\d-\d\dT[\d:]{8}\.\d{7}Z ", log)
    assert ("AssertionError" in log, "\x1b[" in log, "leak" in log) == (True, True, False)
    pull.push({"check.sh": File.executable("true")})
    await github.idle()
    assert [run.conclusion for run in repo.workflow_runs] == ["failure", "success"]
    assert [event.action for event in github.webhooks.named("workflow_run")][:3] == [
        "requested",
        "in_progress",
        "completed",
    ]


async def test_a_job_that_never_ends_times_out(github, repo, pull):
    repo.add_workflow("CI", {"test": "sleep 600"}, timeout=0.05)
    pull.push({"new.txt": ""})
    await github.idle()
    assert repo.workflow_runs[0].conclusion == "timed_out"


async def test_logs_and_their_links_expire(api, repo, clock):
    run = repo.add_run("main", jobs={"test": "failure", "slow": None}, log="Boom")
    path = f"actions/jobs/{run.jobs['test'].id}/logs"
    link = (await api("GET", path)).headers["Location"]
    assert "Z Boom\n" in (await api("GET", link, token="")).text
    assert (await api("GET", f"actions/jobs/{run.jobs['slow'].id}/logs")).status == 404
    clock.advance(61)
    run.logs_expired = True
    assert [(await api("GET", link, token="")).status, (await api("GET", path)).status] == [403, 410]


async def test_a_held_workflow_stays_queued(github, repo, pull):
    workflow = repo.add_workflow("CI", {"test": lambda files: (files["new.txt"] == "New", "")})
    workflow.hold()
    pull.push({"new.txt": "New"})
    await github.idle()
    assert repo.check_runs[0].status == "queued"
    workflow.release()
    await github.idle()
    assert repo.check_runs[0].conclusion == "success"


async def test_drafts_can_be_skipped_and_conflicts_always_are(github, repo, pull):
    repo.add_workflow("Always", {"lint": passes})
    repo.add_workflow("Ready", {"test": passes}, skip_drafts=True)
    pull.convert_to_draft()
    pull.push({"new.txt": "New"})
    pull.mark_ready()
    repo.push("main", {"new.txt": "Rival"})
    pull.push({"more.txt": ""})
    await github.idle()
    results = [(run.name, run.conclusion) for run in repo.workflow_runs]
    assert results == [("Always", "success"), ("Ready", "skipped"), ("Ready", "success")]


async def test_a_rerun_keeps_the_run_and_needs_its_permission(api, github, repo, pull):
    outcomes = iter([False, True])
    repo.add_workflow("CI", {"lint": passes, "flaky": lambda files: (next(outcomes), "")})
    sha = pull.push({"new.txt": ""}).sha
    await github.idle()
    [run] = repo.workflow_runs
    assert (await api("POST", f"actions/runs/{run.id}/rerun-failed-jobs")).status == 403
    await api.grant(actions="write")
    await api("POST", f"actions/runs/{run.id}/rerun-failed-jobs")
    await github.idle()
    assert (run.attempt, run.conclusion) == (2, "success")
    assert [(await api.get(f"commits/{sha}/check-runs{query}"))["total_count"] for query in ("", "?filter=all")] == [
        2,
        4,
    ]


async def test_a_cancelled_run_stays_listed_beside_the_next(api, repo):
    repo.add_run("main", jobs={"test": None}).cancel()
    repo.add_run("main", jobs={"test": "success"})
    runs = (await api.get("commits/main/check-runs?check_name=test"))["check_runs"]
    assert [run["conclusion"] for run in runs] == ["success", "cancelled"]


@pytest.mark.parametrize("conclusion", ["startup_failure", "action_required"])
async def test_suites_can_be_empty(api, repo, pull, conclusion):
    repo.add_run("topic", conclusion=conclusion)
    suites = (await api.get("commits/topic/check-suites"))["check_suites"]
    assert [(suite["app"]["slug"], suite["conclusion"], suite["latest_check_runs_count"]) for suite in suites] == [
        ("idle-app", None, 0),
        ("autodev", None, 0),
        ("github-actions", conclusion, 0),
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"head_sha": "1" * 40},
        {"status": "completed"},
        {"actions": [BUTTON] * 4},
        {"actions": [BUTTON | {"label": "x" * 21}]},
        {"output": {"summary": "No title"}},
        {"output": OUTPUT | {"summary": "é" * 40_000}},
        {"output": OUTPUT | {"annotations": [NOTE] * 51}},
        {"output": OUTPUT | {"annotations": [NOTE | {"end_line": 2, "start_column": 1}]}},
    ],
)
async def test_a_check_run_beyond_the_limits_is_refused(api, repo, change):
    answer = await api("POST", "check-runs", {"name": "review", "head_sha": repo.branches["main"]} | change)
    assert (answer.status, repo.check_runs) == (422, [])


async def test_annotations_append_and_buttons_come_back(api, github, repo):
    body = {"output": OUTPUT | {"annotations": [NOTE] * 50}}
    await api("POST", "check-runs", body | {"name": "review", "head_sha": repo.branches["main"]})
    [run] = repo.check_runs
    await api("PATCH", f"check-runs/{run.id}", body | {"conclusion": "neutral", "actions": [BUTTON]})
    assert (len(run.annotations), run.status) == (100, "completed")
    run.click("retry")
    run.rerun()
    run.suite.rerun()
    names = [event.name for event in github.webhooks.events[-3:]]
    assert names == ["check_run.requested_action", "check_run.rerequested", "check_suite.rerequested"]


async def test_another_apps_check_run_is_not_ours_to_change(api, github, repo):
    run = repo.add_check("main", "DCO", "action_required", summary="Sign off")
    run.rerun()
    assert (await api("PATCH", f"check-runs/{run.id}", {"conclusion": "success"})).status == 403
    assert github.webhooks.named("*.rerequested") == []


async def test_statuses_combine_by_context(api, repo):
    assert (await api.get("commits/main/status")).items() >= {"state": "pending", "total_count": 0}.items()
    path = f"statuses/{repo.branches['main']}"
    for description in ("x" * 141, "Done 🎉"):
        assert (await api("POST", path, {"state": "success", "description": description})).status == 422
    repo.add_status("main", "Build", "error")
    assert (await api.get("commits/main/status"))["state"] == "failure"
    await api("POST", path, {"state": "success", "context": "build", "description": "Done ✔"})
    assert (await api.get("commits/main/status")).items() >= {"state": "success", "total_count": 1}.items()


async def test_required_checks_show_in_rules_or_in_the_branch(api, repo):
    repo.require_checks("test")
    repo.require_checks("lint", classic=True)
    assert (await api.get("rules/branches/main"))[0]["parameters"]["required_status_checks"] == [{"context": "test"}]
    assert (await api.get("branches/main"))["protection"]["required_status_checks"]["contexts"] == ["lint"]
