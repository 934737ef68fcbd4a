import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.agents.guards import Rules, check_diff, check_path, check_plan, counted_lines
from autodev.agents.workspace import Diff, FileChange
from support.git import Symlink, check_out, commit, git, make_checkout, make_repository, write_files

RULES = Rules()
TOKEN = "ghp" + "_" + "aB3dE5gH7" * 4
BLOCKED = [".env", ".env.local", "secrets/a", "a.pem", "a.key", ".github/workflows/ci.yml", ".gitlab-ci.yml"]
BLOCKED += ["CODEOWNERS", "AGENTS.md", "CLAUDE.md", "Dockerfile", "api.Dockerfile", "docker-compose.dev.yaml"]
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "a" * 64 + "\nsize 12\n"

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
folders = st.lists(st.text("ab é\n*!#[\\-\udcff", min_size=1, max_size=4), max_size=4)


def found(diff, rules=RULES, **options):
    planned = options.pop("planned", [path for file in diff.files for path in file.paths])
    return {(violation.rule, violation.path) for violation in check_diff(diff, rules, planned=planned, **options)}


def adding(*lines):
    return Diff(files=[FileChange("a.py", added=len(lines), added_lines=tuple(enumerate(lines, 7)))])


@pytest.fixture
def change(tmp_path):
    async def change(before, after):
        checkout = await make_checkout(tmp_path, before)
        write_files(checkout.path, after)
        return await checkout.diff()

    return change


@seeded
@given(folders, st.sampled_from(BLOCKED), st.sampled_from([str, str.upper, str.lower, str.title]))
def test_a_blocked_name_is_blocked_at_any_depth_in_any_case_whatever_is_negated(folders, name, case):
    rules = Rules(blocked_paths=(*RULES.blocked_paths, f"!{name}", "!*"), allowed_paths=("*",))
    violation = check_path("/".join([*folders, case(name)]), rules)
    assert violation.rule == "blocked_paths"
    assert violation.message.isprintable()


@seeded
@given(folders, st.sampled_from(["environment.py", "secrets.py", "keys.py", "github/api.py", "compose.py"]))
def test_similar_names_are_free(folders, name):
    assert check_path("/".join([*folders, name]), RULES) is None


@seeded
@given(folders, st.sampled_from(["deploy/prod/", "/deploy/prod", "deploy/*/**", "deploy/**/*.tf"]))
def test_an_anchored_pattern_blocks_at_any_depth_too(folders, pattern):
    assert check_path("/".join([*folders, "deploy/prod/main.tf"]), Rules(blocked_paths=[pattern]))


@pytest.mark.parametrize(
    ("path", "rule"),
    [
        ("./src/a.py", None),
        ("/workspace/src/a.py", None),
        ("src/../a.py", "allowed_paths"),
        ("src/vendor/a.py", "allowed_paths"),
        ("src/.env", "blocked_paths"),
        ("src/.gitmodules", "submodule"),
        *((path, "outside") for path in ("../a", "/src/a", "", "src/.GIT/config")),
    ],
)
def test_allowed_paths(path, rule):
    violation = check_path(path, Rules(allowed_paths=("src/**", "!src/vendor/**")))
    assert (violation and violation.rule) == rule


@pytest.mark.parametrize("wrong", [{"max_complexity": "huge"}, {"blocked_paths": ["a\\"]}])
def test_wrong_settings_are_refused_at_once(wrong):
    with pytest.raises(ValueError):
        Rules(**wrong)


def test_a_plan_is_held_to_size_and_paths():
    assert check_plan("S", [*"abcde", "./a", "uv.lock"], RULES) == []
    violations = check_plan("M", [*"abcde", ".env"], RULES)
    assert [violation.rule for violation in violations] == ["blocked_paths", "max_complexity", "max_files"]
    assert "6 files, and the limit is 5" in violations[2].message


def test_earlier_commits_add_to_the_totals():
    diff = adding(*["x"] * 100)
    assert found(diff, earlier={"a.py": 196, "b": 1, "c": 1, "d": 1, "e": 1}) == set()
    assert found(diff, earlier={"b": 201}) == {("max_diff_lines", None)}
    assert found(diff, earlier=dict.fromkeys("bcdef", 1)) == {("max_files", None)}


def test_only_planned_files_may_change():
    assert found(adding("x"), planned=["./a.py"]) == set()
    assert found(adding("x"), planned=["b.py"]) == {("plan_files_only", "a.py")}
    assert found(adding("x"), Rules(plan_files_only=False), planned=[]) == set()


async def test_a_change_cannot_exempt_itself_from_the_count(change):
    before = {".gitattributes": "gen/** linguist-generated\n", "moved.js": "m\n" * 9}
    after = {"uv.lock": "l\n", "gen/a": "g\n", "a_pb2.py": "p\n", "moved.js": None, "moved.min.js": "m\n" * 10}
    after |= {"src/.gitattributes": "* linguist-generated binary\n", "src/a.py": "x\n" * 50}
    assert counted_lines(await change(before, after), RULES) == {
        "moved.min.js": 1,
        "src/.gitattributes": 1,
        "src/a.py": 50,
    }


async def test_both_names_of_a_rename_are_checked(change):
    diff = await change({"a.pem": "one\n", "b": "two\n"}, {"a.pem": None, "a": "one\n", "b": None, "b.key": "two\n"})
    assert found(diff) == {("blocked_paths", "a.pem"), ("blocked_paths", "b.key")}


@pytest.mark.parametrize(
    ("before", "after", "culprits"),
    [
        ({"a": "x"}, {"d/link": Symlink("../a")}, []),
        ({"old": Symlink("/outside")}, {"a": "x"}, []),
        ({}, {"link": Symlink(".env")}, ["link"]),
        ({}, {"link": Symlink(".github")}, ["link"]),
        ({}, {".github": Symlink("ci")}, [".github"]),
        ({}, {"link": Symlink(".git/config")}, ["link"]),
        ({}, {"link": Symlink("/outside"), "d/up": Symlink("../..")}, ["link", "d/up"]),
        ({}, {"loop": Symlink("loop")}, ["loop"]),
        ({"old": Symlink("secrets/a")}, {"link": Symlink("old")}, ["link"]),
        ({"d/root": Symlink("..")}, {"link": Symlink("d/root/..")}, ["link"]),
        ({"old": Symlink("d/e/../..")}, {"d/e": Symlink("..")}, ["d/e"]),
        ({"CLAUDE.md": Symlink("docs/notes.md"), "docs/notes.md": "a"}, {"docs/notes.md": "b"}, ["docs/notes.md"]),
        ({".github": Symlink("ci")}, {"ci/workflows/a.yml": "x"}, ["ci/workflows/a.yml"]),
    ],
)
async def test_symlinks(change, before, after, culprits):
    assert found(await change(before, after)) == {("symlink", path) for path in culprits}


async def test_a_moved_submodule_is_refused_even_if_gitmodules_says_to_ignore_it(tmp_path, workspaces):
    repository = make_repository(tmp_path / "origin", {"a": "x"})
    start = commit(repository, {".gitmodules": '[submodule "lib"]\npath = lib\nignore = all\n'})
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{start},lib")
    git(repository, "commit", "-m", "Add a submodule")
    checkout = await check_out(workspaces, repository)
    assert found(await checkout.diff(start)) == {("submodule", "lib")}


@pytest.mark.parametrize(
    "secret",
    [
        TOKEN,
        "sk-" + "ant-api03-" + "aB3_" * 20,
        "AKIA" + "Q2W3E4R5T6Y7U2I3",
        "xoxb" + "-1234567890-" + "aB3dE" * 5,
        "postgres://app:" + "Zk39vQ1x" + "@db.acme.io/app",
        "-----BEGIN RSA " + "PRIVATE KEY-----\n" + "MIIEow1B" * 8,
    ],
    ids=range(6),
)
def test_a_credential_is_located_and_never_repeated(secret):
    diff = adding("import os", *f"value = '{secret}'".split("\n"))
    [violation] = check_diff(diff, RULES, planned=["a.py"])
    assert violation.rule == "credential"
    assert "line 8" in violation.message
    assert not any(secret[at : at + 8] in repr(violation) for at in range(len(secret) - 7))
    assert found(diff, Rules(scan_credentials=False)) == set()


def test_placeholders_and_lookalikes_raise_no_alarm():
    diff = adding(
        "ghp" + "_" + "x" * 36,
        "AKIA" + "IOSFODNN7EXAMPLE",
        "postgres://user:password@db.acme.io postgres://app:Zk39vQ1x@localhost https://u:${DB_KEY}@acme.io",
        "https://acme.io:8080/people/@user https://user:Zk39vQ1x@example.com",
        'if pem.startswith("-----BEGIN PRIVATE KEY-----"):',
        "=======",
    )
    assert found(diff) == set()


async def test_content_rules(change):
    before = {".gitattributes": "*.psd filter=lfs -text\n", "a.psd": POINTER, "b.psd": POINTER, "old": f"{TOKEN}\n"}
    after = {"a.psd": b"\0real", "b.psd": None, "c.psd": POINTER, "old": None, "blob": b"\0" + TOKEN.encode()}
    after |= {"merged.py": "<" * 7 + " HEAD\na\n"}
    assert found(await change(before, after)) == {
        ("lfs", "a.psd"),
        ("credential", "blob"),
        ("conflict_marker", "merged.py"),
    }


@pytest.mark.parametrize(
    ("name", "start", "rule"),
    [("a", "x", "max_bytes"), ("a", "\0", "max_bytes"), ("uv.lock", "x", "max_uncounted_bytes")],
)
async def test_one_huge_line_or_binary_is_too_large(change, name, start, rule):
    diff = await change({}, {name: start + "x" * 2000})
    assert found(diff, Rules(max_bytes=1000, max_uncounted_bytes=1500)) == {(rule, None)}
