"""The files that `autodev new` writes."""

import importlib.util
import keyword
import re
from importlib.resources import files
from pathlib import Path
from string import Template

from autodev.app.core.errors import SetupError
from autodev.app.framework.loading import RESERVED, bundled

FILES = {
    "pyproject.toml.txt": "pyproject.toml",
    "readme.txt": "README.md",
    "gitignore.txt": ".gitignore",
    "plugin.py.txt": "$module.py",
    "test.py.txt": "tests/test_$module.py",
    "issue.json": "tests/issue.json",
}


def write_plugin(name: str, parent: Path) -> list[Path]:
    """Write a plugin and its tests into the new folder `parent/name`, and return the files."""
    module, folder = name.replace("-", "_"), parent / name
    if not re.fullmatch(r"[a-z](?:[_-]?[a-z0-9]){0,39}", name) or keyword.iskeyword(module):
        raise SetupError(
            f"A plugin's name is in lower case, with digits, `-` or `_`, as in release-notes; not {name!r}."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SetupError(f"{name} exists already. Choose another name, or move it away.")
    taken = (spec := importlib.util.find_spec(module)) and spec.origin
    if taken or name in ("autodev-bot", "tests", *bundled(), *RESERVED):
        raise SetupError(f"The name {name} is taken, by a Python module or a part of AutoDev. Choose another.")
    words = {"name": name, "module": module, "NAME": module.upper()}
    written = []
    try:
        for source, target in FILES.items():
            file = folder / Template(target).substitute(words)
            file.parent.mkdir(parents=True, exist_ok=True)
            template = files("autodev.app.framework").joinpath("template", source).read_text("utf-8")
            file.write_text(Template(template).substitute(words), "utf-8")
            written.append(file)
    except OSError as error:
        raise SetupError(f"Cannot write to {folder}: {error.strerror}.") from error
    return written
