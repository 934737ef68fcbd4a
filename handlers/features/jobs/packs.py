"""Makes a commit of an upload's files, as a git pack."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from autodev.agents.workspace.git import FILE, GITLINK, join_records
from autodev.handlers.destinations.in_database import PACK, scratch
from autodev.handlers.features.jobs.archive import BadArchive, Member, shown

_FIRST_AUTHOR = {
    "GIT_AUTHOR_NAME": "AutoDev",
    "GIT_AUTHOR_EMAIL": "autodev@localhost",
    "GIT_AUTHOR_DATE": "@1000000000 +0000",
    "GIT_COMMITTER_DATE": "@1000000000 +0000",
}
_UNKNOWN_COMMIT = "1" * 40


async def ignored(paths: Sequence[str], rules: Mapping[str, bytes]) -> set[str]:
    """Those that git would ignore on Windows or macOS. `rules` has each .gitignore's content by its path."""
    async with scratch() as bare:
        (empty := bare.cwd / "empty").mkdir()
        git = replace(bare, cwd=empty, work_tree=empty, config={"core.ignoreCase": "true"})
        for number, content in enumerate([b"", *rules.values()]):
            (bare.cwd / str(number)).write_bytes(content)
        numbers = "\n".join(map(str, range(len(rules) + 1))).encode()
        blank, *blobs = (await bare.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=numbers)).split()
        entries = dict.fromkeys(paths, blank) | dict(zip(rules, blobs, strict=True))
        index = join_records(f"{FILE} {blob}\t{path}" for path, blob in entries.items())
        await bare.run("update-index", "-z", "--index-info", stdin=index)
        # git reads the rules of such entries from the index, so no name of the archive reaches the file system.
        await git.run("update-index", "-z", "--skip-worktree", "--stdin", stdin=await bare.run("ls-files", "-z"))
        return set(await git.records("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")) & set(paths)


async def first_commit(files: Sequence[Member], submodules: Sequence[str] = ()) -> tuple[str, bytes]:
    """A commit of these files, and its pack. With no work tree, no attribute or ignore rule has a say."""
    async with scratch() as bare:
        git = replace(bare, env=_FIRST_AUTHOR)
        contents = "\n".join(str(each.content) for each in files).encode()
        blobs = (await git.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=contents)).split()
        index = join_records(f"{each.mode} {blob}\t{each.path}" for each, blob in zip(files, blobs, strict=True))
        index += join_records(f"{GITLINK} {_UNKNOWN_COMMIT}\t{path}" for path in submodules)
        await git.run("update-index", "-z", "--index-info", stdin=index)
        if skipped := {each.path for each in files} - set(await git.records("ls-files", "-z")):
            raise BadArchive(f"git does not allow the path {shown(min(skipped))}.")
        commit = await git.text("commit-tree", "-m", "Upload", await git.text("write-tree"))
        return commit, await git.run(*PACK, "--window=0", stdin=f"{commit}\n".encode())
