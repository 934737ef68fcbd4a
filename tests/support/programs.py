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


def only_programs(folder, *names):
    """A PATH with just these. Each new process asks every toolchain on its PATH where it is, which takes a second."""
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).symlink_to(need(name))
    return str(folder)
