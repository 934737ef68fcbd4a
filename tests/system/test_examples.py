"""The plugins in examples/ keep to the public API, and pass their own tests as a reader would run them."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

import autodev.app
import autodev.app.testing
from support import ROOT

EXAMPLES = sorted(file.parent for file in (ROOT / "examples").glob("*/pyproject.toml"))
PUBLIC = {f"{module.__name__}.{name}" for module in (autodev.app, autodev.app.testing) for name in module.__all__}

each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda folder: folder.name)


def trespasses(source):
    """Imports from the project that are not exported, and private attributes of anything but `self`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = {origin + alias.name for alias in node.names}
            yield from (name for name in names - PUBLIC if name.partition(".")[0] in ("autodev", "support"))
        elif isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr) and ast.unparse(node.value) != "self":
            yield ast.unparse(node)


def test_the_check_sees_what_is_private():
    source = "from autodev.app import Router, service\nimport autodev.handlers\nctx._service, self._mine"
    assert list(trespasses(source)) == ["autodev.app.service", "autodev.handlers", "ctx._service"]
    assert [example.name for example in EXAMPLES] == ["announcements", "stripe", "youtube"]


@each_example
def test_it_uses_only_the_public_api(example):
    files = [*example.glob("*.py"), *example.glob("tests/*.py")]
    assert [(file.name, found) for file in files for found in trespasses(file.read_text())] == []


@each_example
def test_its_readme_names_every_setting(example):
    source, readme = "".join(file.read_text() for file in example.glob("*.py")), (example / "README.md").read_text()
    fields = re.findall(r"^    ((?:announce|stripe|youtube)_\w+):", source, re.M)
    assert fields
    assert [field for field in fields if f"`AUTODEV_{field.upper()}`" not in readme] == []


@pytest.mark.needs_tools
@pytest.mark.timeout(900)
@each_example
def test_its_own_tests_pass_in_a_copy(example, tmp_path):
    copy = shutil.copytree(example, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--show-capture=no", f"--basetemp={tmp_path}/run"]
    ran = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
