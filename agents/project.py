"""What a repository's project files say about how to test it."""

import re
from collections.abc import Awaitable, Callable, Collection

_PYTHON = ("pytest.ini", "conftest.py", "pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "requirements.txt")
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")


async def find_test_command(paths: Collection[str], read: Callable[[str], Awaitable[bytes | None]]) -> str | None:
    """`paths` need hold only the top folder's entries."""
    if "package.json" in paths and re.search(rb'"test"\s*:\s*"(?!echo )', await read("package.json") or b""):
        return "pnpm test" if "pnpm-lock.yaml" in paths else "yarn test" if "yarn.lock" in paths else "npm test"
    if "go.mod" in paths:
        return "go test ./..."
    if "Cargo.toml" in paths:
        return "cargo test"
    if any(name in paths for name in _PYTHON) or any(map(_PYTHON_TEST.search, paths)):
        return "python3 -m pytest -q"
    if "Makefile" in paths and re.search(rb"(?m)^test\s*:", await read("Makefile") or b""):
        return "make test"
    return None
