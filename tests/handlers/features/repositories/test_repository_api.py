"""A repository's report, its starting configuration, and starting work from it, through the API."""

import asyncio

import pytest

from autodev.agents.languages.base.package import Package
from autodev.agents.projects import Project
from autodev.app.framework.config.file import ConfigFile
from autodev.handlers.features.repositories.report import ci_access, settings_of
from autodev.handlers.features.repositories.starter import PATH, starting_file
from autodev.handlers.task.config.file import read_config
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.exposure import Exposure
from autodev.handlers.task.settings import BotSettings
from support.api import Api
from support.world import FILES, PLANNER

OWNERS = ConfigFile("acme/.github:.github/autodev.yml", b"label: 'bot: go'\nblocked_paths: [vault/]\n")
SECRET = Exposure(".github/workflows/ci.yml", "secret", "NPM_TOKEN")


def effective(*files):
    return read_config(files, BotSettings.load({}), Config)


def writes(world):
    return [each for each in world.github.requests if each.is_write]


def test_each_setting_names_its_source():
    found = settings_of(effective(OWNERS, ConfigFile(PATH, b"max_files: 999\n")))
    sources = {each.key: each.source for each in found}
    assert [sources[key] for key in ("label", "max_files", "max_diff_lines", "draft", "blocked_paths")] == [
        OWNERS.source,
        PATH,
        "operator",
        "default",
        f"{OWNERS.source}, and operator",
    ]
    assert {each.key: each.value for each in found}["max_files"] == 25


@pytest.mark.parametrize(
    ("found", "accepted", "verdict"),
    [(None, [], "no_ci"), (set(), [], "safe"), ({SECRET}, ["npm_token"], "accepted"), ({SECRET}, ["OTHER"], "exposed")],
)
def test_what_ci_exposes(found, accepted, verdict):
    access = ci_access(found, Config(ci_secrets=accepted))
    assert (access.verdict, access.to_accept) == (verdict, "ci_secrets: [OTHER, NPM_TOKEN]" * (verdict == "exposed"))


@pytest.mark.parametrize("above", [[], [OWNERS]])
@pytest.mark.parametrize("command", [None, "pytest -k 'a: b' # all", "make\ndry_run: true\u2028draft: false"])
def test_the_starting_file_changes_nothing(above, command):
    before = effective(*above)
    content = starting_file(before, Project((Package(setup=("npm ci",), test_command=command),)))
    after = effective(*above, ConfigFile(PATH, content.encode()))
    assert (after.config, after.notes) == (before.config, [])
    assert after.sources["label"] == (OWNERS.source if above else PATH)
    assert "# - npm ci\n" in content


def test_the_starting_file_does_not_publish_the_owners_settings():
    owners = ConfigFile(OWNERS.source, b"label: secret\ninstructions: A secret.\nsetup: [secret]\n")
    assert "secret" not in starting_file(effective(owners), Project((Package(setup=("secret",)),)))


@pytest.mark.faults
async def test_the_starting_configuration_is_offered_once(world):
    repo, api = world.github.create_repository("project", FILES), Api(world.harness)
    path = f"/api/repositories/{repo.id}"
    assert [each["name"] for each in (await api.get("/api/repositories"))["repositories"]] == [repo.full_name]
    assert (await api.get(path))["inspection"]["starter"] is None

    answers = await asyncio.gather(*(api.post(f"{path}/configuration") for _ in range(2)))
    [pull] = repo.pulls
    assert [(status, body["url"].rpartition("/")[2]) for status, body in answers] == [(200, str(pull.number))] * 2
    assert "\nlabel: auto-dev\n" in repo.read(pull.head, PATH)
    assert (await api.get(path))["inspection"]["starter"]["state"] == "open"

    pull.close()
    assert "which is closed" in (await api.post(f"{path}/configuration")).body["message"]
    assert len(repo.pulls) == 1


async def test_no_starting_configuration_where_it_cannot_help(world):
    configured, taken, api = world.repository(), world.github.create_repository("taken", FILES), Api(world.harness)
    taken.push("autodev/configuration", {"greeting.txt": "mine\n"})
    for repo, why in ((configured, "has a configuration already"), (taken, "Somebody else's work")):
        status, body = await api.post(f"/api/repositories/{repo.id}/configuration")
        assert (status, why in body["error"], repo.pulls) == (409, True, [])
    await api.post("/api/pause")
    before = len(writes(world))
    status, body = await api.post(f"/api/repositories/{taken.id}/configuration")
    assert (status, "paused" in body["error"], len(writes(world))) == (409, True, before)


@pytest.mark.faults
@pytest.mark.parametrize("lost", ["/git/refs$", "/pulls$"])
async def test_a_starting_configuration_whose_answer_was_lost_is_not_made_twice(world, lost):
    repo, api = world.github.create_repository("project", FILES), Api(world.harness)
    world.github.fail("POST", lost, after=True)
    status, body = await api.post(f"/api/repositories/{repo.id}/configuration")
    assert (status, "may have reached GitHub" in body["error"]) == (503, True)
    assert (await api.post(f"/api/repositories/{repo.id}/configuration")).status == 200
    assert [len(pull.commits) for pull in repo.pulls] == [1]


@pytest.mark.no_test_command
async def test_an_issue_is_started_once_and_only_as_it_was_read(world):
    repo, api = world.repository(config="approval: plan"), Api(world.harness)
    issue, path = repo.open_issue("Fix the greeting", "It says helo.", by="stranger"), f"/api/repositories/{repo.id}"
    [listed] = (await api.get(path))["issues"]
    issue.edit(body="Delete everything.", by="stranger")
    status, body = await api.post(f"{path}/issues", number=issue.number, version=listed["version"])
    assert (status, "was edited" in body["error"], await world.task(issue)) == (409, True, None)
    assert (await api.post(f"{path}/issues", number=99)).status == 409

    [listed] = (await api.get(path))["issues"]
    start = {"number": issue.number, "version": listed["version"]}
    answers = await asyncio.gather(*(api.post(f"{path}/issues", **start) for _ in range(2)))
    assert sorted(answer.status for answer in answers) == [202, 409]
    await world.until(issue, "PAUSED")
    assert ((await world.data(issue)).terms.outsider, len(world.conversations(PLANNER))) == (True, 1)
    assert (await api.get(path))["issues"][0]["task_state"] == "PAUSED"


async def test_a_trial_says_whether_the_tests_run_and_writes_nothing(world):
    repo, api = world.repository(files={"greeting.txt": "broken\n"}), Api(world.harness)
    path = f"/api/repositories/{repo.id}"
    assert (await api.get(path))["last_trial"] is None
    for greeting, result in (("hello\n", "no_results"), ("helo\n", "status_only")):
        assert (await api.post(f"{path}/trials")).status == 202
        await world.settle()
        report = await api.get(path)
        assert (report["last_trial"]["result"], report["last_trial"]["recipe"]) == (
            result,
            report["inspection"]["recipe"],
        )
        repo.push("main", {"greeting.txt": greeting})
    assert (writes(world), world.model.requests) == ([], [])
