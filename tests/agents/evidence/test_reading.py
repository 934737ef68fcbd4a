"""Reports, output and test files are untrusted: whatever they hold, reading them ends and invents nothing."""

import json
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.running import failure, read_run
from autodev.agents.evidence.weakening.review import review_change
from autodev.agents.languages.base.results import DottedNames
from autodev.agents.sandbox import CommandResult

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
OUTCOMES = st.dictionaries(
    st.text("abXY_09é<&", min_size=1), st.sampled_from(["passed", "failed", "skipped"]), min_size=1
)


def read(output="", code=0, **reports):
    files = {f"/tmp/hooks/results/{name}": report for name, report in reports.items()}
    return read_run(CommandResult(code, output, False), files, DottedNames([], ""))


def as_junit(tests):
    inner = {"passed": "", "failed": "<failure/>", "skipped": "<skipped/>"}
    cases = "".join(f"<testcase classname='f' name={quoteattr(n)}>{inner[o]}</testcase>" for n, o in tests.items())
    return {"junit": f"<testsuites><testsuite>{cases}</testsuite></testsuites>".encode()}


def as_jest(tests):
    cases = [{"title": name, "status": outcome} for name, outcome in tests.items()]
    return {"jest": json.dumps({"testResults": [{"name": "/workspace/f", "assertionResults": cases}]}).encode()}


def as_node(tests):
    return {"node": "\n".join(json.dumps({"file": "f", "name": n, "outcome": o}) for n, o in tests.items()).encode()}


def as_go(tests):
    return {"output": "".join(f"--- {o[:4].upper()}: {n} (0.00s)\n" for n, o in tests.items()) + "ok  \tf\t0.1s\n"}


def as_cargo(tests):
    words = {"passed": "ok", "failed": "FAILED", "skipped": "ignored, why"}
    lines = "".join(f"test {name} ... {words[outcome]}\n" for name, outcome in tests.items())
    return {"output": f"     Running unittests src/lib.rs (target/debug/deps/f-0123456789abcdef)\n{lines}"}


@pytest.mark.parametrize("write", [as_junit, as_jest, as_node, as_go, as_cargo])
@quick
@given(tests=OUTCOMES, cut=st.integers(0, 400))
def test_results_are_read_back_and_a_truncated_report_invents_none(write, tests, cut):
    whole = {f"f::{name}": outcome for name, outcome in tests.items()}
    assert read(**write(tests)).tests == whole
    assert read(**{key: value[:cut] for key, value in write(tests).items()}).tests.items() <= whole.items()


@pytest.mark.parametrize("kind", ["pytest", "jest", "node", "unittest"])
@quick
@given(report=st.binary() | st.sampled_from([b"[]", b"null", b"<a/>", b"<?xml version='1.0' encoding='x'?><a/>"]))
def test_noise_leaves_the_exit_status_to_decide(kind, report):
    run = read(code=1, **{kind: report})
    assert (run.tests, run.status) == ({}, "failed")


@pytest.mark.parametrize(
    "report",
    [
        b"<!DOCTYPE a [<!ENTITY b 'c'>]><testsuite><testcase name='&b;'/></testsuite>",
        b"<testsuite>" * 5000 + b"</testsuite>" * 5000,
    ],
    ids=["entity", "deep"],
)
def test_extravagant_xml_is_refused(report):
    assert read(junit=report).tests == {}


@pytest.mark.parametrize(
    ("trace", "outcome"),
    [
        ("E   ImportError: cannot import name 'a'\n\ntests/test_a.py:2: ImportError", "unloadable"),
        ("tests/test_a.py:2: in f\nE   ImportError: cannot import name 'a'\n\nsrc/a.py:9: ImportError", "failed"),
        ("E   AttributeError: 'NoneType' object has no attribute 'a'\n\ntests/test_a.py:2: AttributeError", "failed"),
        ("TypeError: (0 , _a.b) is not a function\n    at f (/workspace/a.test.js:1:1)", "unloadable"),
        ("TypeError: done is not a function\n    at f (/workspace/a.js:1:1)", "failed"),
    ],
)
def test_a_missing_name_is_a_bug_only_inside_the_product(trace, outcome):
    assert failure(trace) == outcome


def test_data_and_helpers_go_with_the_tests_and_the_product_does_not():
    tests = [
        "tests/data/a.json",
        "a/tests/util.py",
        "conftest.py",
        "b/testdata/x",
        "c.spec.tsx",
        "src/test/java/A.java",
    ]
    product = ["a/__init__.py", "a/test/client.py", "a/testing.py", "a/latest.py", "spec/api.yml", "contest/x.js"]
    assert on_test_side(tests + product, {*tests, *product, "a/tests/test_a.py"}) == set(tests)


PIECES = st.sampled_from(
    [
        *("def test_a():\n ", "assert ", "it('a', () => ", "expect(a)", ".toBe(1)", "func TestA(t *T) ", "t.Error()"),
        *(
            "#[test] fn a() ",
            "assert!",
            "assert_eq!",
            "if ",
            "return",
            "for ",
            "[tool.ruff]\n",
            "ignore",
            "a",
            "1",
            "''",
        ),
        *"{}()[],;:=!\n ",
    ]
)
SOURCE = st.lists(PIECES, max_size=25).map(lambda pieces: "".join(pieces).encode())


@pytest.mark.parametrize(
    "path", ["test_a.py", "a.test.ts", "a_test.go", "a.rs", "pyproject.toml", "package.json", "tox.ini"]
)
@quick
@given(old=SOURCE, new=SOURCE)
def test_any_source_can_be_compared_and_equals_itself(path, old, new):
    assert review_change(ChangedFiles([], {path: old}, {path: old}, {path})).findings == []
    found = review_change(ChangedFiles([], {path: old}, {path: new}, {path})).findings
    assert all(finding.file == path and finding.line >= 1 for finding in found)
