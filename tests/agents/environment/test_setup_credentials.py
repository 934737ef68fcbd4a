"""Registry credentials go to their own hosts only, and stay out of what a task sees."""

import base64
from ipaddress import ip_address

import pytest

from autodev.agents.environment import Network, credentials_among
from autodev.agents.environment.credentials import Credentials, registry_hosts, secrets_of
from autodev.agents.languages import TOOLCHAINS
from autodev.agents.languages.base.package import Package, Requirement
from autodev.agents.projects import Project
from autodev.agents.sandbox import SandboxUnavailable
from autodev.agents.sandbox.selection import open_sandbox
from support.environments import Site, serve

TOKEN = "Dummy-registry-value"
FETCH = "python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])'"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("INDEX", f"https://me:{TOKEN}@a.test/simple"),
        ("INDEX", f"https://me@corp.test:{TOKEN}@a.test/simple"),
        ("INDEX", f"https://{TOKEN}@a.test/"),
        ("INDEX", f"https://{TOKEN}:@a.test/"),
        ("INDEX", f"git+https://{TOKEN}:x-oauth-basic@a.test/"),
        ("INDEX", f"https://a.test/simple?access_token={TOKEN}&page=1"),
        ("GOPROXY", f"https://b.test,https://me:{TOKEN}@a.test,direct"),
        ("GIT_CONFIG_KEY_0", f"url.https://me:{TOKEN}@a.test/.insteadOf"),
        ("GIT_CONFIG_VALUE_0", f"Authorization: Bearer {TOKEN}"),
        ("NPMRC", f"registry=https://a.test/\n//a.test/:_authToken={TOKEN}\n"),
        ("NPM_TOKEN", TOKEN),
        ("npm_config__auth", TOKEN),
        ("UV_INDEX_CORP_PASSWORD", TOKEN),
        ("POETRY_PYPI_TOKEN_CORP", TOKEN),
    ],
)
def test_a_setting_with_a_secret_is_a_credential(name, value):
    assert credentials_among({name: value}) == {name: value}
    assert TOKEN in secrets_of(name, value)


def test_other_settings_are_not():
    settings = {
        "INDEX": "https://a.test:8443/@scope/0123456789abcdef0123/simple",
        "SOURCE": "ssh://git@a.test/x.git",
        "npm_config_always_auth": "true",
        "CLIENT_KEY": "/etc/ssl/client.pem",
        "UV_KEYRING_PROVIDER": "subprocess",
        "INDEX_USERNAME": "somebody-else",
    }
    assert credentials_among(settings) == {}


def test_a_credential_s_token_may_be_in_the_path():
    assert secrets_of("INDEX", f"https://a.test/{TOKEN}/acme/simple/") == [TOKEN]


@pytest.mark.parametrize("password", ["hunter2", "long/enough", "long#enough"])
def test_a_password_that_cannot_be_looked_after_is_refused_unquoted(password):
    with pytest.raises(ValueError, match=r"too short|%2F") as raised:
        Credentials(credentials_among({"INDEX": f"https://me:{password}@a.test/"}))
    assert password not in str(raised.value)


@pytest.mark.parametrize(
    ("credentials", "expected"),
    [
        ({"INDEX": f"https://me:{TOKEN}@A.test/simple", "INDEX_USER": "me"}, {("a.test", 443)}),
        ({"INDEX": f"sparse+http://me:{TOKEN}@[::1]:81/ https://b.test"}, {("::1", 81), ("b.test", 443)}),
        ({"NPM_TOKEN": TOKEN}, {("mirror.test", 8443)}),
    ],
)
def test_a_credential_belongs_to_its_url_or_else_to_the_registries_that_are_set(credentials, expected):
    assert registry_hosts(credentials, {"REGISTRY": "https://mirror.test:8443/"}) == expected


@pytest.mark.parametrize(
    ("allow", "host", "port", "admitted"),
    [
        ([], "a.test", 443, True),
        ([], "a.test", 80, False),
        ([], "x.a.test", 443, False),
        ([], "b.test", 443, False),
        (["b.test"], "b.test", 443, True),
        (["b.test"], "a.test", 443, True),
        (["10.0.0.0/8"], "b.test", 443, False),
        (["8.8.8.0/24"], "8.8.8.8", 443, True),
        (["public"], "b.test", 443, True),
    ],
)
def test_with_credentials_no_other_host_is_admitted_or_looked_up(allow, host, port, admitted):
    network = Network(allow, registries=frozenset({("a.test", 443)}))
    assert network.admits(host, port, ip_address("8.8.8.8")) == network.may_look_up(host, port) == admitted


@pytest.mark.parametrize("where", ["credentials", "settings"])
async def test_an_install_script_reaches_only_the_registry(tmp_path, sandbox, monkeypatch, where):
    monkeypatch.setattr("autodev.agents.environment.network.is_public", lambda address: address.is_loopback)
    async with serve({"/": b""}) as registry, serve({"/": b""}) as stranger:
        monkeypatch.setattr("autodev.agents.environment.network._WEB_PORTS", (registry.port, stranger.port))
        setup = [f"{FETCH} http://127.0.0.1:{server.port}/" for server in (registry, stranger)]
        index = {"INDEX": f"http://me:{TOKEN}@127.0.0.1:{registry.port}/"}
        problem = await Site(tmp_path / "with", sandbox, {"a": ""}, setup).prepare(**{where: index})
        assert f"127.0.0.1:{stranger.port}, which AutoDev's operator can allow in AUTODEV_SETUP_HOSTS" in problem
        assert (len(registry.requests), len(stranger.requests)) == (1, 0)
        assert await Site(tmp_path / "without", sandbox, {"a": ""}, setup).prepare() is None


@pytest.mark.needs_tools
async def test_a_model_s_recipe_reaches_only_where_the_package_manager_goes_and_has_no_credential(
    tmp_path, sandbox, monkeypatch
):
    async with serve({"/": b""}) as registry, serve({"/": b""}) as stranger:
        fetch = [f"{FETCH} http://127.0.0.1:{server.port}/" for server in (registry, stranger)]
        monkeypatch.setitem(TOOLCHAINS, "python3", TOOLCHAINS["python3"]._replace(registry_probe=fetch[0]))
        site = Site(tmp_path, sandbox, {"a": ""})
        await site.check_out()
        setup = ('test "$MIRROR,$NPM_TOKEN,$INDEX" = plain,,', *fetch)
        site.project = Project((Package(setup=setup, toolchains=(Requirement("python3"),)),), by_model=True)
        settings = {"MIRROR": "plain", "INDEX": f"http://me:{TOKEN}@127.0.0.1:{stranger.port}/"}
        prepared = await site.set_up(
            network=Network(["127.0.0.1"]), credentials={"NPM_TOKEN": TOKEN}, settings=settings
        )
        assert f"127.0.0.1:{stranger.port}, since a model's recipe reaches only package registries" in prepared.problem
        assert (len(registry.requests), len(stranger.requests)) == (2, 0)


@pytest.mark.parametrize(
    "command",
    ["echo $INDEX > .npmrc", "echo $INDEX; false", r"echo $INDEX | sed 's/registry/\x1b[1m&/'; false"],
)
async def test_a_password_in_a_setting_is_neither_cached_nor_reported(tmp_path, sandbox, command):
    site = Site(tmp_path, sandbox, {"a": ""}, [command])
    assert TOKEN not in await site.prepare(settings={"INDEX": f"http://me:{TOKEN}@mirror.test/"})
    assert {path.suffix for path in site.cache.glob("*/*")} == {"", ".failed"}


@pytest.mark.parametrize(
    "text",
    [
        *(base64.b64encode(f"{user}:{TOKEN}\n".encode()).decode() for user in ("a", "ab", "abc")),
        f"{TOKEN.lower()}.a.test:443",
        f"{TOKEN[:9]}\n  │ {TOKEN[9:]}",
    ],
)
def test_a_credential_is_masked_as_tools_print_it(text):
    assert "***" in Credentials({"NPM_TOKEN": TOKEN}).redact(text)


async def test_a_credential_for_every_command_is_refused():
    with pytest.raises(SandboxUnavailable, match=r"INDEX in AUTODEV_SANDBOX_ENV.*AUTODEV_SETUP_CREDENTIALS") as raised:
        await open_sandbox("bubblewrap", env={"INDEX": f"https://me:{TOKEN}@a.test/"})
    assert TOKEN not in str(raised.value)
    for_tests = {"API": "http://me:secret@localhost:8000", "DATABASE_URL": "postgres://me:secret@localhost/db"}
    assert (await open_sandbox("bubblewrap", env=for_tests)).executes
