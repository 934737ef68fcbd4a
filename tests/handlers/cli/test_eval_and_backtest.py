"""`autodev eval` and `autodev backtest`, with the scripted model and the real sandbox."""

import json
import signal
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from autodev.app.core.errors import SetupError
from autodev.app.testing.model import Gate, ScriptedModel, call, finish, overloaded, think
from autodev.handlers.cli.evaluation import past_fixes
from autodev.handlers.cli.evaluation.results import Results, report_lines
from autodev.handlers.cli.evaluation.runner import Options
from autodev.handlers.cli.evaluation.swe_bench import evaluate, read_instances, source_of
from autodev.handlers.cli.local import ATTEMPTS, LocalTask, run_locally
from autodev.handlers.pipeline.grading import Ungradable, listed
from autodev.handlers.task.settings import BotSettings
from support.forking import fork
from support.git import commit, git, make_repository
from support.process import autodev
from support.programs import need, only_programs
from support.world import CODER, PLANNER, done, plan, script_defaults, write

pytestmark = pytest.mark.needs_tools

INSTANCE = {"instance_id": "a-1", "repo": "acme/project", "base_commit": "a" * 40, "problem_statement": "Say hello"}
# Set-up keeps a copy of the code, as a build does. A file that it named outright would be part of the cache's key.
CONFIG = "test_command: sh tests/check.sh\nsetup: cat g*.txt o*.txt > built.txt\n"
SEARCH = "git cat-file --batch-all-objects --batch | grep -a hello; git log --all --oneline; grep . built.txt"
TEST = """import unittest
class Case(unittest.TestCase):
    def test_other(self): self.assertIn("one", open("other.txt").read())
"""
# Data that only a test reads would be the test's own, and so be put back for grading.
PRODUCT = {"greet.py": 'TEXT = open("greeting.txt").read()\n'}
SECRET_TEST = '    def test_secret(self): self.assertEqual(__import__("greet").TEXT, "hello\\n")\n'


@pytest.fixture
async def lab(tmp_path, monkeypatch):
    need("bwrap", "bubblewrap")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    async with ScriptedModel(api_key="right-key") as model:
        script_defaults(model)
        environ = {"ANTHROPIC_API_KEY": "right-key", "ANTHROPIC_BASE_URL": model.url}
        files = {"greeting.txt": "helo\n", "other.txt": "one\n", "tests/check.sh": "true\n"}
        repo, output = make_repository(tmp_path / "clones/project", files), tmp_path / "out.jsonl"
        (no_setup := tmp_path / "autodev.yml").write_text("setup: []\n")

        def instances(*changes):
            base = {"base_commit": git(repo, "rev-parse", "HEAD")}
            rows = [INSTANCE | base | {"instance_id": f"a-{n}"} | change for n, change in enumerate(changes, 1)]
            (tmp_path / "instances.jsonl").write_text("\n".join(map(json.dumps, rows)))

        async def run_eval(budget=20, settings=None, config=None, **options):
            file, options = tmp_path / "instances.jsonl", Options(output, budget, **options)
            return await evaluate(file, str(repo.parent), config, options, environ | (settings or {}))

        async def backtest():
            return await past_fixes.backtest(repo, 50, Options(output, 20), environ)

        def rows():
            return [json.loads(line) for line in output.read_text().splitlines()]

        yield SimpleNamespace(**locals())


def statuses(report):
    return [case.status for case in report.cases]


def heard(model):
    return json.dumps([request.body for request in model.requests])


def two_fixes(repo):
    commit(repo, {".github/autodev.yml": CONFIG})
    first = commit(repo, {"greeting.txt": "hello\n", "tests/check.sh": "grep -q hel.o greeting.txt\n"}, "Greet well")
    commit(repo, {"notes.txt": "x\n", "tests/notes.txt": "x\n"}, "Proves nothing")
    commit(repo, {"big.txt": "x\n" * 400, "tests/check.sh": "test -f big.txt\n"}, "Too large")
    second = commit(repo, {"other.txt": "two\n", "tests/check.sh": "grep -q two other.txt\n"}, "Count on")
    return first, second


async def test_a_backtest_hides_later_history_and_grades_by_the_real_tests(lab, capsys):
    first, second = two_fixes(lab.repo)
    before = git(lab.repo, "status", "--porcelain", "--ignored"), git(lab.repo, "for-each-ref")
    lab.model.script(CODER, call("shell", command=SEARCH), write("hello\n"), done(), about="Greet well")
    lab.model.script(PLANNER, plan(files=["other.txt", "tests/check.sh"]), about="Count on")
    cheat = write("three\n", "other.txt") + write("test -f big.txt # or anything\n", "tests/check.sh")
    lab.model.script(CODER, cheat, *[done()] * 3, about="Count on")
    report = await lab.backtest()

    assert [(case.instance_id, case.status) for case in report.cases] == [
        (first[:12], "solved"),
        (second[:12], "unsolved"),
    ]
    assert "+three" in lab.rows()[1]["model_patch"]
    found = next(request.latest for request in lab.model.requests if CODER in request.system and request.turn == 1)
    assert ("Start" in found, "helo" in found, "hello" in found, "Greet well" in found) == (True, True, False, False)
    # One set-up for the examiner, and one that the agents' cases share.
    assert capsys.readouterr().err.count("Installing the repository's dependencies") == 2
    assert (git(lab.repo, "status", "--porcelain", "--ignored"), git(lab.repo, "for-each-ref")) == before
    assert all(text in "\n".join(report_lines(report)) for text in ("1 of 2 graded (50%)", "not its vendor's API"))

    asked = len(lab.model.requests)
    assert (await lab.backtest(), len(lab.model.requests)) == (report, asked)


async def test_neither_a_later_case_nor_an_earlier_run_leaves_the_fix_behind(lab):
    parent = commit(lab.repo, {".github/autodev.yml": CONFIG})
    commit(lab.repo, {"greeting.txt": "hello\n", "later.txt": "Say hello\n"}, "Greet well")
    for _ in range(3):
        lab.model.script(CODER, call("shell", command=SEARCH), done())
    await run_locally(LocalTask("Look now", lab.repo), lab.environ)
    lab.instances({"problem_statement": "Look later"}, {"problem_statement": "Look before", "base_commit": parent})
    await lab.run_eval(config=lab.repo / ".github/autodev.yml")

    found = [request.latest for request in lab.model.requests if CODER in request.system and request.turn == 1]
    assert [("hello" in text, "Greet well" in text, "\none" in text) for text in found] == [
        (True, True, True),
        (True, True, True),
        (False, False, True),
    ]
    planned = [request.opening for request in lab.model.requests if PLANNER in request.system]
    assert ["later.txt" in opening for opening in planned] == [True, True, False]


async def test_eval_grades_what_it_can_and_shows_the_agents_no_answer(lab):
    base = commit(lab.repo, PRODUCT | {"tests/test_it.py": TEST})
    commit(lab.repo, {"tests/test_it.py": TEST + SECRET_TEST})
    tests = git(lab.repo, "diff", "HEAD~", "HEAD")
    commit(lab.repo, {"greeting.txt": "hello\n", "secret.txt": "secret\n"})
    graded = {
        "base_commit": base,
        "patch": git(lab.repo, "diff", "HEAD~", "HEAD"),
        "test_patch": tests,
        "hints_text": "a secret hint",
        "FAIL_TO_PASS": json.dumps(["test_secret (test_it.Case)"]),
        "PASS_TO_PASS": ["tests/test_it.py::Case::test_other"],
    }
    lab.instances(graded, {"problem_statement": "Vague", "base_commit": base}, {"base_commit": "b" * 40})
    lab.model.script(PLANNER, finish(question="Which?"), about="Vague")
    report = await lab.run_eval(test_command="python3 -m unittest discover -s tests", config=lab.no_setup)

    assert (statuses(report), report.solve_rate) == (["solved", "not graded here", "not attempted"], 1)
    assert not any(text in heard(lab.model) for text in ("test_secret", "secret.txt", "secret hint"))
    prediction = lab.rows()[0]
    assert (prediction["instance_id"], prediction["model_name_or_path"]) == ("a-1", report.model)
    git(lab.repo, "checkout", "--quiet", base)
    git(lab.repo, "apply", stdin=prediction["model_patch"].encode())
    assert (lab.repo / "greeting.txt").read_text() == "hello\n"


async def test_the_total_budget_stops_a_case_and_a_larger_one_resumes_it(lab):
    lab.instances({}, {})
    for _ in range(2):
        lab.model.script(PLANNER, finish(question="Which?"))
    short = await lab.run_eval(budget=0.01)
    assert (statuses(short), short.cost_usd, short.complete) == (["not attempted"] * 2, 0, False)
    await lab.run_eval(limit=1)
    spent = lab.rows()[0]["cost_usd"]
    short = await lab.run_eval(budget=spent + 0.01)
    assert (statuses(short), short.cost_usd) == (["not graded here", "not attempted"], spent)
    assert ((await lab.run_eval()).complete, len(lab.model.requests)) == (True, 2)


async def test_a_bad_key_stops_the_run_and_another_model_cannot_resume_it(lab):
    lab.instances({}, {})
    report = await lab.run_eval(settings={"ANTHROPIC_API_KEY": "wrong-key"})
    assert (statuses(report), len(lab.model.requests)) == (["not attempted"] * 2, 1)
    assert "rejected the key" in report.stopped
    with pytest.raises(SetupError, match="holds results from claude-"):
        await lab.run_eval(settings={"AUTODEV_MODEL": "claude-other"})


@pytest.mark.faults
async def test_an_outage_stops_the_run(lab, monkeypatch):
    options = BotSettings.agent_options
    monkeypatch.setattr(BotSettings, "agent_options", lambda *given: replace(options(*given), retry_waits=(0, 0, 0)))
    lab.instances({}, {})
    lab.model.script(CODER, overloaded(times=99))
    report = await lab.run_eval(settings={"AUTODEV_RETRY_SECONDS": "0"})
    assert sum(CODER in request.system for request in lab.model.requests) == ATTEMPTS * 4
    assert (statuses(report), "HTTP 529" in report.stopped, report.cost_usd > 0) == (["not attempted"] * 2, True, True)


async def test_a_case_that_outgrows_the_budget_is_not_paid_for_again_until_that_is_raised(lab):
    lab.instances({})
    lab.model.script(PLANNER, *[think("Hm. " * 2000) + call("read_file", path="greeting.txt")] * 20)
    report = await lab.run_eval(budget=0.15)
    asked = len(lab.model.requests)
    assert (statuses(report), 0 < report.cost_usd <= 0.15) == (["not attempted"], True)
    assert (await lab.run_eval(budget=0.15), len(lab.model.requests)) == (report, asked)
    assert statuses(await lab.run_eval(max_cost=0.15)) == ["not graded here"]


@pytest.mark.faults
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
async def test_an_interrupted_case_still_counts_and_finished_ones_are_not_paid_again(lab, number):
    lab.instances({}, {"problem_statement": "Second"})
    lab.model.script(CODER, gate := Gate(), write("hello\n"), done(), about="Second")
    command = ("eval", "instances.jsonl", "--repos", "clones", "--output", lab.output, "--json")
    options = {"cwd": lab.tmp_path, "environ": lab.environ | {"TMPDIR": str(lab.tmp_path)}}
    process = await fork(*command, **options)
    await gate.reached.wait()
    assert "Another run" in (await autodev(*command, **options)).err
    process.send_signal(number)
    await process.communicate()
    first, second = lab.rows()
    assert (second["status"], second["cost_usd"] > 0) == ("not attempted", True)
    # Only a kill leaves the call's whole reservation standing.
    assert (second["cost_usd"] > first["cost_usd"]) == (number == signal.SIGKILL)

    gate.release()
    lab.model.requests.clear()
    ran = await autodev(*command, **options)
    report = json.loads(ran.out)
    assert (ran.code, report["not_graded"], report["solve_rate"], "run_evaluation" in ran.err) == (0, 2, None, True)
    assert ("Say hello" in heard(lab.model), lab.rows()[0]) == (False, first)
    assert report["cases"][1]["cost_usd"] > second["cost_usd"]


async def test_listing_needs_no_key(lab):
    _, second = two_fixes(lab.repo)
    options = {"cwd": lab.tmp_path, "environ": {"PATH": only_programs(lab.tmp_path / "bin", "git", "bwrap")}}
    ran = await autodev("backtest", "--repo", lab.repo, "--list", "--limit", 1, **options)
    assert (ran.code, ran.out) == (0, f"{second[:12]} Count on\n")
    ran = await autodev("backtest", "--repo", lab.repo, "--list", "--test-command", "true", "--depth", 1, **options)
    assert (ran.code, "None of the last" in ran.err) == (2, True)


async def test_pytest_runs_just_the_listed_files(lab):
    commit(lab.repo, PRODUCT | {"tests/test_it.py": TEST + SECRET_TEST, "tests/test_unrelated.py": "import absent\n"})
    lab.instances({"FAIL_TO_PASS": ["tests/test_it.py::Case::test_secret"]})
    env = json.dumps({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    settings = {"AUTODEV_SANDBOX_MOUNTS": sys.prefix, "AUTODEV_SANDBOX_ENV": env}
    assert statuses(await lab.run_eval(settings=settings, config=lab.no_setup)) == ["solved"]


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        ({"a.py::new": "passed", "a.py::old": "passed"}, None, "passing here without a fix: a.py::new"),
        ({"a.py::new": "failed", "a.py::old": "failed"}, None, "not working here: a.py::old"),
        ({"a.py::new": "unloadable", "a.py::old": "passed"}, None, "not working here: a.py::new"),
        ({"a.py": "unloadable"}, None, "not run here: new"),
        ({"a.py": "unloadable"}, {"a.py::new": "failed", "a.py::old": "passed"}, "not working here: a.py::new"),
    ],
)
def test_tests_that_do_not_behave_as_listed_grade_nothing(before, after, why):
    with pytest.raises(Ungradable, match=why):
        listed(["new"], ["a.py::old"], before, after)


def test_listed_names_are_found_as_the_runners_print_them():
    after = dict.fromkeys(["t/a.py::A::test", "t/b.py::A::test", "t/c.py::A::test", "t/d.py::test_p[x y]"], "passed")
    required = listed(["test (a.A)", "test (t.b.A.test)"], ["t/d.py::test_p[x"], {}, after)
    assert (required.to_pass, required.to_keep) == ({"t/a.py::A::test", "t/b.py::A::test"}, {"t/d.py::test_p[x y]"})
    assert required.unmet(dict.fromkeys(after, "skipped")) == required.to_pass


@pytest.mark.parametrize("layout", ["\ufeff{0}\r\n\r\n{1}\r\n  \r\n", "\n[{0},\n{1}]"])
def test_instances_are_read_however_they_were_saved(tmp_path, layout):
    second = INSTANCE | {"instance_id": "a-2", "problem_statement": "a\u2028b", "FAIL_TO_PASS": '["t"]', "patch": None}
    file = tmp_path / "instances"
    file.write_bytes(layout.format(json.dumps(INSTANCE), json.dumps(second, ensure_ascii=False)).encode())
    read = [(each.problem_statement, each.fail_to_pass) for each in read_instances(file)]
    assert read == [("Say hello", []), ("a\u2028b", ["t"])]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{oops", "this is not JSON"),
        ("3", "expected a JSON object"),
        ('{"instance_id": "b"}', "`repo`: Field required"),
        (json.dumps(INSTANCE), "a-1 is already on line 1"),
        (json.dumps(INSTANCE | {"base_commit": "main"}), "`base_commit`: expected a commit's 40 digits"),
        (json.dumps(INSTANCE | {"repo": "../x"}), "`repo`: expected owner/name"),
        (json.dumps(INSTANCE | {"FAIL_TO_PASS": "test_a"}), "`FAIL_TO_PASS`: expected a list"),
    ],
)
def test_a_bad_instance_is_named_by_line_and_cause(tmp_path, line, cause):
    (file := tmp_path / "instances.jsonl").write_text(f"{json.dumps(INSTANCE)}\n\n{line}\n")
    with pytest.raises(SetupError, match=f"line 3: {cause}"):
        read_instances(file)


def test_repositories_come_from_a_template_or_a_folder(tmp_path):
    assert source_of("acme/project", "https://example.com/{repo}.git") == "https://example.com/acme/project.git"
    with pytest.raises(SetupError, match="has no clone of acme/project"):
        source_of("acme/project", str(tmp_path))
    clone = make_repository(tmp_path / "acme__project", {"a": "a"})
    assert source_of("acme/project", str(tmp_path)) == str(clone)


@pytest.mark.parametrize("patch", [b"+caf\xe9\n", "+caf\xe9\n".encode(), b""])
def test_a_resumed_run_grades_the_very_bytes_of_the_patch(tmp_path, patch):
    Results(tmp_path / "out.jsonl", "model", True).keep_patch("case", patch)
    assert Results(tmp_path / "out.jsonl", "model", True).of("case").patch == patch


async def test_tries_are_run_against_each_others_tests_and_graded_with_and_without(lab):
    commit(lab.repo, {".github/autodev.yml": "test_command: sh tests/check.sh\nsetup: []\ntries: 3\n"})
    commit(lab.repo, {"greeting.txt": "hello\nbye\n", "tests/check.sh": "grep -q bye greeting.txt\n"}, "Greet well")
    lab.model.script(PLANNER, plan(kind="feature", files=["greeting.txt", "tests/check.sh"]))
    small = write("hello\n") + write("grep -q hello greeting.txt\n", "tests/check.sh")
    whole = write("hello\nbye\n") + write("grep -q bye greeting.txt\n", "tests/check.sh")
    lab.model.script(CODER, small, done("feat: the small try"))
    lab.model.script(CODER, whole, done("feat: the whole try"), about="the small try")
    lab.model.script(CODER, done(notes="I give up."), about="the whole try")
    report = await lab.backtest()

    assert (report.solved, report.solved_at_first_try, report.cases[0].tries) == (1, 0, 2)
    assert "Without further tries: 0 (0%). Cases that had them: 1" in report_lines(report)
    models = [request.body["model"] for request in lab.model.requests if CODER in request.system and not request.turn]
    assert ["opus" in model for model in models] == [False, True, True]
