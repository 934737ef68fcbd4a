"""The sample repository, its issue, and the replies that stand in for a model's."""

from autodev.app.testing.model import ScriptedModel, call, finish

TITLE = "slugify drops accented letters"
BODY = '`slugify("Crème brûlée")` gives `cr-me-br-l-e`. It should give `creme-brulee`.'

# The second job checks a house rule that the tests do not, which is how CI comes to be red once.
JOBS = {"test": "python3 -m unittest", "docs": "python3 check_docs.py"}

FILES = {
    ".github/autodev.yml": "setup: []\ntest_command: python3 -m unittest\n",
    "README.md": "# slug\n\nTurns titles into URL slugs.\n",
    "slug.py": '''import re


def slugify(title):
    """Lower-case words, joined by hyphens."""
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
''',
    "test_slug.py": """import unittest

from slug import slugify


class SlugifyTest(unittest.TestCase):
    def test_joins_words(self):
        self.assertEqual(slugify("Hello, World!"), "hello-world")
""",
    "check_docs.py": """import inspect
import sys

import slug

bare = [name for name, function in inspect.getmembers(slug, inspect.isfunction) if not function.__doc__]
for name in bare:
    print(f"slug.py: error: {name}() has no docstring")
sys.exit(bool(bare))
""",
}

_HELPER = """import re
import unicodedata


def strip_accents(text):
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
"""
_NEW_TEST = """"hello-world")

    def test_keeps_accented_letters(self):
        self.assertEqual(slugify("Crème brûlée"), "creme-brulee")
"""


def script(model: ScriptedModel) -> None:
    test = call("edit_file", path="test_slug.py", old='"hello-world")\n', new=_NEW_TEST)
    model.script(
        "AutoDev's planner",
        call("read_file", path="slug.py") + call("read_file", path="test_slug.py"),
        test,
        finish(
            summary="slugify treats every letter outside a-z as a separator. Strip the accents first.",
            kind="bug",
            done=['`slugify("Crème brûlée")` gives `creme-brulee`', "Slugs of plain titles do not change"],
            steps=[{"title": "Strip accents before joining words, with a test"}],
            files=["slug.py", "test_slug.py"],
            complexity="XS",
            failing_test={"files": ["test_slug.py"], "name": "test_keeps_accented_letters", "symptom": "cr-me-br-l-e"},
        ),
    )
    fix = call("edit_file", path="slug.py", old="import re\n", new=_HELPER)
    fix += call("edit_file", path="slug.py", old="title.lower()", new="strip_accents(title).lower()")
    model.script(
        "AutoDev's coder",
        # With no sandbox, the planner cannot write the test.
        lambda request: fix if "# The bug is reproduced" in request.opening else fix + test,
        finish(
            message="fix(slug): keep accented letters",
            cause="`slugify` takes every letter outside a-z for a separator.",
            notes="Accented letters now lose only their accents.",
            risks=["Titles with accents get new slugs, so links to the old ones break."],
        ),
    )
    documented = 'def strip_accents(text):\n    """The same letters without their accents."""\n'
    model.script(
        "AutoDev's fixer",
        call("edit_file", path="slug.py", old="def strip_accents(text):\n", new=documented),
        finish(message="docs(slug): describe strip_accents"),
    )
    limit = {"path": "slug.py", "line": 7, "severity": "suggestion", "text": "`ß` and `ø` have no accent to strip."}
    model.script(
        "AutoDev's reviewer",
        call("read_file", path="slug.py"),
        finish(verdict="APPROVE", summary="It mends the cause, and the new test covers it.", findings=[limit]),
    )
