"""Set-up and its cache, with shell commands in place of package managers."""

import asyncio
import subprocess
import sys

import pytest

from autodev.agents.environment import Environments, Network, bridge
from autodev.agents.environment.builder import FAILURE_KEPT, UNUSED_KEPT
from autodev.agents.environment.toolchains import InstalledToolchain, MissingToolchain, choose
from autodev.agents.evidence import Suite
from autodev.agents.evidence.running import run_suite
from autodev.agents.languages.base.package import Requirement
from autodev.agents.projects import Overrides
from autodev.agents.sandbox import NoSandbox
from autodev.agents.sandbox.selection import open_sandbox
from support.environments import Site, serve, until
from support.git import Executable, Symlink, commit, write_files
from support.programs import need

TOKEN = "dummy-registry-value"
FILES = {"get.sh": "mkdir node_modules; echo 1 | tee node_modules/dep src/_version.py /deps/dep", "src/a.py": ""}
FETCH = "python3 -c 'import sys, urllib.request as r; print(len(r.urlopen(sys.argv[1]).read()))'"


@pytest.fixture
def site(tmp_path, sandbox):
    return lambda *setup, files=FILES: Site(tmp_path, sandbox, files, setup or None)


async def test_with_nothing_to_set_up_or_no_sandbox_nothing_is_done(site, tmp_path):
    for idle in (site(files={"README.md": ""}), Site(tmp_path / "none", NoSandbox(), FILES, ["false"])):
        assert await idle.prepare() is None
        assert idle.environment.sandbox is idle.sandbox
        assert not idle.cache.exists()


async def test_it_is_built_once_and_again_when_what_it_depends_on_changes(site):
    site = site("sh get.sh")
    await site.check_out()
    assert [environment.problem for environment in await asyncio.gather(site.set_up(), site.set_up())] == [None, None]
    commit(site.origin, {"src/a.py": "changed"})
    await site.prepare()
    assert len(site.builds) == 1
    assert (await site.run("cat src/_version.py")).output == "1\n"
    commit(site.origin, {"get.sh": "echo 2 > src/_version.py"})
    used = site.checkout
    await site.prepare("other")
    assert len(site.builds) == 2
    assert (await site.environment.sandbox.run(used, "cat src/_version.py", timeout=30)).output == "2\n"


@pytest.mark.parametrize("overlays", [True, False])
async def test_generated_files_reach_each_task_but_not_its_diff_and_the_cache_stays(site, overlays):
    site = site("sh get.sh", "mkdir dist; touch dist/base.js", files={**FILES, ".gitignore": "!*.py"})
    site.sandbox = await open_sandbox("bubblewrap", overlays=overlays)
    await site.prepare()
    result = await site.run("echo 2 | tee node_modules/dep src/_version.py /deps/dep; touch node_modules/.vite/a")
    assert not result.exit_code
    assert await site.changed() == []
    await site.checkout.restore(b"")
    assert (await site.run("cat node_modules/dep src/_version.py /deps/dep; ls")).output.split() == [
        *("1", "1", "1", "get.sh", "node_modules", "src")
    ]
    await site.checkout.restore(b"")
    write_files(site.checkout.path, {"src/_version.py": "the task's own"})
    assert (await site.run("cat src/_version.py")).output == "the task's own"
    assert await site.changed() == ["src/_version.py"]


async def test_nothing_is_mounted_or_copied_through_a_symlink(site, tmp_path):
    site = site("sh get.sh", "mkdir src/node_modules")
    await site.prepare()
    (outside := tmp_path / "outside").mkdir()
    await site.run("rm -f src/*.py")
    subprocess.run(["rm", "-r", "src", "node_modules"], cwd=site.checkout.path, check=True)
    write_files(site.checkout.path, {"src": Symlink(str(outside)), "node_modules": Symlink(str(outside / "new"))})
    assert not (await site.run("true")).exit_code
    assert not list(outside.iterdir())


async def test_a_failure_is_explained_and_remembered_for_a_while(site):
    site = site("true", "echo no such package; exit 3")
    problem = "Set-up failed at `echo no such package; exit 3` with status 3.\nno such package"
    for now, builds in ((1000, 1), (1001, 1), (1001 + FAILURE_KEPT, 2)):
        assert await site.prepare(now=lambda now=now: now) == problem
        assert len(site.builds) == builds
    assert (await site.run("echo plain")).output == "plain\n"


async def test_set_up_has_a_time_limit(site):
    assert await site("sleep 60").prepare(timeout=0.2) == "Set-up took longer than 0.2 seconds."


async def test_an_entry_that_is_no_longer_used_is_deleted(site):
    site = site("sh get.sh")
    await site.prepare(now=lambda: 1000)
    commit(site.origin, {"get.sh": "true"})
    await site.prepare(now=lambda: 1001 + UNUSED_KEPT)
    assert len(list(site.cache.glob("*/*.ready"))) == 1


async def test_a_killed_set_up_leaves_nothing_that_counts(site, tmp_path):
    site = site('touch /deps/half; [ "$QUICK" ] || sleep 60; touch /deps/whole')
    await site.check_out()
    program = """if True:
        import asyncio, sys
        from autodev.agents.environment import Environments
        from autodev.agents.languages.base.package import Package
        from autodev.agents.projects import Project
        from autodev.agents.sandbox.selection import open_sandbox
        from autodev.agents.workspace import Workspaces
        workspaces = Workspaces("workspaces")
        run, project = workspaces.existing("run"), Project((Package(setup=(sys.argv[1],)),))
        environments = Environments("environments", asyncio.run(open_sandbox("bubblewrap")), workspaces)
        asyncio.run(environments.prepare("acme/app", run.mirror, run.commit, project))"""
    with subprocess.Popen([sys.executable, "-c", program, *site.project.packages[0].setup], cwd=tmp_path) as service:
        try:
            await until(lambda: list(site.cache.glob("*/draft/deps/half")))
        finally:
            service.kill()
    assert await site.prepare(credentials={"QUICK": TOKEN}) is None
    assert (await site.run("ls /deps")).output == "half\nwhole\n"
    assert not list(site.cache.glob("*/draft"))


async def test_credentials_reach_set_up_only(site):
    site = site(f'[ "$NPM_TOKEN" = {TOKEN} ] && echo "$NPM_TOKEN" > ~/.npmrc')
    assert await site.prepare(credentials={"NPM_TOKEN": TOKEN}) is None
    assert TOKEN not in (await site.run("env; cat /scratch/.npmrc ~/.npmrc")).output
    assert subprocess.run(["grep", "-r", TOKEN, site.cache]).returncode == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo $INDEX; false", "http://me:***@mirror.test/"),
        ("echo $INDEX > .npmrc", "credential to .npmrc"),
        (f"printf me:{TOKEN[:5]}''{TOKEN[5:]} | base64 > /deps/auth", "credential to auth"),
        ("ln -s $INDEX link", "credential to link"),
    ],
)
async def test_credentials_are_neither_cached_nor_reported(site, command, cause):
    site = site(command)
    problem = await site.prepare(credentials={"INDEX": f"http://me:{TOKEN}@mirror.test/", "INDEX_USERNAME": "me"})
    assert cause in problem and TOKEN not in problem
    assert {path.suffix for path in site.cache.glob("*/*")} == {"", ".failed"}


@pytest.mark.parametrize("credentials", [{"TOKEN": "short"}, {"not a name": TOKEN}])
def test_credentials_that_cannot_be_looked_after_are_refused(tmp_path, workspaces, credentials):
    with pytest.raises(ValueError, match=next(iter(credentials))):
        Environments(tmp_path, NoSandbox(), workspaces, credentials=credentials)


@pytest.mark.parametrize("only", bridge.BRIDGES, ids=lambda bridge: bridge[0])
async def test_only_set_up_has_a_network(site, tmp_path, monkeypatch, only):
    need(only[0])
    monkeypatch.setattr(bridge, "BRIDGES", [("absent",), only])
    write_files(tmp_path, {"ca.pem": "the host's"})
    async with serve({"/a": b"x" * 3_000_000}) as server:
        fetch = f"{FETCH} http://127.0.0.1:{server.port}/a"
        site = site(f"{fetch} > size", 'cp "$NODE_EXTRA_CA_CERTS" trusted')
        assert await site.prepare(network=Network(["127.0.0.1"], ca_bundle=tmp_path / "ca.pem")) is None
        assert (await site.run("cat size trusted")).output == "3000000\nthe host's"
        assert "refused" in (await site.run(fetch)).output
    assert len(server.requests) == 1


async def test_a_refused_host_is_named(site):
    async with serve({}) as server:
        problem = await site(f"{FETCH} http://127.0.0.1:{server.port}/").prepare()
    assert f"refused a connection to 127.0.0.1:{server.port}" in problem
    assert not server.requests


async def test_each_package_has_its_own_programs(site):
    site = site(files={"a/x/file": "", "b c/file": ""})
    install = "mkdir -p $PACKAGE_HOME/bin && cd $PACKAGE_HOME/bin && echo echo {} > tool && chmod +x tool"
    site.configured = {name: Overrides(setup=[install.format(name or "root")]) for name in ("", "a", "b c")}
    assert await site.prepare() is None
    assert (await site.run("tool; cd a/x; tool; cd '../../b c'; tool; cd ..; tool")).output == "root\na\nb c\nroot\n"


async def test_a_projects_variables_reach_every_command_and_undo_nothing_of_ours(site):
    names = ["PATH", "HOME", "https_proxy", "NPM_CONFIG_PROXY", "SSL_CERT_FILE", "AUTODEV_HOOKS", "BASH_ENV", "TOKEN"]
    hostile = dict.fromkeys([*names, "Index", "GOPROXY", "a b", "x;y", "UID"], "theirs") | {"ZERO": "theirs\0"}
    site, keys = site(files={"a/file": ""}), set()
    for value in ("$(one) 'two'", "three"):
        variables = {**hostile, "OWN": value, "PYTHONPATH": "src"}
        site.configured = {"a": Overrides([f"env | grep -v {TOKEN} >/deps/env"], variables=variables)}
        assert await site.prepare(credentials={"TOKEN": TOKEN}, settings={"INDEX": "ours"}) is None
        seen = (await site.run("cd a; cat /deps/env; env")).output
        assert (seen.count(f"OWN={value}\n"), "theirs" in seen) == (2, False)
        keys.add(site.environment.key)
    assert len(keys) == 2
    run = await run_suite(site.environment.sandbox, site.checkout, Suite("a", 'echo "$PYTHONPATH"; false'), 30)
    assert "src" in run.excerpt and "autodev-hooks" in run.excerpt


async def test_a_pinned_toolchain_is_used_or_named_as_missing(site, tmp_path, monkeypatch):
    monkeypatch.setenv("NVM_DIR", str(tmp_path / "nvm"))
    site = site(files={"package.json": "{}", ".nvmrc": "4.2"})
    problem = await site.prepare()
    assert problem.startswith(".nvmrc needs Node.js 4.2, and the sandbox has ") and "TOOLCHAIN_CHANNEL" in problem
    for version in ("4.2.9", "4.2.10", "4.20.0"):
        write_files(tmp_path, {f"nvm/versions/node/v{version}/bin/node": Executable(f"#!/bin/sh\necho {version}")})
    assert await site.prepare() is None
    assert (await site.run("node")).output == "4.2.10\n"


def test_a_lower_bound_takes_the_default_or_else_the_oldest_that_will_do():
    default, *others = (InstalledToolchain("go", version, "") for version in ("1.19.8", "1.23.0", "1.21", "1.9"))
    for least, chosen in (("1.18", "1.19.8"), ("1.21.0", "1.21"), ("1.22", "1.23.0")):
        assert choose(Requirement("go", least, True), [default], others).version == chosen
    with pytest.raises(MissingToolchain, match=r"Go 1\.24 or later"):
        choose(Requirement("go", "1.24", True), [default], others)


async def test_a_build_of_the_base_reaches_no_task_whatever_its_folder_is_called(site):
    files = {"package.json": '{"main": "cjs/a.js", "exports": {"import": "./esm/a.js"}}'}
    site = site("mkdir cjs esm data; touch cjs/a.js esm/a.js data/a.js", files=files)
    await site.prepare()
    assert (await site.run("ls */a.js")).output == "data/a.js\n"
