import pytest

from autodev.agents.evidence.running import read_run
from autodev.agents.languages.base.results import DottedNames
from autodev.agents.sandbox import CommandResult

FLAT = r"""1..7
ok 1 - adds
not ok 2 divides \# of items
# Failed test at calc.c line 3
ok 3 - rounds # SKIP no FPU
not ok 4 - parses # TODO
ok 5
ok 6 - twice
not ok 7 - twice
"""
HEADINGS = """TAP version 13
# adds
ok 1 should be equal
ok 2 should be equal
# SKIP rounds
# divides
ok 3 should be equal
not ok 4 should be equal
  ---
    actual: |-
    ok 9 - only text
  ...
1..4
# tests 4
# pass  3
"""
NESTED = """TAP version 14
# Subtest: test/a.js
    ok 1 - loads
    # Subtest: calc
        # Subtest: adds
            ok 1 - should be equal
            1..1
        ok 1 - adds # time=1.2ms
        # Subtest: divides
            not ok 1 - should be equal
        not ok 2 - divides # time=3ms
    not ok 2 - calc
not ok 1 - test/a.js # time=9ms
# Subtest: test/b.js
    1..0 # no tests found
not ok 2 - test/b.js
ok 3 - test/c.js # time=1ms {
    # Subtest: buffered
        ok 1
    ok 1 - buffered
}
# Subtest: test/d.js
    # Subtest: crashes
        ok 1
"""


@pytest.mark.parametrize(
    ("output", "tests"),
    [
        (
            FLAT,
            {
                "passed": ["TAP::adds", "TAP::(unnamed)"],
                "failed": ["TAP::divides # of items", "TAP::twice"],
                "skipped": ["TAP::rounds", "TAP::parses"],
            },
        ),
        (HEADINGS, {"passed": ["TAP::adds"], "skipped": ["TAP::rounds"], "failed": ["TAP::divides"]}),
        (
            NESTED,
            {
                "passed": ["test/a.js::loads", "test/a.js::calc > adds", "test/c.js::buffered"],
                "failed": ["test/a.js::calc > divides", "test/d.js::crashes"],
                "unloadable": ["test/b.js"],
            },
        ),
        ("ok 1 thing was copied\nok\n", {}),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n\r\n"])
def test_any_command_may_print_tap(output, tests, ending):
    run = read_run(CommandResult(1, output.replace("\n", ending), False), {}, DottedNames([], ""))
    assert run.tests == {test: outcome for outcome, ids in tests.items() for test in ids}
