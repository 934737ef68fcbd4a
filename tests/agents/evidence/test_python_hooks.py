"""What the hooks in a repository's own Python select, and what they see of the watched lines."""

import pytest

from autodev.agents.evidence import Suite
from autodev.agents.evidence.running import run_suite
from autodev.agents.workspace import Workspaces
from support.evidence import PYTEST, python_sandbox
from support.git import check_out, make_repository

pytestmark = pytest.mark.needs_tools

# Each line says whether it will be executed (+) or not (-). The others hold no code.
PRODUCT = '''\
 """A docstring."""
 from __future__ import annotations
+import functools, sys, typing
 # A comment.
+if typing.TYPE_CHECKING:
     import nothing
+TEXT = """
+# Not a comment.
+"""
+@functools.lru_cache(None)
+def used(n):
     """Another."""
+    if n > 5:
-        return 0
+    elif n < 0: return 1
+    return max(
         # A comment.
+        n,
+        2,
+    )
-def unused(n): return n
+class Late:
-    def method(self):
-        return 1
+if len(sys.argv) < 99:
+    used(1)
'''
SOURCE = "".join(line[1:] for line in PRODUCT.splitlines(keepends=True))
SEEN = {number: line[0] == "+" for number, line in enumerate(PRODUCT.splitlines(), 1) if line[0] != " "}
LINES = list(range(1, SOURCE.count("\n") + 1))
UNITTEST = "python -m unittest discover -s tests"
DJANGO = "DJANGO_SETTINGS_MODULE=settings python -m django test --parallel 2"


async def run(tmp_path, files, suite, watched=()):
    checkout = await check_out(Workspaces(tmp_path / "work"), make_repository(tmp_path / "origin", files), "run")
    return await run_suite(await python_sandbox(), checkout, suite, 60, dict.fromkeys(watched, LINES))


async def test_lines_are_seen_however_a_file_is_run(tmp_path):
    tests = """
import compileall, os, runpy, shutil, subprocess, sys
import imported, ab_test
def python(*words): subprocess.check_call([sys.executable, *words])
def test_script(): python("script.py")
def test_module(): python("-m", "module")
def test_cached(): compileall.compile_file("cached.py"); python("-c", "import cached, os; os._exit(0)")
def test_copy(tmp_path): shutil.copy("copied.py", tmp_path); sys.path.insert(0, str(tmp_path)); import copied
def test_own_loader(): runpy.run_path("loaded.py")
"""
    followed = [f"{name}.py" for name in ("imported", "ab_test", "script", "module", "cached", "copied")]
    watched = [*followed, "loaded.py", "never.py", "page.html"]
    files = dict.fromkeys(watched, SOURCE) | {"tests/test_all.py": tests}
    ran = await run(tmp_path, files, Suite("", f"{PYTEST} tests"), watched)
    assert ran.passed, ran.excerpt
    assert ran.executed == dict.fromkeys(followed, SEEN) | {"never.py": dict.fromkeys(SEEN, False)}
    assert not ran.read_source


@pytest.mark.parametrize(
    ("statement", "is_read", "is_known"),
    [
        ("pathlib.Path('calc.py').read_text()", True, True),
        ("inspect.getsource(calc.used)", True, True),
        ("subprocess.check_call('grep -q used calc.py', shell=True)", True, True),
        ("traceback.StackSummary.from_list([('calc.py', 1, 'f', None)]).format()", False, True),
        ("subprocess.check_call([sys.executable, '-c', 'import calc'], env={})", False, False),
    ],
)
async def test_reading_the_source_and_leaving_the_hooks_behind_are_noticed(tmp_path, statement, is_read, is_known):
    test = f"import calc, inspect, pathlib, subprocess, sys, traceback\n{statement}\n"
    files = {"calc.py": SOURCE, "tests/check.py": test}
    ran = await run(tmp_path, files, Suite("", "python -m tests.check"), ["calc.py"])
    seen = {line: did for line, did in SEEN.items() if did or is_known}  # Out of sight, any other line may have run.
    assert (ran.passed, ran.read_source, ran.executed) == (True, is_read, {"calc.py": seen})


@pytest.mark.parametrize("command", [f"{PYTEST} -x", "pytest --maxfail=1 -n1"])
async def test_pytest_runs_the_selected_tests_to_the_end(tmp_path, command):
    tests = '''
""">>> 1
1
"""
import pytest
def test_red(): assert 0
def test_other(): pass
class TestGroup:
    def test_red(self): pass
    @pytest.mark.parametrize("text", ["a::b[", "c"])
    def test_case(self, text): pass
@pytest.mark.parametrize("thing", [object()], ids=repr)
def test_address(thing): pass
'''
    passing = ("test_a", "TestGroup::test_case[a::b[]", "test_address[<object object at 0x>]")
    wanted = {"test_a.py::test_red": "failed"} | {f"test_a.py::{name}": "passed" for name in passing}
    suite = Suite("", f"{command} --doctest-modules", only=("test_a.py",), tests=tuple(wanted))
    assert (await run(tmp_path, {"test_a.py": tests}, suite)).tests == wanted


@pytest.mark.parametrize("command", [UNITTEST, DJANGO])
async def test_unittest_runs_the_selected_tests_to_the_end(tmp_path, command):
    case = "class {}(unittest.TestCase):\n    def test_a(self): self.fail()\n    def test_b(self): pass\n"
    tests = "import unittest\n" + "".join(map(case.format, "ABC"))
    files = {"tests/__init__.py": "", "tests/test_a.py": tests, "settings.py": "SECRET_KEY = 'x'\n"}
    outcomes = {"A::test_a": "failed", "A::test_b": "passed", "C::test_b": "passed"}
    wanted = {f"tests/test_a.py::{name}": outcome for name, outcome in outcomes.items()}
    if command == DJANGO:  # To send a failure from a worker, it would need tblib.
        del wanted["tests/test_a.py::A::test_a"]
    suite = Suite("", f"{command} --failfast", only=("tests/test_a.py",), tests=tuple(wanted))
    assert (await run(tmp_path, files, suite)).tests == wanted
