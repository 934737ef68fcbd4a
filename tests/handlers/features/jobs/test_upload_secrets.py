"""An upload's secrets and ignored files go no further than the archive."""

import json

import pytest

from autodev.app.testing.model import call
from autodev.handlers.features.jobs.archive import BadArchive, unpack
from autodev.handlers.features.jobs.data import UploadSettings
from autodev.handlers.features.jobs.selection import is_secret, select
from support.api import Api, Link, zipped
from support.world import CODER, FILES, PLANNER, done, plan, write

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nabc\n"


@pytest.fixture
def selected(tmp_path):
    async def run(files):
        (file := tmp_path / "sent.zip").write_bytes(zipped(files))
        return await select(unpack(file, tmp_path, UploadSettings.load({})))

    return run


async def test_secrets_are_left_out_and_their_templates_stay(selected):
    named = ".env .ENV.Local api/.env.production prod.env .envrc api/.env/prod tls/server.KEY"
    named += " a.pem id_rsa .aws/config .netrc"
    secrets = dict.fromkeys(named.split(), "x") | {
        "deploy": KEY,
        "notes.txt": f"\ufeff\r\n{KEY}",
        "account.json": json.dumps({"private_key": KEY}),
        "web/.npmrc": "//registry.example.com/:_authToken=abc\n",
    }
    named = ".env.example .env.local.sample api/.env.dist example.env env.py .environment.md id_rsa.pub secrets/a.py"
    others = dict.fromkeys(named.split(), "x") | {"tls.py": f"KEY = '''{KEY}'''", ".npmrc": "_authToken=${TOKEN}\n"}
    chosen = await selected(secrets | others)
    assert {each.path for each in chosen.members} == others.keys()
    [note] = chosen.notes
    assert all(f"'{name}'" in note for name in (".env", "deploy", "api/.env.production", "tls/"))


RULES = "local.cfg\n/top.txt\nbuild/\n*.log\n!keep.log\n[\n"


@pytest.mark.parametrize(
    "rules",
    [RULES, "\ufeff" + RULES.replace("\n", "\r\n"), RULES.encode("utf-16"), RULES.upper()],
    ids=["plain", "windows", "powershell", "capitals"],
)
@pytest.mark.parametrize("top", ["", "shop/"])
async def test_what_git_ignores_is_left_out(selected, rules, top):
    ignored = ["local.cfg", "a/Local.cfg", "top.txt", "build/keep.log", "x.log", "a/b/own.txt", "mine.txt"]
    kept = dict.fromkeys(["a/top.txt", "keep.log", "a/wanted.log", "own.txt", "a/build"], "x")
    kept |= {".gitignore": rules, "a/.GitIgnore": "own.txt\n!wanted.log", "c/.gitignore": Link("../own.txt")}
    files = kept | dict.fromkeys(ignored, "x") | {".git/info/exclude": "mine.txt\nkeep.log"}
    chosen = await selected({top + path: content for path, content in files.items()})
    assert {each.path for each in chosen.members} == kept.keys()
    assert "'build/'" in chosen.notes[0]


async def test_an_archive_of_which_nothing_is_left_is_refused(selected):
    with pytest.raises(BadArchive, match=r"git ignores them: '\.gitignore', 'a'"):
        await selected({".gitignore": "*", "a": ""})


async def test_the_sender_and_the_agents_are_told_and_no_secret_reaches_the_model(world):
    api, modules = Api(world.harness), "".join(f"\tpath = {path}\r\n" for path in ("lib/shared", "tests", "../x"))
    files = {".gitignore": "local.cfg\n", ".env": "PASSWORD=hunter2", "local.cfg": "PASSWORD=hunter2"}
    world.model.script(PLANNER, call("search", pattern="PASSWORD"), plan())
    world.model.script(CODER, call("shell", command="grep -r PASSWORD .; git log -p"), write("hello\n"), done())
    task = "Use <h1> and not <div>.\r\n\r\nSee:\r\n    <!-- as typed --> [a]: b"
    job = await api.stopped(await api.upload(zipped(FILES | files | {".gitmodules": modules}), task))

    assert (job["status"], [file["path"] for file in job["changed_files"]]) == ("completed", ["greeting.txt"])
    assert job["notes"] == ["Left out as secrets: '.env'.", "Left out because git ignores them: 'local.cfg'."]
    assert "hunter2" not in json.dumps([request.body for request in world.model.requests])
    first = world.model.requests[0]
    assert task.replace("\r", "") in first.opening
    assert "'local.cfg'" in first.opening
    assert ">\nlib/shared\n</data-submodules" in first.system


def pem(label):
    return f"-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n"


@pytest.mark.parametrize(
    ("path", "content", "secret"),
    [
        ("server.crt", pem("CERTIFICATE") + pem("PRIVATE KEY"), True),
        ("signing", pem("EC PARAMETERS") + pem("EC PRIVATE KEY"), True),
        ("deploy", "# staging\n\n" + pem("OPENSSH PRIVATE KEY"), True),
        ("keys.txt", "# public key: age1\nAGE-SECRET-KEY-1AAAA\n", True),
        ("home/.cargo/credentials.toml", "", True),
        ("prod.auto.tfvars.json", "", True),
        (".vault-token", "", True),
        ("chain.crt", pem("CERTIFICATE") * 2, False),
        ("test_keys.py", f"# A fixture\nKEY = '''{pem('PRIVATE KEY')}'''", False),
    ],
)
def test_a_key_is_known_whatever_stands_before_it_and_a_tools_login_by_its_name(tmp_path, path, content, secret):
    (file := tmp_path / "content").write_text(content)
    assert is_secret(path, file) == secret
