"""The Action's own steps on a pull request, and the manual's workflows and hooks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from autodev.agents.evidence import Verdict
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.action import history
from autodev.handlers.cli.action.runner import Runner
from autodev.handlers.cli.action.verify import failing_verdicts
from support import ROOT
from support.actions import Job, documented, without_bubblewrap
from support.git import commit, git, make_repository, write_files
from support.programs import need

TESTS = "import unittest\nfrom calc import add\nclass T(unittest.TestCase):\n"
ZERO = "    def test_zero(self):\n        self.assertEqual(add(0, 0), 0)\n"
TWO = "    def test_two(self):\n        self.assertEqual(add(1, 1), 2)\n"
START = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": TESTS + ZERO,
    ".github/autodev.yml": "setup: []\ntest_command: python3 -m unittest\n",
}
FIX = {"calc.py": "def add(a, b):\n    return a + b\n", "test_calc.py": TESTS + ZERO + TWO}
SKIP = {"test_calc.py": f"{TESTS}    @unittest.skip('later')\n{ZERO}{TWO}", "calc.py": FIX["calc.py"]}


def pull_request(tmp_path, change, start=START, **options):
    """A job after `actions/checkout`: one merge commit, of a branch that `main` has left behind. And the fork."""
    origin = make_repository(tmp_path / "origin", start)
    fork = commit(origin, {})
    git(origin, "checkout", "-qb", "topic")
    commit(origin, {"notes": ""})
    head = commit(origin, change)
    git(origin, "checkout", "-q", "main")
    base = [commit(origin, {"later": str(number)}) for number in range(3)][-1]
    git(origin, "checkout", "-q", "--detach")
    git(origin, "merge", "-q", "--no-edit", "topic")
    git(origin, "update-ref", "refs/pull/1/merge", "HEAD")
    job = Job(tmp_path, "pull_request", {"pull_request": {"base": {"sha": base}, "head": {"sha": head}}}, **options)
    git(job.workspace, "init", "-q")
    git(job.workspace, "remote", "add", "origin", origin.as_uri())
    git(job.workspace, "config", "http.extraheader", "AUTHORIZATION: basic left-by-checkout")
    git(job.workspace, "fetch", "-q", "--depth=1", "origin", "refs/pull/1/merge")
    git(job.workspace, "checkout", "-q", "FETCH_HEAD")
    return job, fork


def test_what_fails_the_job():
    assert failing_verdicts("Tests-Fail,\n unproven") == {Verdict.TESTS_FAIL, Verdict.UNPROVEN}
    assert failing_verdicts("never") == set()
    for typed in ("", "broken", "never, weakened"):
        with pytest.raises(SetupError, match="`fail-on` cannot be"):
            failing_verdicts(typed)


def test_an_annotation_is_one_command_whatever_it_holds(capsys):
    runner = Runner({"RUNNER_TEMP": "/", "GITHUB_EVENT_NAME": ""})
    with runner.commands_stopped():
        runner.annotate("notice", "100%\n::error::a\r", file="a,line=1::\nb")
    assert capsys.readouterr().out.splitlines()[3:] == ["::notice file=a%2Cline=1%3A%3A%0Ab::100%25%0A::error::a?"]


async def test_history_is_deepened_until_the_merge_base_is_certain(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_DEPTHS", (1, 2, 2**31 - 1))
    job, fork = pull_request(tmp_path, FIX)
    await history.fetch_history(runner := Runner(job.environ))
    assert git(history.history_folder(runner), "rev-parse", history.BASE) == fork
    assert git(job.workspace, "rev-list", "--count", "--all") == "1"
    with pytest.raises(SetupError, match="does not run on `pull_request_target`"):
        await history.fetch_history(Runner(job.environ | {"GITHUB_EVENT_NAME": "pull_request_target"}))


@pytest.mark.needs_tools
async def test_it_installs_itself_and_proves_a_fix_from_a_shallow_merge_checkout(tmp_path):
    need("bwrap", "bubblewrap")
    shadows = {"pip.py": "raise SystemExit(9)\n", "uv.toml": "nonsense", "autodev.py": "raise SystemExit(9)\n"}
    job, fork = pull_request(tmp_path, FIX, START | shadows, install=True)
    result = await job.run()
    assert (result.code, result.outputs["verdict"], result.outputs["proven"]) == (0, "proven", "true"), result.log
    assert "**Proven.**" in result.summary and "test_two` | fails" in result.summary
    assert json.loads(Path(result.outputs["evidence"]).read_text())["base"] == fork


@pytest.mark.needs_tools
async def test_tests_reach_neither_the_token_nor_the_runners_files_nor_its_commands(tmp_path):
    need("bwrap", "bubblewrap")
    probe = f"""
import os, unittest
class Probe(unittest.TestCase):
    def test_probe(self):
        seen = [name for name in os.environ if name.startswith(("GITHUB_", "INPUT_"))]
        seen += filter(os.path.exists, ["{tmp_path}/workspace/.git/config", "{tmp_path}/temp/github_output"])
        self.fail(f"seen: {{seen}}\\n::error::forged\\n##[error]forged")
"""
    job, _ = pull_request(tmp_path, SKIP | {"test_probe.py": probe}, token="job-token")
    result = await job.run()
    assert (result.code, result.outputs["verdict"]) == (1, "tests_fail"), result.log
    assert "seen: []" in result.summary and "\n::error::forged" in result.log
    assert result.commands[0].startswith("::warning title=Weakened,file=test_calc.py,line=")
    assert result.commands[-1].startswith("::error::Tests fail.") and "forged" not in "".join(result.commands)


@pytest.mark.needs_tools
async def test_only_a_hosted_runner_goes_on_without_the_sandbox(tmp_path):
    config = "setup: cp requirements.txt installed.py\ntest_command: python3 -m unittest\n"
    start = START | {".github/autodev.yml": config, "requirements.txt": ""}
    change = SKIP | {"requirements.txt": "new = 1\n", "calc.py": f"from installed import new\n{FIX['calc.py']}"}
    job, _ = pull_request(tmp_path, change, start, PATH=without_bubblewrap(tmp_path / "bin"))
    result = await job.run(fail_on="tests_fail")
    assert (result.code, result.outputs["verdict"]) == (0, "weakened"), result.log
    assert "ran without it" in result.summary and "`test_calc.py::T::test_two` | fails" in result.summary

    assert "The workflow requires the sandbox" in (await job.run(sandbox="required")).commands[-1]
    job.environ["RUNNER_ENVIRONMENT"] = "self-hosted"
    refused = await job.run()
    assert (refused.code, refused.outputs["verdict"]) == (2, "") and "self-hosted runner needs" in refused.commands[-1]


@pytest.mark.needs_tools
def test_actionlint_accepts_the_manuals_workflows_and_their_use_of_the_action(tmp_path):
    workflows = [*documented("verify.md", "yaml"), *documented("without-a-server.md", "yaml")]
    files = {
        f".github/workflows/{n}.yml": text.replace("OWNER/autodev@COMMIT", "./") for n, text in enumerate(workflows)
    }
    repo = make_repository(tmp_path, files | {"action.yml": (ROOT / "action.yml").read_text()})
    done = subprocess.run([need("actionlint")], cwd=repo, capture_output=True, text=True)
    assert (len(workflows), done.returncode, done.stdout + done.stderr) == (3, 0, "")


@pytest.mark.needs_tools
@pytest.mark.timeout(180)
def test_the_manuals_hooks_stop_a_weakened_test(tmp_path):
    need("bwrap", "bubblewrap")
    _, pre_push, stop = documented("verify.md", "sh")
    [stop_command] = json.loads(documented("verify.md", "json")[0])["hooks"]["Stop"][0]["hooks"]
    git(tmp_path, "clone", "-q", make_repository(tmp_path / "origin", START | {".claude/verify.sh": stop}), "clone")
    repo = tmp_path / "clone"
    write_files(repo, {".git/hooks/pre-push": pre_push, **SKIP})
    (repo / ".git/hooks/pre-push").chmod(0o755)
    env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": tmp_path, "CLAUDE_PROJECT_DIR": repo}

    def run(command, **said):
        options = {"cwd": repo, "env": env, "input": json.dumps(said), "capture_output": True, "text": True}
        return subprocess.run(command, shell=True, **options)

    stopped = run(stop_command["command"], stop_hook_active=False)
    assert stopped.returncode == 2 and "Tests weakened." in stopped.stderr
    assert run(stop_command["command"], stop_hook_active=True).returncode == 0

    commit(repo, {})
    refused = run("git push origin HEAD:topic")
    assert refused.returncode and "Tests weakened." in refused.stdout
    commit(repo, FIX)
    assert run("git push origin HEAD:topic && git push origin :topic").returncode == 0
