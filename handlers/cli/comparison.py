"""Finds what `autodev verify` compares in a user's repository. Nothing is written to that repository."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.agents.workspace import GitError
from autodev.agents.workspace.diff import DIFF_TREE
from autodev.agents.workspace.git import Git
from autodev.agents.workspace.mirror import user_config
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.repository import resolve

_USUAL_DEFAULTS = ("main", "master")


@dataclass(frozen=True)
class Comparison:
    base: str  # Where the change forked.
    head: str
    uncommitted: bytes = b""  # A patch on the head.


async def find_comparison(repo: Path, base: str | None, head: str | None) -> Comparison:
    """With no `base`, the default branch is meant; with no `head`, the files as they now are."""
    _, [tip] = await resolve(repo, [head or "HEAD"])
    git = Git(cwd=repo, env=user_config())
    try:
        names = [base] if base is not None else await _default_branches(git)
        _, bases = await resolve(repo, names)
        if head or await git.text("rev-parse", "--is-inside-work-tree") != "true":
            return Comparison(await _fork_point(git, names[0], bases, tip), tip)
        if await git.text("rev-parse", "--quiet", "--verify", "MERGE_HEAD", ok=(0, 1)):
            # What is merged in would count as this change's own.
            raise SetupError("A merge is under way. Commit or abort it, or judge the last commit with --head HEAD.")
        return Comparison(await _fork_point(git, names[0], bases, tip), tip, await _uncommitted(git, tip))
    except GitError as error:
        raise SetupError(str(error)) from error


async def _default_branches(git: Git) -> list[str]:
    """The default branch on each remote, since a fork's may be behind. With no remote that has it, the local one."""
    listed = await git.text("for-each-ref", "--format=%(refname) %(symref)", "refs/heads", "refs/remotes")
    targets = {ref: target for ref, _, target in (line.partition(" ") for line in listed.splitlines())}
    names = {ref: ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1] for ref in targets}
    declared = {names[target] for ref, target in targets.items() if names[ref] == "HEAD" and target in names}
    candidates = declared or set(_USUAL_DEFAULTS).intersection(names.values())
    if len(candidates) != 1:
        raise SetupError("It is not clear which branch is the default. Name it, as in --base main.")
    refs = [ref for ref, name in names.items() if name in candidates]
    return [ref for ref in refs if ref.startswith("refs/remotes/")] or refs


async def _fork_point(git: Git, name: str, bases: list[str], head: str) -> str:
    if found := await git.text("merge-base", head, *bases, ok=(0, 1)):
        return found
    is_shallow = await git.text("rev-parse", "--is-shallow-repository") == "true"
    # A shallow clone hides a commit's parents, but the commit itself still names them.
    if not is_shallow or f"\nparent {bases[0]}\n" in (await git.text("cat-file", "commit", head)).partition("\n\n")[0]:
        return bases[0]
    raise SetupError(
        f"This clone is too shallow to show where the change forked from {name}. Run `git fetch --unshallow` first."
    )


async def _uncommitted(git: Git, head: str) -> bytes:
    """What `git add --all` and `git commit` would add, as a patch. The index and new objects go to a scratch folder."""
    paths = await git.run("rev-parse", "--git-path", "index", "--git-path", "objects")
    index, objects = ((git.cwd / path).absolute() for path in os.fsdecode(paths).splitlines())
    with git.scratch_index() as (scratch, copy):
        if index.exists():
            shutil.copy2(index, copy)  # With its time, by which git tells whether to trust it.
        (own := copy.parent / "objects/info").mkdir(parents=True)
        (own / "alternates").write_bytes(os.fsencode(objects))
        config = {
            "core.excludesFile": await _users_ignore_file(git),
            "core.splitIndex": "false",
            "lfs.storage": str(copy.parent / "lfs"),
        }
        scratch = replace(scratch, env={**scratch.env, "GIT_OBJECT_DIRECTORY": str(own.parent)}, config=config)
        await scratch.run("add", "--all")
        return await scratch.run(*DIFF_TREE, "--binary", "--full-index", head, await scratch.text("write-tree"), "--")


async def _users_ignore_file(git: Git) -> str:
    """Where the user lists what all their repositories ignore. `Git` overrides that setting, so its own comes last."""
    *theirs, _ = await git.records("config", "-z", "--type=path", "--get-all", "core.excludesFile")
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    return theirs[-1] if theirs else str(usual)
