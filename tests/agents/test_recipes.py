"""Recipes are tried on the base, and the one that really tests the checkout's code is kept."""

from dataclasses import replace

import pytest

from autodev.agents.environment import Environments
from autodev.agents.evidence.results import SuiteRun
from autodev.agents.languages.base.package import CONFIGURED, Package
from autodev.agents.projects import Project, candidates, setup_inputs
from autodev.agents.recipes import Trials
from autodev.agents.recipes.recipe import judge, nearest_tests
from autodev.agents.workspace import Workspaces
from support.git import check_out, commit, make_repository


def ran(passed=0, failed=0, unloadable=0, **fields):
    counts = {"passed": passed, "failed": failed, "unloadable": unloadable}
    return SuiteRun(tests={f"{kind}{n}": kind for kind, count in counts.items() for n in range(count)}, **fields)


@pytest.mark.parametrize(
    ("runs", "result", "good"),
    [
        ([ran(49, 1)], "works", True),
        ([ran(48, 2)], "works", False),
        ([ran(0, 2)], "works", False),  # The bug that is to be fixed.
        ([ran(99, 10)], "many_failing", False),
        (
            [SuiteRun(tests={"a.py": "unloadable", **{f"b.py::t{n}": "passed" for n in range(99)}})],
            "many_failing",
            False,
        ),
        ([ran(0, 0, 1)], "many_failing", False),
        ([ran()], "status_only", False),
        ([ran(status="failed")], "no_results", False),
        ([ran(problem="could not start")], "no_results", False),
        ([ran(problem="ran no tests")], "no_results", False),
        ([ran(problem="ran no tests"), ran(3)], "works", True),
    ],
)
def test_a_recipe_counts_only_if_it_reports_tests(runs, result, good):
    trial = judge({f"suite {n}": run for n, run in enumerate(runs)})
    assert (trial.result, trial.is_good) == (result, good)


TESTS = ["tests/test_cart.py", "tests/test_tax.py", "tests/money/test_sum.py", "web/cart.spec.ts", "tests/data.json"]


@pytest.mark.parametrize(
    ("changed", "near"),
    [
        (["shop/tax.py"], ["tests/test_tax.py"]),
        (["shop/Cart.ts", "tests/test_tax.py"], ["tests/test_tax.py", "tests/test_cart.py", "web/cart.spec.ts"]),
        (["shop/money/round.py"], ["tests/money/test_sum.py"]),
        (["README.md"], []),
    ],
)
def test_the_nearest_tests_are_the_changed_ones_and_those_named_after_the_change(changed, near):
    assert nearest_tests(changed, TESTS) == near


def test_tests_need_no_special_name_in_their_folder():
    assert nearest_tests(["lib/json.js"], ["lib/json.js", "test/json.js", "test/raw.js"]) == ["test/json.js"]


def tap(*files):
    """A test for each file, which passes if the answer is in it."""
    tests = (
        f"grep -q 42 {file} && echo 'ok {n} - {file}' || echo 'not ok {n} - {file}'" for n, file in enumerate(files, 1)
    )
    return "; ".join([f"echo 1..{len(files)}", *tests])


def project(command, *setup):
    return Project((Package(setup=setup, test_command=command, sources={"setup": CONFIGURED}),))


@pytest.fixture
async def trials(tmp_path, sandbox):
    workspaces = Workspaces(tmp_path / "data")
    origin = make_repository(tmp_path / "origin", {"src/answer.js": "42\n", "src/other.js": "42\n"})
    checkout = await check_out(workspaces, origin, "run")
    environments = Environments(tmp_path / "environments", sandbox, workspaces)
    return Trials(workspaces, environments, checkout.mirror, checkout.commit, 60, progress=(said := []).append), said


async def test_the_first_recipe_that_works_is_kept_and_nothing_is_run_again(trials):
    trials, said = trials
    projects = [project("true", "exit 3"), project("nonesuch"), project(tap("src/answer.js")), project("never")]
    first = await trials.choose(projects)
    assert (first.project, first.trial.result, first.trial.passed) == (projects[2], "works", 1)
    said.clear()
    assert (await trials.choose(projects)).trial == first.trial
    assert said == []


BUILD = "mkdir -p compiled && cp src/answer.js compiled"


@pytest.mark.parametrize("files", [["compiled/answer.js"], ["compiled/answer.js", "src/other.js"]])
async def test_a_build_that_set_up_made_is_made_again_before_the_tests(trials, files):
    recipe = await trials[0].choose([project(tap(*files), BUILD, "true")])
    assert (recipe.trial.result, recipe.project.before_tests) == ("works", BUILD)
    assert not recipe.cannot_test(["src/answer.js"])


@pytest.mark.parametrize("files", [["/deps/answer.js"], ["/deps/answer.js", "src/other.js"]])
async def test_a_build_that_cannot_be_made_again_is_no_test_of_a_change(trials, files):
    recipe = await trials[0].choose([project(tap(*files), "cp src/answer.js /deps")])
    assert recipe.trial.result == "stale"
    assert [recipe.cannot_test([path]) for path in ("src/answer.js", "src/page.html", "README.md")] == [
        True,
        True,
        False,
    ]


async def test_a_test_that_only_loads_the_code_is_no_sign_of_a_build(trials):
    recipe = await trials[0].choose([project("cat src/answer.js | sh -n", "true")])
    assert recipe.trial.result == "status_only"


async def test_a_time_out_holds_only_for_its_commit(trials, tmp_path):
    trials, projects = replace(trials[0], timeout=0.3), [project(f"[ -e cured ] || sleep 60; {tap('src/answer.js')}")]
    hung = (await trials.choose(projects)).trial
    assert (hung.result, hung.needs_repair) == ("too_long", False)
    [cured] = await trials.mirror.fetch(str(tmp_path / "origin"), [commit(tmp_path / "origin", {"cured": ""})])
    # The second is tried anew, whatever comes of that in so short a time.
    for again in (trials, replace(trials, commit=cured)):
        assert ((await again.choose(projects)).trial.test_seconds == hung.test_seconds) == (again is trials)


async def test_a_generated_version_is_no_build(trials):
    recipe = await trials[0].choose([project(tap("src/answer.js", "src/version.js"), "echo 42 >src/version.js")])
    assert (recipe.trial.result, recipe.project.before_tests) == ("works", "")


async def test_whatever_set_up_was_read_from_is_among_its_inputs():
    files = {
        "pyproject.toml": b"[project]\nname = 'a'",
        "tox.ini": b"[testenv]\ndeps = other\ncommands = pytest",
        "tests/test_a.py": b"",
    }

    async def read(path):
        return files.get(path)

    declared = (await candidates(files, read))[0]
    assert "other" in " ".join(declared.packages[0].setup)
    assert setup_inputs(declared, files) == ["pyproject.toml", "tox.ini"]
