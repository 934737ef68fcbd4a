import os
import shutil

import pytest


def missing(what):
    """Skip on a developer's machine; fail in CI, where everything must be there."""
    if os.environ.get("CI") == "true":
        pytest.fail(what)
    pytest.skip(what)


def need(program, package=None):
    return shutil.which(program) or missing(f"{program} is not on PATH: install {package or program}")
