"""Real repositories for tests, made from dicts of files."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.workspace import Workspaces


@dataclass(frozen=True)
class Symlink:
    target: str


@dataclass(frozen=True)
class Executable:
    content: str


def git(repository, *args, stdin=None):
    """Run git as a person with no configuration would, and return what it printed."""
    person = {"NAME": "maintainer", "EMAIL": "maintainer@example.com"}
    env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()}
    env |= {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *map(str, args)], cwd=repository, env=env, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).strip()


def write_files(folder, files):
    """Each value is text, bytes, a `Symlink`, an `Executable`, or None to delete the file."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Symlink):
            path.symlink_to(content.target)
        elif isinstance(content, Executable):
            path.write_text(content.content)
            path.chmod(0o755)
        elif content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit(repository, files, message="Change files"):
    """Commit `files`, ignored or not, on the current branch, and return the commit's id."""
    write_files(repository, files)
    git(repository, "add", "--all", "--force")
    git(repository, "commit", "--quiet", "--allow-empty", "--message", message)
    return git(repository, "rev-parse", "HEAD")


def make_repository(folder, files):
    """A repository at `folder` with `files` in one commit on `main`."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main", "--template=")
    commit(folder, files, "Start")
    return Path(folder)


async def check_out(workspaces, repository, name="run", **options):
    """A checkout of the repository's HEAD, with all of its branches in the mirror."""
    mirror = workspaces.mirror(Path(repository).name)
    branches = git(repository, "for-each-ref", "--format=%(refname)", "refs/heads").split()
    head, *_ = await mirror.fetch(str(repository), ["HEAD", *branches], None)
    return await workspaces.checkout(name, mirror, head, **options)


async def make_checkout(folder, files):
    """A checkout holding `files`. The repository is `folder/origin` and the workspaces are in `folder/workspaces`."""
    return await check_out(Workspaces(Path(folder, "workspaces")), make_repository(Path(folder, "origin"), files))
