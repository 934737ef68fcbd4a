"""Toolchains from a conda channel: which version, and how they are kept."""

import asyncio
import os

import pytest

from autodev.agents.environment import Network, toolchains
from autodev.agents.environment.prefixes import unused
from autodev.agents.languages import TOOLCHAINS
from autodev.agents.languages.base.language import Toolchain
from autodev.agents.languages.base.package import Package, Requirement
from autodev.agents.projects import Project
from autodev.agents.sandbox.selection import open_sandbox
from autodev.app.core.errors import SetupError
from autodev.handlers.task.settings import BotSettings
from support.conda import channel, nodejs, package
from support.environments import Site, serve
from support.git import Executable, write_files

RELEASES = ["2.7.18", "3.9.2", "3.9.23", "3.10.4", "3.12.1", "3.12.10", "3.13.0", "3.13.5", "3.14.1"]


@pytest.fixture
async def site(tmp_path, sandbox, monkeypatch):
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)  # With no certificate at all, rattler makes no client.
    await (site := Site(tmp_path, sandbox, {"a.txt": ""})).check_out()
    return site


def needing(*requirements):
    return Project((Package(toolchains=requirements),))


def prefixes(site):
    return sorted(path.name for path in site.workspaces.root.glob("toolchains/*/"))


@pytest.mark.parametrize(
    ("version", "or_later", "below", "usual", "best"),
    [
        ("", False, "", "3.12", "3.12.10"),
        ("", False, "", "", "3.14.1"),
        ("3", False, "", "3.12", "3.12.10"),
        ("3.9", False, "", "3.12", "3.9.23"),
        ("3.9.2", False, "", "3.12", "3.9.2"),
        ("3.9.7", False, "", "3.12", "3.9.23"),
        ("3.11.1", False, "", "3.12", None),
        ("3.11.1", False, "", "3", "3.14.1"),
        ("3.6", True, "", "3.12", "3.12.10"),
        ("3.13", True, "", "3.12", "3.13.5"),
        ("3.6", True, "3.11", "3.12", "3.10.4"),
        ("3.15", True, "", "3.12", None),
        ("nightly", False, "", "", None),
        ("3.9 other::package", False, "", "3.12", None),
    ],
)
def test_the_version_to_fetch(version, or_later, below, usual, best):
    needed = Requirement("python3", version, or_later, below=below)
    ranked = toolchains.rank(needed, Toolchain("Python", "python3", usual_series=usual), RELEASES)
    assert next(iter(ranked), None) == best


async def test_a_toolchain_is_fetched_once_and_lent_read_only_where_it_was_made(site):
    site.project = needing(Requirement("node", "4.2.1", source=".nvmrc"))
    write_files(site.workspaces.root, {"toolchains/nodejs-4.2.10/left-by-a-killed-process": ""})
    async with serve(channel(nodejs("4.2.9"), nodejs("4.2.10"), nodejs("4.20.0"))) as server:
        url = f"http://me:dummy-password@127.0.0.1:{server.port}/forge"
        both = await asyncio.gather(site.set_up(channel=url), site.set_up(channel=url))
    assert [each.problem for each in both] == [None, None]
    assert sum(".tar.bz2" in request for request in server.requests) == 1
    assert all("authorization: basic" in request.lower() for request in server.requests)
    [node] = (warm := await site.set_up(channel=url)).toolchains
    assert (node.name, node.version, node.is_fetched, warm.key) == ("Node.js", "4.2.10", True, both[0].key)
    assert node.note == ".nvmrc needs Node.js 4.2.1, which is not to be had. 4.2.10 is used."
    ran = await site.run(f"node; cd {node.mount}; touch a 2>&-; ls ..; ls | grep -v TAG; grep -r dummy-password .")
    assert ran.output.split() == ["4.2.10", str(node.mount), "nodejs-4.2.10", "bin"]
    with unused(node.mount) as is_unused:
        assert not is_unused


@pytest.mark.needs_tools
async def test_an_add_on_comes_alone_with_its_variables_and_through_the_proxy(site, monkeypatch):
    tool = Toolchain("Tool", "tool", conda=("tool",), conda_bin="lib", conda_variables={"AT": "{prefix}/lib"})
    for known in (TOOLCHAINS, toolchains.KNOWN):
        monkeypatch.setitem(known, "tool", tool._replace(is_add_on=True, conda_removed=("settings",)))
    tools = [
        package("tool", v, {"lib/tool": "#!/bin/sh\nls $AT/../", "settings": ""}, [d])
        for v, d in (("1", "nodejs"), ("2", "none"))
    ]
    pages = {f"http://mirror.test{path}": page for path, page in channel(*tools, nodejs("4.0.0")).items()}
    site.project = needing(Requirement("tool"))
    async with serve(pages) as proxy:
        network = Network(upstream=f"http://127.0.0.1:{proxy.port}")
        assert (await site.set_up(channel="http://mirror.test/forge", network=network)).problem is None
    listed = (await site.run("tool")).output.split()
    assert ({"lib", "bin", "settings"} & set(listed), prefixes(site)) == ({"lib"}, ["tool-1"])


@pytest.mark.needs_tools
async def test_a_failed_fetch_says_why_and_leaves_nothing(site):
    pages = {path: page if path.endswith("json") else b"damaged" for path, page in channel(nodejs("4.2.9")).items()}
    async with serve(pages) as server:
        url = f"http://me:dummy-password@127.0.0.1:{server.port}/forge"
        for version, options, cause in (
            ("4", {"channel": url}, "nodejs-4.2.9"),
            ("5", {"channel": url}, "It has no such version."),
            ("4", {"channel": f"{url}/absent"}, "noarch"),
            ("4", {"channel": url, "timeout": 0.01}, "That took longer than 0.01 seconds."),
        ):
            site.project = needing(Requirement("node", version))
            problem = (await site.set_up(**options)).problem
            assert problem.startswith(f"The project needs Node.js {version}, and the sandbox has ")
            assert "Fetching it from conda-forge failed." in problem and cause in problem and "dummy" not in problem
            assert prefixes(site) == []


async def test_a_project_cannot_have_any_number_fetched(site):
    site.project = needing(*(Requirement("node", f"4.{minor}") for minor in range(9)))
    assert "more than 8 toolchains" in (await site.set_up(channel="file:///absent")).problem
    assert site.builds == []


async def test_a_program_is_asked_for_its_version_again_only_when_its_file_changes(tmp_path):
    memory, program = tmp_path / "versions.json", "#!/bin/sh\necho node18 v1.$(date +%N)"
    write_files(tmp_path, {"tool/bin/node": Executable(program)})
    sandbox = await open_sandbox("bubblewrap", mounts=[tmp_path / "tool"])
    first, again = [(await toolchains.survey(sandbox, ["node"], memory))[0].version for _ in range(2)]
    write_files(tmp_path, {"tool/bin/node": Executable("#!/bin/sh\necho v2.0.1")})
    assert (first[:2], again, (await toolchains.survey(sandbox, ["node"], memory))[0].version) == ("1.", first, "2.0.1")


def test_the_channel_is_conda_forge_a_url_or_off():
    assert BotSettings.load({"AUTODEV_TOOLCHAIN_CHANNEL": "OFF"}).toolchain_channel == "off"
    with pytest.raises(SetupError, match="URL of a mirror"):
        BotSettings.load({"AUTODEV_TOOLCHAIN_CHANNEL": "another-channel"})


@pytest.mark.needs_tools
async def test_a_real_python_comes_from_conda_forge(site, monkeypatch):
    monkeypatch.setattr(toolchains, "managed", lambda *_: ())
    site.project = needing(Requirement("python3", "3.6", True, below="3.9"))
    environment = await site.set_up(channel="conda-forge", network=Network.from_environment(os.environ))
    assert (environment.problem, [each.is_fetched for each in environment.toolchains]) == (None, [True])
    ran = await site.run("python3 -c 'import sqlite3, ssl, sys, venv; print(sys.version_info[:2])'")
    assert ran.output == "(3, 8)\n"
