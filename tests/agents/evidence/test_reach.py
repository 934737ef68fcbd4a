"""Which lines a test must execute to reach a change."""

import pytest

from autodev.agents.evidence import Verdict
from support.evidence import Project

UNITTEST = "python3 -m unittest discover -s tests"
PRICE = """def price(amount, member=False):
    if member:
        print("Welcome back")
{}amount -= 1
    return amount


def tax(amount):
    return amount // 10
"""
TEST = """import unittest
import shop
class T(unittest.TestCase):
    def test_it(self):
        {}
"""


@pytest.mark.parametrize(
    ("check", "verdict"),
    [
        ("self.assertEqual(shop.price(5), 5)", Verdict.PROVEN),
        ("self.assertIn('        amount -= 1', open('shop.py').read()); shop.tax(5)", Verdict.UNPROVEN),
    ],
)
async def test_a_fix_may_keep_a_line_from_running(tmp_path, sandbox, check, verdict):
    repo = Project(tmp_path, sandbox, {"shop.py": PRICE.format(" " * 4), "tests/test_old.py": TEST.format("pass")})
    change = {"shop.py": PRICE.format(" " * 8), "tests/test_shop.py": TEST.format(check)}
    assert (await repo.verify(change, UNITTEST)).verdict == verdict
