"""C and C++: the command that is found, the results that are read, and weakened tests."""

import json

import pytest

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.weakening.review import review_change
from autodev.agents.languages.base.package import Requirement
from autodev.agents.languages.c.results import read_output, read_report
from autodev.agents.projects import describe
from support.evidence import Project, lists, sandbox_with
from support.programs import need

CMAKE = "project(calc)\nenable_testing()\n"
MESON = {"meson.build": "project('calc', meson_version: '>= 0.60')\ntest('a', a)"}
AUTOTOOLS = {"configure.ac": "", "tests/Makefile.am": "TESTS = a"}


async def root_of(files, **options):
    async def read(path):
        return files[path].encode()

    return (await describe(files, read, **options)).packages[0]


def workflow(*commands):
    steps = [{"run": command} for command in commands]
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": {"test": {"steps": steps}}})}


@pytest.mark.parametrize(
    ("files", "first", "second"),
    [
        ({"CMakeLists.txt": CMAKE, **AUTOTOOLS}, "ctest --test-dir .autodev-cache/cmake ", "make -k check"),
        ({"CMakeLists.txt": "# enable_testing()", **MESON}, "meson test", "meson test"),
        ({"CMakeLists.txt": "", "tests/CMakeLists.txt": "include(CTest)"}, "cache/cmake/tests ", "ctest"),
        ({**MESON, "meson.options": "option('tests', type: 'feature')"}, " -Dtests=enabled", "meson test"),
        ({**AUTOTOOLS, **workflow("./configure --enable-a --enable-werror", "make check")}, "--enable-a &&", "-w' &&"),
        ({"a.c": "", "Makefile": "check: a.o\n\t./a"}, "make -B -k check", "make -B -k check"),
        ({"CMakeLists.txt": CMAKE + "FetchContent_Declare(a)"}, "FULLY_DISCONNECTED=ON", "FIND_PACKAGE_MODE=ALWAYS"),
    ],
)
async def test_the_command_comes_from_the_build_files(files, first, second):
    assert first in (await root_of(files)).test_command
    assert second in (await root_of(files, by_convention=True)).test_command


async def test_cmake_gets_the_switches_for_ordinary_tests_and_the_workflow_s_own_settings():
    declared = "option(CALC_BUILD_TESTS) option(CALC_CUDA_TESTS) option(WITHOUT_TESTS) option(DOCS)"
    root = await root_of(
        {
            "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.28...4.0)\n{CMAKE}{declared}",
            "CMakePresets.json": json.dumps({"configurePresets": [{"cacheVariables": {"calc_DEVELOPER_MODE": "ON"}}]}),
            **workflow("cmake -B b -D ZLIB=OFF -DCALC_WERROR=ON -DCMAKE_BUILD_TYPE=Release -DA=$B", "ctest"),
        }
    )
    options = "-DBUILD_TESTING=ON -DCALC_BUILD_TESTS=ON -DWITHOUT_TESTS=OFF -Dcalc_DEVELOPER_MODE=ON -DZLIB=OFF &&"
    assert options in root.test_command
    assert root.toolchains[0] == Requirement("cmake", "3.28", True, "CMakeLists.txt")


async def test_an_extension_s_build_files_do_not_make_a_second_suite():
    root = await root_of({"CMakeLists.txt": CMAKE, "src/a.c": "", "go.mod": "module a", "a_test.go": ""})
    assert root.test_command == "go test ./..."


def ctest(status, *printed, name="calc"):
    return [*(f"1: {line}" for line in printed), f"1/2 Test #1: {name} .......{status}    0.01 sec"]


@pytest.mark.parametrize(
    ("lines", "results"),
    [
        (ctest("   Passed", name="a::b 2"), {"a:b 2": "passed"}),
        (ctest("***Not Run (Disabled)"), {"calc": "skipped"}),
        (ctest("***Not Run"), {"calc": "unloadable"}),
        (ctest("Subprocess aborted***Exception:"), {"calc": "failed"}),
        (ctest("***Timeout"), {"calc": "failed"}),
        (ctest("***Failed", "sh: ./a: not found"), {"calc": "failed"}),
        (["a.c:1:2: error: no", *ctest("***Failed", "sh: ./a: not found")], {"calc": "unloadable"}),
        (
            ctest("***Failed", "[       OK ] All/S.a/0 (1 ms)", "x[  FAILED  ] S.b (0 ms)", "[  SKIPPED ] S.c (0 ms)"),
            {"calc::S::a[All-0]": "passed", "calc::S::b": "failed", "calc::S::c": "skipped"},
        ),
        (ctest("***Exception: SegFault", "[ RUN      ] S.a"), {"calc::S::a": "failed", "calc": "failed"}),
        (ctest("   Passed", "Note: Google Test filter = S.a", "[       OK ] S.a (0 ms)"), {"S::a": "passed"}),
        (ctest("***Failed", "/w/t.c:3:test_a:PASS"), {"calc::t.c::test_a": "passed", "calc": "failed"}),
        (ctest("***Failed", "1..2", "ok 1 - a", "not ok 2 - b"), {"calc::a": "passed", "calc::b": "failed"}),
        (
            ctest("   Passed", '<TestCase name="a &lt; b">', '<OverallResultsAsserts a="1" test_case_success="true"/>'),
            {"calc::a < b": "passed"},
        ),
        (
            ["PASS: a", "XFAIL: b", "FAIL: c.test 2 - d # e", "# TOTAL: 3", ".. contents:: :depth: 2", "FAIL: inner"],
            {"a": "passed", "b": "skipped", "c.test::d": "failed"},
        ),
        (["PASS: of another tool"], {}),
        (["t.c:3:TEST(G, a):FAIL: Expected 1"], {"t.c::G::a": "failed"}),
    ],
)
def test_results_are_read_from_the_output(lines, results):
    assert {result.id: result.outcome for result in read_output(lines)} == results


def test_meson_s_log_is_read():
    tests = [{"name": "a", "result": "OK"}, [], {"name": "b", "result": "FAIL", "stdout": "[  FAILED  ] S.c\n"}]
    results = read_report("meson", "\n".join(["{", *map(json.dumps, tests)]).encode(), None)
    assert {result.id: result.outcome for result in results} == {"a": "passed", "b::S::c": "failed"}


SOURCE = """\
namespace {
TEST(Slug, Lowers) {
  auto result = slug("A B");
  EXPECT_EQ(result, "a-b") << "why";
  EXPECT_NEAR(width("a"), 1.5, 0.01);
}
}
TEST_CASE("strips (both) ends",
          "[slug]") {
  SECTION("left") {
    REQUIRE(slug(" c") == "c");
  }
}
static void cuts(void) {
  TEST_ASSERT_EQUAL_INT(50, length("z"));
  if (count("a") != 1)
    fail("count");
}
int main(void) {
  assert(empty("") && ready());
  RUN_TEST(cuts);
}
"""


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ('EXPECT_EQ(result, "a-b") << "why"', 'ASSERT_EQ("a-b", slug("A B"))', []),
        ('"a-b"', '"A-b"', ["expectation"]),
        ("0.01", "0.5", ["loosened"]),
        ("Lowers", "DISABLED_Lowers", ["skipped"]),
        ("  auto", "  GTEST_SKIP();\n  auto", ["skipped"]),
        ("namespace {\n", "namespace {\n#if 0\n", ["skipped"]),
        ('"[slug]"', '"[.][slug]"', ["skipped"]),
        ('REQUIRE(slug(" c") == "c");', "", ["removed"]),
        ("(50,", "(51,", ["expectation"]),
        ("  if (count", "  return;\n  if (count", ["disabled"]),
        (" && ready()", "", ["dropped"]),
        ("  RUN_TEST(cuts);\n", "", ["uncollected", "dropped"]),
    ],
)
def test_weakened_tests_are_found(old, new, kinds):
    path, after = "tests/slug-test.cc", SOURCE.replace(old, new)
    after = after.replace("}\n}\nTEST_CASE", "}\n#endif\n}\nTEST_CASE") if "#if" in new else after
    review = review_change(ChangedFiles([], {path: SOURCE.encode()}, {path: after.encode()}, {path}))
    assert [finding.kind for finding in review.findings] == kinds


def google_tests(*cases):
    tests = [f"TEST(S, {name}) {{ EXPECT_EQ(twice({n}), {want}); }}\n" for name, n, want in cases]
    return "".join(['#include <gtest/gtest.h>\n#include "calc.h"\n', *tests])


@pytest.mark.needs_tools
async def test_a_cmake_project_is_built_anew_for_each_run(tmp_path):
    need("cmake")
    old = [("zero", 0, 2), ("never", 1, 9)]
    build = (
        f"{CMAKE}add_executable(calc calc_test.cc)\ntarget_link_libraries(calc gtest_main gtest)\nadd_test(calc calc)\n"
    )
    start = {"CMakeLists.txt": build + "include(tests/more.cmake)", "tests/more.cmake": ""}
    start |= {"calc.h": "#define twice(n) n + 2\n", "calc_test.cc": google_tests(*old)}
    change = {
        "calc.h": "#define twice(n) n * 2\n#define HALF 0\n",
        "calc_test.cc": google_tests(*old, ("three", 3, 6)),
        "tests/more.cmake": "add_executable(half tests/half.c)\nadd_test(half half)\n",
        "tests/half.c": '#include "../calc.h"\nint main(void) { return HALF; }\n',
    }
    evidence = await Project(tmp_path, await sandbox_with(), start).verify(change, (await root_of(start)).test_command)
    names = {"fixed": "three", "broken": "zero", "already_failing": "never"}
    others = {"new": ["half"], "tested": ["half"], "edited": [("tests/more.cmake", 1, "edited")]}
    assert lists(evidence) == {key: [f"calc::S::{name}"] for key, name in names.items()} | others
