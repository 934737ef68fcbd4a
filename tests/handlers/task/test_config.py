"""autodev.yml as people really save it."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, TypeAdapter

from autodev.agents.languages.base.package import Service
from autodev.app.core.errors import ConfigError
from autodev.app.framework.config.file import ConfigFile
from autodev.handlers.bot import router
from autodev.handlers.task.config.file import read_config, read_layer
from autodev.handlers.task.config.model import Config, ConfigKeys, StoredConfig, combine, file_model
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.decisions import format_message
from autodev.handlers.task.settings import BotSettings, with_runner_mounted

MODEL = file_model(router.supplied(ConfigKeys))
CLEAN = "label: robot\nmax_files: 8\nmax_complexity: XS\ndraft: false\nblocked_paths:\n  - docs/\nbase_branch: 1.10\n"
VALUES = {
    "label": "robot",
    "max_files": 8,
    "max_complexity": "XS",
    "draft": False,
    "blocked_paths": ["docs/"],
    "base_branch": "1.10",
}


def effective(*files, **operator):
    return combine(
        [read_layer(ConfigFile("f", file.encode()), MODEL) for file in files], BotSettings.load(operator), MODEL
    )


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\n\n# note\n---\n" + CLEAN.replace("\n", "  \n\n") + "---\n").encode(),
        CLEAN.replace("max_files: 8", 'Max-Files: "8"').replace("XS", "xs").replace("false", "No").encode(),
        (CLEAN.replace("blocked_paths:\n  - docs/", "blockedPaths: docs/") + "reviewers:\ntest_command: ~").encode(),
    ],
)
def test_every_way_of_saving_it_gives_the_same(saved):
    assert read_layer(ConfigFile("f", saved)).values == VALUES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"draft: true\nlable: x\n", "line 2: there is no key `lable`. The nearest is `label`"),
        (b"\nmax_files: many\n", "line 2: `max_files` cannot be 'many'"),
        (b"max_files: 1\nMAX_FILES: 2\n", "line 2: `max_files` is already set on line 1"),
        (b"services: [mongo]\n", "name postgres, mysql, mariadb, redis or valkey"),
        (b"services: [{image: redis, port: 80}]\n", "1024"),
        (b"services:\n  - postgres: 16\n", "line 1: `services` cannot be"),
        (b"variables:\n  A: [b]\n", "line 2: give a plain value"),
        (b"variables: {PATH: bin}\n", "AutoDev keeps PATH for itself"),
        (b"variables: {a b: c}\n", "a b"),
        (b"trigger: always\n", "'labeled' or 'opened'"),
        (b"blocked_paths:\n\t- a\n", "line 2: this is not valid YAML.*not tabs"),
        (b"blocked_paths:\n  - *.md\n", "line 2: .*in quotes"),
        (b"blocked_paths: ['!.github/']\n", "stays blocked"),
        (b"blocked_paths: billing/, infra/\n", "write a list as"),
        (b"blocked_paths:\n  -billing/\n", "write a list as"),
        (b"blocked_paths:\n  billing/\n  infra/\n", "one pattern for each item"),
        (b'label: "\\UFFFFFFFF"', "not text"),
        (b"commit_format: '{title}'\n", "must hold {subject}"),
        (b"label:x\n", "a space after the colon"),
        (b"label: {a: b}\n", "takes plain values"),
        (b"label: !!python/object/apply:os.system [x]\n", "`label` cannot be"),
        (b"label: a\n---\nlabel: b\n", "line 3: a second document"),
        (b"\nlabel: caf\xe9\n", "line 2: .*UTF-8"),
        (b"label: " + b"[" * 5000, "nested more than 8 deep"),
        (b"#" * 70_000, "over 64 KB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_gets_the_line_and_the_cause(content, message):
    with pytest.raises(ConfigError, match=message):
        read_layer(ConfigFile("f", content))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*Config.model_fields, *":\n -[]{}&*!|>'\"?,#\\", ": ", "a", "1", "<<"])).map("".join))
def test_any_text_is_read_or_explained(content):
    try:
        assert isinstance(effective(content).config, Config)
    except ConfigError as error:
        assert error.details.startswith("f, line ")


def test_a_repository_cannot_pass_a_ceiling_or_unblock_a_path():
    result = effective(
        "blocked_paths: [org/]\nmax_attempts: 1",
        "blocked_paths: []\nmax_files: 900\nmax_complexity: XL",
        AUTODEV_BLOCKED_PATHS="infra/",
        AUTODEV_UNBLOCKED_PATHS="Dockerfile",
        AUTODEV_MAX_FILES_CEILING="10",
    )
    config = result.config
    assert (config.max_files, config.max_complexity, config.max_attempts, len(result.notes)) == (10, "M", 1, 2)
    assert {"org/", "infra/", ".github/"} <= set(config.blocked_paths)
    assert "Dockerfile" not in config.blocked_paths


def test_a_ceiling_below_the_default_holds_too():
    assert effective("", AUTODEV_MAX_FILES_CEILING="2").config.max_files == 2
    assert effective("", AUTODEV_MAX_FILES="40").config.max_files == 40


def test_the_virtual_environment_of_a_typed_test_command_is_mounted():
    mounts = BotSettings.load(with_runner_mounted({}, f"{sys.executable} -m pytest")).sandbox_mounts
    assert mounts == [sys.prefix]
    assert with_runner_mounted({}, "sh test.sh") == with_runner_mounted({}, None) == {}


def test_commit_formats():
    assert (
        format_message("fix(a): b {type}\n\nWhy.", "[{scope}] {subject} (#{issue})", 3) == "[a] b {type} (#3)\n\nWhy."
    )
    assert format_message("fix: b", "{type}({scope}): {subject}", None) == "fix: b"


def test_a_stored_configuration_is_read_whatever_the_rules_are_now():
    stored = {"max_files": 0, "label": "", "packages": {"../a": {"old": 1}}, "app_port": 80, "of_a_removed_feature": 1}
    data = TaskData.model_validate({"request": {"title": ""}, "config": stored})
    assert (data.config.max_files, data.config.max_attempts, data.config.packages["../a"].setup) == (0, 3, None)
    assert data.model_dump(mode="json")["config"]["of_a_removed_feature"] == 1


def test_a_feature_owns_its_keys():
    class Greeting(BaseModel):
        greeting: str = "hello"

    file, operator = ConfigFile("f", b"greeting: hi"), BotSettings.load({})
    config = read_config([file], operator, file_model([ConfigKeys(Greeting)])).config
    stored = TaskData(request={"title": ""}, config=config).model_dump(mode="json")
    assert TaskData.model_validate(stored).config.feature(Greeting).greeting == "hi"
    assert Config().feature(Greeting).greeting == "hello"
    with pytest.raises(ConfigError, match="there is no key `greeting`"):
        read_config([file], operator, file_model([]))


def test_a_fault_in_a_package_has_its_own_line():
    with pytest.raises(ConfigError, match=r"line 3: there is no key `test`.*\n.*line 4: `\.\./b` cannot be"):
        read_layer(ConfigFile("f", b"packages:\n  a:\n    test: x\n  ../b:\n"))


async def test_services_and_variables_reach_the_packages_from_a_stored_task_too():
    config = effective(
        "services: [postgres:16.2-alpine, mariadb:11]\nvariables: {DEBUG: 1, RATE: 1.10, FAST: true}\n"
        "packages:\n  api:\n    services:\n      - {image: redis, port: 6380, variables: {REDIS_PASSWORD: 007}}\n"
    ).config
    stored = TypeAdapter(StoredConfig).validate_python(config.model_dump(mode="json"))
    root, api = (await stored.projects([], None))[0].packages
    assert root.services == (Service("postgres", "16.2"), Service("mysql"))
    assert root.variables == {"DEBUG": "1", "RATE": "1.10", "FAST": "true"}
    assert api.services == (Service("redis", "", 6380, {"REDIS_PASSWORD": "007"}),)
