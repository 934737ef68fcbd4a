"""The manual's code, run as a reader would; and the interface that it promises."""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import autodev.app
import autodev.app.testing
from autodev.app.core.errors import SetupError
from autodev.app.framework.scaffold import write_plugin
from autodev.app.testing import rehearsal
from autodev.app.testing.clock import keeping_time
from support import ROOT, process

PINNED = Path(__file__).with_name("interface.txt")
PROMISED = {name: getattr(autodev.app, name) for name in autodev.app.__all__}
PROMISED["Deployment"] = autodev.app.testing.Deployment
MADE_BY_THE_SERVICE = ("Context", "Storage", "Deployment", "Settings")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/extend" / page).read_text(), re.M | re.S)


def signature(function):
    shown = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in shown.parameters.values()]
    return str(shown.replace(parameters=bare, return_annotation=shown.empty))


def members(thing):
    elsewhere = ("model_config", *getattr(thing, "__dataclass_fields__", ()))  # Fields show in the signature.
    public = {name: member for name, member in vars(thing).items() if name[0] != "_" and name not in elsewhere}
    return {name: member for name, member in public.items() if not (member.__doc__ or "").endswith("Unstable.")}


def interface():
    yield f"autodev.app.testing: {', '.join(autodev.app.testing.__all__)}"
    for name, thing in PROMISED.items():
        own = inspect.isfunction(thing) or ("__init__" in vars(thing) and name not in MADE_BY_THE_SERVICE)
        yield name + (signature(thing) if own else "")
        for key, member in members(thing).items() if inspect.isclass(thing) else ():
            waited = "await " * inspect.iscoroutinefunction(member)
            yield f"  {waited}{key}{signature(member) if inspect.isfunction(member) else ''}"


def test_the_interface_is_the_one_promised():
    """Lines may be added to interface.txt, and a signature may gain an optional argument. Nothing else may change."""
    assert list(interface()) == PINNED.read_text().splitlines()


def test_the_manual_names_all_of_it():
    manual = "".join((ROOT / "docs/extend" / page).read_text() for page in ("plugins.md", "sources.md"))
    names = [*PROMISED, *(key for thing in PROMISED.values() if inspect.isclass(thing) for key in members(thing))]
    assert [name for name in names if not re.search(rf"`[\w. ]*\b{name}\b", manual)] == []


def test_the_pytest_plugin_imports_nothing_until_it_is_used():
    code = (
        "import pytest, sys; before = {*sys.modules}; import autodev.app.pytest_plugin; print(*{*sys.modules} - before)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert sorted(loaded) == ["autodev", "autodev.app", "autodev.app.pytest_plugin"]


@pytest.mark.parametrize("name", ["Greeter", "../up", "class", "json", "commands", "full", ""])
def test_new_refuses_a_name_that_would_not_work(tmp_path, name):
    (tmp_path / "full").mkdir()
    (tmp_path / "full/mine.txt").touch()
    with pytest.raises(SetupError):
        write_plugin(name, tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["full", "mine.txt"]


@pytest.mark.parametrize(
    ("event", "content"), [("issues", b"[]"), ("issues.closed", b'{"action": "opened"}'), ("a b", b"{}")]
)
def test_receive_refuses_what_is_no_such_event(event, content):
    with pytest.raises(SetupError):
        rehearsal.read_event(event, content)


async def test_receive_writes_to_github_only_when_told_to(harness, tmp_path):
    write_plugin("release-notes", tmp_path)
    issue = harness.github.create_repository().open_issue("One")
    (tmp_path / "saved.json").write_text(json.dumps(harness.github.webhooks.events[0].payload), "utf-8-sig")
    command = ("receive", "issues", "saved.json", "--plugin", "release-notes/release_notes.py", "--json")
    ran = await process.autodev(*command, cwd=tmp_path, environ=harness.environ)
    assert (ran.code, harness.github.requests) == (0, []), ran.err
    assert [write["body"] for write in json.loads(ran.out)["writes"]] == [{"body": "Thanks for the report."}]
    ran = await process.autodev(*command, "--live", cwd=tmp_path, environ=harness.environ)
    assert (ran.code, len(issue.comments), "writes to acme/project" in ran.err) == (0, 1, True)
    assert not (tmp_path / "data").exists()


def save(code, folder):
    """A block's first line names its file."""
    with (folder / code.partition("\n")[0].removeprefix("# ")).open("a") as file:
        file.write(code)


@pytest.mark.needs_tools
def test_the_references_examples_pass_their_tests(tmp_path):
    for _, code in blocks("plugins.md") + blocks("sources.md"):
        save(code, tmp_path)
    command = [sys.executable, "-m", "pytest", "-o", "asyncio_mode=auto"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in ran.stdout, ran.stdout


@pytest.mark.needs_tools
@pytest.mark.timeout(900)
async def test_the_tutorial_gives_a_running_tested_plugin(harness, tmp_path):
    path = f"{tmp_path / 'venv/bin'}{os.pathsep}{os.environ['PATH']}"

    def shell(line, cwd):
        environ = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | {"PATH": path}
        ran = subprocess.run(line, shell=True, cwd=cwd, env=environ, capture_output=True, text=True)
        assert ran.returncode == 0, f"{line}\n{ran.stdout}{ran.stderr}"
        return ran.stdout

    shell(f"git clone --quiet '{ROOT}' clone && '{sys.executable}' -m venv venv", tmp_path)
    shell("pip wheel --no-deps ./clone && pip install --no-compile -c clone/requirements.txt ./*.whl", tmp_path)
    shell("rm -rf clone", tmp_path)
    *steps, (_, serve) = blocks("tutorial.md")
    folder, printed = tmp_path, ""
    for language, code in steps:
        if language == "python":
            save(code, folder)
        elif language == "text":
            assert printed == code
        for line in code.splitlines() if language == "sh" else ():
            printed = shell(line, folder)
            folder = folder / line[3:] if line.startswith("cd ") else folder
    assert "2 passed" in printed

    setting, _, *arguments = serve.split()
    environ = (
        harness.environ | dict([setting.split("=")]) | {"ANTHROPIC_API_KEY": "", "PATH": str(tmp_path / "venv/bin")}
    )
    served = process.Serving(
        await process.spawn(*arguments, cwd=folder, environ=environ, program=tmp_path / "venv/bin/autodev")
    )
    try:
        async with keeping_time(harness.clock):  # Installing may take so long that the App's tokens seem early.
            harness.github.webhook_url = f"{(await served.logged(event='listening'))['url']}/webhooks/github"
            issue = harness.github.create_repository().open_issue("It crashes")
            await served.logged(event="handled", handler="greeter:greet")
        assert issue.comments[0].body.endswith("Thanks for the report.")
    finally:
        served.process.terminate()
        await served.ended()
