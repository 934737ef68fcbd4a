"""SWE-bench's instances, and where their repositories are."""

import json
import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from autodev.app.core.errors import SetupError
from autodev.handlers.cli.evaluation.records import read_records


def _shaped(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.DOTALL):
            raise ValueError(f"expected {expected}, not {text[:60]!r}")
        return text.strip()

    return AfterValidator(check)


def _from_json(value: object) -> object:
    try:
        return json.loads(value or "[]") if isinstance(value, str) else value
    except json.JSONDecodeError:
        raise ValueError("expected a list of test names, or such a list as a JSON string") from None


Tests = Annotated[list[str], BeforeValidator(_from_json)]
Patch = Annotated[str, AfterValidator(lambda text: text.removesuffix("\n") + "\n" if text.strip() else "")]


class Instance(BaseModel):
    """One SWE-bench instance. Other keys, `hints_text` among them, are not read."""

    instance_id: Annotated[str, _shaped(r"[^\x00-\x1f]+", "a name")]
    repo: Annotated[str, _shaped(r"(?!.*\.\.)([\w.-]+/)?[\w.-]+", "owner/name")]
    base_commit: Annotated[str, _shaped(r"[0-9a-fA-F]{40}", "a commit's 40 digits"), AfterValidator(str.lower)]
    problem_statement: Annotated[str, _shaped(r".+", "some text")]
    patch: Patch = ""
    test_patch: Patch = ""
    fail_to_pass: Tests = Field([], alias="FAIL_TO_PASS")
    pass_to_pass: Tests = Field([], alias="PASS_TO_PASS")


def read_instances(path: Path) -> list[Instance]:
    if not (instances := read_records(path, Instance)):
        raise SetupError(f"{path} holds no instance.")
    return instances


def source_of(repo: str, repositories: str) -> str:
    """Where to fetch a repository from. `repositories` is a folder of clones, or a URL with `{repo}` in it."""
    if "{repo}" in repositories:
        return repositories.replace("{repo}", repo)
    if "://" in repositories:
        raise SetupError("--repos needs {repo} where the URL takes owner/name, as in https://github.com/{repo}.git.")
    names = dict.fromkeys([repo, repo.replace("/", "__"), repo.rpartition("/")[2]])
    for folder in (Path(repositories, name + ending) for name in names for ending in ("", ".git")):
        if (folder / ".git").exists() or (folder / "HEAD").is_file():
            return str(folder.resolve())
    raise SetupError(f"{repositories} has no clone of {repo}. Clone it there as {' or '.join(names)}.")
