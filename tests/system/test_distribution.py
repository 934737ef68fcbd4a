"""The demo, and what gets installed."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

from autodev.app.testing.model import ScriptedModel
from autodev.handlers.cli.demo import sample
from support import ROOT
from support.process import autodev, spawn
from support.programs import need

PACKAGES = ("agents", "app", "handlers")


def run(*command, cwd=ROOT):
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def assert_told_the_story(ran):
    assert ran.code == 0, ran.err
    assert all(text in ran.out for text in ("docs: failure", "CI green after 1 fix", "(verified)"))
    assert ran.out.endswith(": COMPLETED\n")


@pytest.mark.needs_tools
async def test_the_demo_says_that_it_is_scripted(tmp_path):
    ran = await autodev("demo", cwd=tmp_path)
    assert_told_the_story(ran)
    assert "replies are scripted" in ran.out


@pytest.mark.needs_tools
async def test_the_live_demo_calls_the_operators_model(tmp_path):
    need("bwrap", "bubblewrap")
    assert (await autodev("demo", "--live", cwd=tmp_path)).code == 2
    async with ScriptedModel(api_key="the operator's") as model:
        sample.script(model)
        environ = {"ANTHROPIC_API_KEY": "the operator's", "ANTHROPIC_BASE_URL": model.url}
        assert_told_the_story(await autodev("demo", "--live", cwd=tmp_path, environ=environ))


def test_every_folder_of_source_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = [
        file
        for package in PACKAGES
        for pattern in ("*.py", "*.md", "*.html", "*.css")
        for file in (ROOT / package).rglob(pattern)
    ]
    assert set(listed) == {".".join(["autodev", *file.parent.relative_to(ROOT).parts]) for file in files}


@pytest.mark.needs_tools
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_an_installed_copy_runs_the_demo_outside_the_checkout(tmp_path, source):
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, target = tmp_path / "venv/bin/pip", f"git+{(tmp_path / 'clone').as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, tmp_path / "clone")
        [target] = tmp_path.glob("*.whl")
        shipped = {
            name.removeprefix("autodev/") for name in zipfile.ZipFile(target).namelist() if "dist-info" not in name
        }
        assert shipped == set(run("git", "ls-files", *PACKAGES, cwd=tmp_path / "clone").splitlines())
    run(pip, "install", "--quiet", "--constraint", ROOT / "requirements.txt", target)
    shutil.rmtree(tmp_path / "clone")
    (tmp_path / "elsewhere").mkdir()
    path = {"PATH": f"{tmp_path / 'venv/bin'}{os.pathsep}{os.environ['PATH']}"}
    assert_told_the_story(
        await autodev(
            "demo", cwd=tmp_path / "elsewhere", environ=path, start=spawn, program=tmp_path / "venv/bin/autodev"
        )
    )
