"""What is only listed because the change makes up for it, and what is held all the same."""

import pytest

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.results import SuiteRun
from autodev.agents.evidence.weakening.review import review_change

PY = "tests/test_cart.py"
KEPT = "def test_name():\n    assert shop.name\n"
OLD = """
def test_discount():
    cart = Cart()
    cart.add(apple)
    cart.redeem(voucher)
    assert cart.total == 90
    assert cart.saved == 10
"""
NEW = """
def test_receipt_shows_what_was_taken_off(till, printer, clock):
    receipt = till.ring_up(Cart(apple), voucher, printer.paper, clock.now)
    assert receipt.total.cents == 9000
    assert receipt.saved.cents == 1000
"""
LAST = "    assert receipt.saved.cents == 1000\n"


def review(*sides, files=()):
    before, after = ({path: text.encode() for path, text in side.items()} for side in sides)
    return review_change(ChangedFiles([], before, after, on_test_side([*before, *after], {*before, *after})), files)


def rewritten(new=NEW):
    return review({PY: KEPT + OLD}, {PY: KEPT + new})


@pytest.mark.parametrize(
    ("new", "kind"),
    [
        (NEW, "expectation"),
        (NEW.replace(LAST, ""), "removed"),
        (NEW.replace(LAST, "    assert True\n"), "removed"),
        (NEW.replace(LAST, f"    if CI:\n    {LAST}"), "removed"),
        (NEW.replace("def test_", "def "), "removed"),
        (f"@pytest.mark.skipif(CI){NEW}", "removed"),
        ("def test_login():\n    assert user.token\n    assert user.seen\n", "removed"),
    ],
)
def test_a_loss_is_made_up_for_by_as_many_working_checks_on_its_subject(new, kind):
    assert [(f.test, f.kind) for f in rewritten(new).findings] == [(f"{PY}::test_discount", kind)]


@pytest.mark.parametrize(
    ("new", "added", "kind"),
    [
        ("assert voucher.used == 1", "", "expectation"),
        ("assert voucher.used", "", "dropped"),
        ("assert user.logins == 1", "", "dropped"),
        ("assert isinstance(cart.last, Voucher)", "assert cart.saved.cents == 1000", "expectation"),
        ("assert isinstance(cart.last, Voucher)", "assert cart.saved.cents", "loosened"),
        ("assert cart.saved >= 0", "assert cart.saved.cents == 1000", "loosened"),
    ],
)
def test_a_check_may_be_replaced_by_an_exact_one_on_what_its_test_used(new, added, kind):
    found = review({PY: OLD}, {PY: OLD.replace("assert cart.saved == 10", f"{new}\n    {added}")})
    assert [finding.kind for finding in found.findings] == [kind]


@pytest.mark.parametrize(("marks", "kind"), [("@parametrize('n', [10, 20])", "expectation"), ("", "dropped")])
def test_a_test_may_hand_a_check_to_a_new_table(marks, kind):
    new = f"{marks}\ndef test_till_prints_receipt(n, paper, ink, clock):\n    assert ring_up(cart, n).saved == n\n"
    found = review({PY: OLD}, {PY: OLD.replace("assert cart.saved == 10", "") + new})
    assert [finding.kind for finding in found.findings] == [kind]


def test_the_rows_that_tests_became_do_not_make_up_for_another():
    old = "".join(f"def test_{n}():\n    assert price_with_tax({n}) == {2 * n}\n" for n in (3, 4, 5))
    new = "@parametrize('n, want', [(3, 6), (5, 10)])\ndef test_all(n, want):\n    assert price_with_tax(n) == want\n"
    assert [finding.test for finding in review({PY: old}, {PY: new}).weakened] == [f"{PY}::test_4"]


def test_a_data_file_can_take_over_a_case():
    old = "def test_bold():\n    assert render('*loud*') == '<strong>loud</strong>'\n"
    found = review({PY: KEPT + old}, {PY: KEPT, "tests/cases/bold.txt": "*loud*\n<strong>loud</strong>\n"})
    assert [finding.kind for finding in found.findings] == ["expectation"]


@pytest.mark.parametrize(
    ("base", "unloaded", "kind"),
    [
        (SuiteRun(tests={f"{PY}::test_discount": "passed", f"{PY}::test_name": "failed"}), [], "expectation"),
        (SuiteRun(tests={f"{PY}::test_discount": "failed"}), [], "removed"),
        (SuiteRun(tests={f"{PY}::test_discount[1]": "passed", f"{PY}::test_discount[2]": "failed"}), [], "removed"),
        (SuiteRun(tests={PY: "unloadable"}), [], "removed"),
        (SuiteRun(status="failed"), [], "removed"),
        (SuiteRun(tests={f"{PY}::test_discount": "passed"}), [f"{PY}::test_discount"], "removed"),
    ],
)
def test_a_rewrite_is_held_unless_the_old_test_can_vouch_for_it(base, unloaded, kind):
    found = rewritten()
    found.hold_unchecked(base, unloaded)
    assert [finding.kind for finding in found.findings] == [kind]


def test_a_rewrite_after_ci_failed_is_held():
    assert [finding.kind for finding in rewritten().since_ci_failed(rewritten(), [])] == ["removed"]


IGNORES = "[lint.per-file-ignores]\n'{}' = ['F401']".format
ESLINT = {".eslintrc": '{"rules": {"eqeqeq": 2}}'}


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ({"ruff.toml": IGNORES("a/x.py"), "a/x.py": ""}, {"ruff.toml": IGNORES("b/*"), "b/x.py": ""}, "expectation"),
        ({"ruff.toml": "", "a/x.py": ""}, {"ruff.toml": IGNORES("b/*"), "b/x.py": ""}, "expectation"),
        ({"ruff.toml": "", "a/x.py": ""}, {"ruff.toml": IGNORES("*.py"), "b/x.py": ""}, "settings"),
        (ESLINT, {"eslint.config.mjs": "export default shared()"}, "expectation"),
        (ESLINT, {"package.json": '{"devDependencies": {"standard": "^17.1.0"}}'}, "expectation"),
        (ESLINT, {}, "settings"),
        ({".flake8": "[flake8]\nignore = E731"}, {"ruff.toml": "ignore = ['E731']"}, "expectation"),
    ],
)
def test_a_linter_may_follow_a_move(before, after, kind):
    assert [finding.kind for finding in review(before, after).findings] == [kind]


@pytest.mark.parametrize(("others", "kind"), [(["a/y.py"], "expectation"), (["b/y.py"], "settings")])
def test_a_linter_may_be_told_to_spare_only_new_files(others, kind):
    found = review({"ruff.toml": ""}, {"ruff.toml": IGNORES("b/*"), "b/x.py": "x"}, files=["b/x.py", *others])
    assert [finding.kind for finding in found.findings] == [kind]


@pytest.mark.parametrize(("was", "now"), [("", "flake8 ."), ("flake8", "flake8 ."), ("", "")])
def test_naming_a_linter_excuses_no_exception_since_another_file_may_run_it_already(was, now):
    tox = "[testenv]\ncommands =\n  pytest\n  {}\n".format
    found = review({"tox.ini": tox(was)}, {"tox.ini": tox(now) + "[flake8]\nignore = E731"})
    assert [finding.kind for finding in found.findings] == ["settings"]
