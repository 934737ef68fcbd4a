"""A small library and a small web app, and replies for the roles that examine them."""

from autodev.app.testing.model import call, finish

RESEARCHER, CHALLENGER, QA, TRIAGE, WRITER = (
    f"You are AutoDev's {role}" for role in ("researcher", "challenger", "browser tester", "triage", "issue writer")
)

HALF = "def half(n):\n    return n / 2\n"
FLOORED = "def half(n):\n    return n // 2\n"
MEAN = "\n\ndef mean(values):\n    return sum(values) / len(values)\n"
LIBRARY = {"maths.py": HALF + MEAN, "README.md": "`half(3)` gives 1.5,\r\nand the mean of nothing is 0.\r\n"}


def unit_test(statement):
    return f"import unittest\nimport maths\n\nclass T(unittest.TestCase):\n    def test(self):\n        {statement}\n"


ODD = unit_test("self.assertEqual(maths.half(3), 1.5)")
EMPTY = unit_test("self.assertEqual(maths.mean([]), 0)")


def claim(name, **changes):
    return {
        "title": f"The {name} case goes wrong",
        "severity": "major",
        "expected": "What the README says",
        "path": "maths.py",
        "test_file": f"tests/test_{name}.py",
        "command": f"python3 -m unittest tests/test_{name}.py",
    } | changes


def challenge(*findings):
    """The turns of a challenger that writes each (claim, test) and hands them in."""
    writes = [call("write_file", path=found["test_file"], content=test) for found, test in findings]
    return [*writes, finish(tried="Odd and empty input.", findings=[found for found, _ in findings])]


def counter_page(step):
    return f"""<!doctype html><title>Cart</title><link rel="icon" href="data:,"><h1>Cart</h1>
<button onclick="add()">Add</button><p role="status">0</p>
<script>
function add() {{
  const shown = document.querySelector("p");
  shown.textContent = {step};
  console.log("the count is now", shown.textContent);
}}
</script>
"""


WORKING_PAGE, BUGGY_PAGE = counter_page("Number(shown.textContent) + 1"), counter_page("shown.textContent + 1")
WEB_CONFIG = "app_command: python3 -m http.server $PORT\napp_port: 8123\n"


def scenario(title, *lines):
    code = "\n    ".join(["def test(page):", "page.goto('/')", *lines])
    steps = ["Open the cart", "Click Add"]
    return {"title": title, "severity": "major", "expected": "1", "path": "index.html", "steps": steps, "code": code}


ADDING = scenario(
    "Adding an item shows the wrong count",
    "page.get_by_role('button', name='Add').click()",
    "expect(page.get_by_role('status')).to_have_text('1')",
)
