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


def in_sweep(*cases):
    """Cases of a parametrised test that `make test` leaves to CI."""
    return [pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.sweep) for case in cases]
