"""Settings mean what was typed, or say that they do not."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import create_model

from autodev.agents.guards import DEFAULT_BLOCKED, DEFAULT_UNCOUNTED, Rules, blocking_pattern
from autodev.app import ConfigError
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.framework.config.file import ConfigFile
from autodev.app.framework.config.plugin import combine as combine_for_plugin
from autodev.app.framework.router import Router
from autodev.app.testing import Deployment
from autodev.handlers.bot import router
from autodev.handlers.cli.doctor.repositories import check_repositories
from autodev.handlers.task.config.file import read_config, read_layer
from autodev.handlers.task.config.model import ConfigKeys, combine, file_model
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.patterns import path_fault
from autodev.handlers.task.settings import BotSettings
from support.process import autodev, spawn

WRONG = {
    "db\\schema": "`db/schema`",
    "db\\schema\\": "`db/schema/`",
    "db\\*.sql": "`db/*.sql`",
    ".\\db": "`./db`",
    "“billing/”": "`billing/`",
    "\u2018billing/\u2019": "`billing/`",
    "«billing/»": "`billing/`",
    "billing/”": "quotation marks",
    'billing/"': "quotation marks",
    "'billing/'": "quotation marks",
    "`billing/`": "quotation marks",
    "C:\\repo\\db": "repository's root",
    "c:/repo/db": "repository's root",
    "~/repo/db": "repository's root",
    "$HOME/db": "repository's root",
    "https://example.com/acme/shop/tree/main/db": "repository's root",
    "../db": "no `..`",
    "db/./schema": "no `..`",
    "db//schema": "no `..`",
    "pkg/...": "no `..`",
    "./": "`**`",
    "*.{js,ts}": "braces",
    "^db/": "regular expression",
    "*.sql$": "regular expression",
    ".*\\.sql": "regular expression",
    "(db|billing)/": "regular expression",
    "db/.+": "regular expression",
    "db/.*": "Write `db/`",
    "src/**.py": "src/**/*.py",
    "app/[id]/page.tsx": "\\[id\\]",
    "app/[...slug].tsx": "\\[id\\]",
    "db/[a": "not closed",
    "db/[z-a]*": "not a gitignore pattern",
    "#billing": "comment",
    "!billing/": "stays blocked",
    "db/;billing/": "one pattern for each item",
    ":(glob)db": "only the path",
    "billing\u200b/": "U+200B",
    "bil\xadling/": "U+00AD",
    "\ufeffbilling/": "U+FEFF",
    "my\xa0files/": "U+00A0",
    "db\uff0fschema": "only looks like",
    "my\u2013app/": "only looks like",
}
RIGHT = {
    "billing/": "billing/a.py",
    "./db/schema": "db/schema/a.sql",
    "**/*.sql": "db/a.sql",
    "db/**": "db/a/b",
    "**.sql": "db/a.sql",
    "*.[ch]": "a.c",
    "[Bb]uild/": "build/a",
    "v/[0-9]/": "v/1/a",
    ".*": ".hidden",
    "db/.?*": "db/.hidden",
    "config.*": "config.yml",
    "app/\\[id\\]/": "app/[id]/page.tsx",
    "app/(auth)/": "app/(auth)/page.tsx",
    "routes/$id.tsx": "routes/$id.tsx",
    "routes/+page.svelte": "routes/+page.svelte",
    "@types/": "@types/a.ts",
    "c++/": "c++/a.cc",
    "{{cookiecutter.name}}/": "{{cookiecutter.name}}/a",
    "my\\ files/": "my files/a",
    "\\#notes": "#notes",
    "john's/": "john's/a",
    "données/": "données/a",
    "می\u200cشود/": "می\u200cشود/a",
}


def read(text):
    return read_config([ConfigFile("f", text.encode())], BotSettings.load({}), file_model(router.supplied(ConfigKeys)))


@pytest.mark.parametrize(("pattern", "cure"), WRONG.items())
def test_a_pattern_that_cannot_mean_what_was_typed_is_refused_with_the_cure(pattern, cure):
    for key in ("blocked_paths", "allowed_paths", "protected_paths"):
        with pytest.raises(ConfigError, match=f"line 3: `{key}` cannot be") as raised:
            read(f"{key}:\n  - docs/\n  - {json.dumps(pattern)}\n")
        assert cure in str(raised.value)
    for name in ("AUTODEV_BLOCKED_PATHS", "AUTODEV_UNCOUNTED_PATHS", "AUTODEV_UNBLOCKED_PATHS"):
        with pytest.raises(SetupError, match=name):
            BotSettings.load({name: f"Dockerfile,{pattern}"})


@pytest.mark.parametrize(("pattern", "path"), RIGHT.items())
def test_one_that_can_blocks_its_path(pattern, path):
    for source in (read(f"blocked_paths: [{json.dumps(pattern)}]").config, BotSettings(AUTODEV_BLOCKED_PATHS=pattern)):
        assert blocking_pattern(path, Rules(blocked_paths=source.blocked_paths[-1:]))


def test_the_built_in_patterns_may_be_copied():
    assert not any(map(path_fault, (*DEFAULT_BLOCKED, *DEFAULT_UNCOUNTED)))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab./#!{}$^|'\":~-+( “\u200b", min_size=1, max_size=6))
def test_an_accepted_name_blocks_itself(name):
    if not path_fault(name):
        blocked = BotSettings(AUTODEV_BLOCKED_PATHS=name).blocked_paths
        assert blocking_pattern(f"{name.removeprefix('./').strip('/')}/a", Rules(blocked_paths=blocked))


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("blocked_paths: [db\\schema]", "`db/schema`"),
        ('blocked_paths: ["db\\schema"]', "Separate folders with `/`"),
        ('blocked_paths: ["db\\tests"]', "Separate folders with `/`"),
        ("label:\xa0robot", "no-break space"),
        ("label: robot\ndraft:\xa0false\nmax_files: 3", "Line 2 has a no-break space"),
        ("```yaml\nlabel: robot\n```", "backticks"),
        ("blocked_paths: [“billing/”]", "curly quotes"),
        ("blocked_paths: [src/{a,b}]", "in quotes"),
        ("blocked_paths:\n  - #billing/\n", "is a comment"),
        ("label: “robot”", "`robot`"),
        ("base_branch: main\u200b", "U\\+200B"),
        ("test_command: “pytest -q”", "curly quotes"),
        ("ignore_checks: [“lint”]", "curly quotes"),
        ("ignore_checks: [coverage/.*]", "regular expression"),
        ("packages:\n  apps\\web:\n", "`apps/web`"),
        ("packages:\n  apps/*:\n", "no wildcard"),
        ("packages:\n  web:\n    depends_on: [libs\\ui]\n", "`libs/ui`"),
        ("instructions: See issue #12\n  before all else\n", "`#`"),
    ],
)
def test_so_it_is_with_every_key(text, cure):
    with pytest.raises(ConfigError, match=cure):
        read(text)


def test_names_that_only_look_odd_are_taken():
    config = read("ignore_checks: ['test (3.*, ubuntu)']\npackages: {.: , ./my app/: }\nlabel: 🛠️ robot").config
    assert (config.ignore_checks, len(config.packages), config.label) == (["test (3.*, ubuntu)"], 2, "🛠️ robot")


@pytest.mark.parametrize("pattern", ["“acme/*”", '["acme/*"]', "github.com/acme", "acme/.*", "acme/shop.git"])
def test_a_pattern_that_matches_no_repository_is_refused(pattern):
    with pytest.raises(SetupError, match="OWNER/NAME"):
        ServiceSettings.load({"AUTODEV_ALLOWED_REPOS": pattern})


def test_a_stored_task_with_such_a_pattern_still_loads():
    stored = {"request": {"title": "t"}, "config": {"blocked_paths": ["db\\schema", "“billing/”"]}}
    assert TaskData.model_validate(stored).config.blocked_paths[0] == "db\\schema"


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("instructions: See issue #12 first", "#12 first"),
        ("instructions: Begin comments with # and a space", "# and a space"),
        ("instructions: #12 comes first", "#12 comes first"),
        ("instructions: See issue\n  #12 first\nlabel: a", "#12 first"),
        ("commit_format: fix {subject} #{issue}", "#{issue}"),
        ("label: team #1", "#1"),
        ('test_command: pytest -k "a # b"', '# b"'),
        ("ignore_checks:\n  - build #2", "#2"),
        ("packages:\n  web:\n    instructions: Links are #00f", "#00f"),
    ],
)
def test_text_that_became_a_comment_is_noted(text, lost):
    for saved in (text.encode(), f"{text}\n".replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16")):
        [note] = combine([read_layer(ConfigFile("f", saved))], BotSettings.load({})).notes
        assert f"`{lost}` is read as a comment" in note


@pytest.mark.parametrize(
    "text",
    [
        "# Ours\nlabel: robot # the label\n#max_files: 3\n  # indented",
        "label: robot  #ours",
        "max_files: 8 #more\ndraft: false #1\ntrigger: opened #all",
        "blocked_paths: #money\n  - billing/ #12\n  # - db/\n  - # later\n",
        "test_command: pytest -k 'a or b' # quick",
        "instructions: Be brief  # for cost",
        "instructions: Be brief. # for cost",
        "instructions: 'See #12' #why",
        "instructions: | #why\n  See #12\n",
        "instructions: # none yet",
    ],
)
def test_an_ordinary_comment_is_not(text):
    assert read(text).notes == []


async def test_doctor_and_the_issue_show_the_note(world):
    repo = world.repository(config="approval: plan\ninstructions: See issue #12 first")
    [finding] = [
        found for found in await check_repositories(world.harness.environ, None) if found.subject == repo.full_name
    ]
    assert "`#12 first` is read as a comment" in finding.detail
    issue = world.labelled(repo)
    await world.settle()
    assert "`#12 first` is read as a comment" in world.status(issue)


async def test_a_plugin_whose_value_became_a_comment_says_so(harness):
    router = Router()

    @router.command("where", role="write")
    async def where(ctx, arguments):
        return (await ctx.config(create_model("Place", channel=(str, ...)))).channel

    await Deployment(harness).start({"shop": router})
    issue = harness.github.create_repository("shop", {".github/shop.yml": "channel: #general\n"}).open_issue("One")
    issue.comment("/autodev where")
    await harness.settle()
    assert "`#general` is read as a comment" in issue.comments[-1].body


def test_so_it_is_in_a_plugin_s_file():
    _, notes = combine_for_plugin(
        [ConfigFile("f", b"times: 2 #two\nhello: Hi # all\nto:\n  channel: #general\n  say:\n    - We are #1\n")]
    )
    assert [note.partition(" is read")[0] for note in notes] == ["f, line 4: `#general`", "f, line 6: `#1`"]


async def test_check_config_shows_the_note_in_an_ascii_locale(tmp_path):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    (tmp_path / "é.yml").write_text("instructions: Voilà, 日本 #12 première\n", "utf-8")
    ran = await autodev("check-config", "é.yml", cwd=tmp_path, environ=locale, start=spawn)
    assert (ran.code, "instructions: Voilà, 日本\n" in ran.out) == (0, True)
    assert "`é.yml`, line 1: `#12 première` is read as a comment" in ran.err
