"""A bare cache of one repository, from which its checkouts borrow objects."""

import asyncio
import base64
import contextlib
import hashlib
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping, Sequence
from dataclasses import replace
from pathlib import Path

from autodev.agents.workspace.diff import DIFF_TREE, Diff, read_diff
from autodev.agents.workspace.git import (
    OBJECT_ID,
    SYMLINK,
    Answers,
    Git,
    GitError,
    create_git_dir,
    inherited,
)
from autodev.agents.workspace.locks import locked

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_REF = re.compile(r"[^\x00-\x20:*^~?\[\\]+")
_ABSENT = re.compile(r"couldn't find remote ref|not our ref|unadvertised object|invalid refspec")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_MOST_SYMLINKS = 8
_LARGEST_PROJECT_FILE = 4 * 2**20
# Past either, git itself would repack.
_MOST_PACKS, _MOST_LOOSE = 50, 6700


class MissingRef(GitError):
    """The remote has no such branch or commit."""


class BranchExists(GitError):
    """A branch of that name already points somewhere else."""


class Mirror:
    def __init__(self, path: Path, answers: MutableMapping[tuple[object, ...], bytes]) -> None:
        self.path = path
        self.answers = Answers(path, answers)
        self.git = Git(cwd=path, git_dir=path, answers=self.answers)

    async def fetch(self, url: str, refs: Sequence[str], token: str | None = None) -> list[str]:
        """Bring in full ref names or commit ids from a URL or a local path, and return the commit of each."""
        if bad := [ref for ref in refs if not _REF.fullmatch(ref)]:
            raise MissingRef(f"{bad[0]!r} is not the name of a ref or a commit")
        # Hashed, because the remote may drop `a` and gain `a/b`, which cannot both be files here.
        names = {
            ref: f"refs/fetched/{hashlib.sha256(os.fsencode(ref)).hexdigest()}"
            for ref in refs
            if not (OBJECT_ID.fullmatch(ref) and await self.has(ref))
        }
        if not names:
            return list(refs)
        source = url if "://" in url else str(Path(url).absolute())
        async with self._writing() as git:
            git = for_remote(git, url, token) if "://" in url else replace(git, env=user_config())
            try:
                await git.run(*_FETCH, "--update-shallow", "--", source, *(f"+{r}:{n}" for r, n in names.items()))
            except GitError as error:
                kind = MissingRef if _ABSENT.search(str(error)) else GitError
                message = str(error).replace(token, "***").replace(_basic(token), "***") if token else str(error)
                raise kind(message) from None
            peeled = (f"{names.get(ref, ref)}^{{{kind}}}" for ref in refs for kind in ("commit", "tree"))
            ids = (await git.text("rev-parse", *peeled)).split()
        for commit, tree in zip(ids[::2], ids[1::2], strict=True):
            self.answers.note(tree.encode(), commit)
        return ids[::2]

    async def has(self, commit: str) -> bool:
        """Whether the commit is here with all that it refers to; a killed fetch can leave just a part."""
        if self.git.known_tree(commit):
            return True
        walk = ("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
        try:
            await self.git.about([commit], *walk, stdin=f"{commit}^{{commit}}\n".encode())
        except GitError:
            return False
        return True

    async def read(self, commit: str, path: str, limit: int) -> bytes | None:
        """The first `limit` bytes of a file, or None if there is none. Symlinks within the repository are followed."""
        for _ in range(_MOST_SYMLINKS):
            path = os.path.normpath(path)
            if path.split("/")[0] in ("", ".", ".."):
                return None
            if (found := await self.git.file(commit, path)) is None:
                return None
            mode, blob = found
            content = await self.git.about([blob], "cat-file", "blob", blob)
            if mode != SYMLINK:
                return content[:limit]
            path = str(Path(path).parent / os.fsdecode(content.partition(b"\0")[0][:4096]))
        return None

    def reader(self, commit: str) -> Callable[[str], Awaitable[bytes | None]]:
        """Reads a commit's project files by their path."""
        return lambda path: self.read(commit, path, _LARGEST_PROJECT_FILE)

    async def files(self, commit: str) -> list[str]:
        return list(await self.blobs(commit))

    async def blobs(self, commit: str) -> dict[str, str]:
        """Each file's object id, by its path."""
        return await self.git.blobs(commit)

    async def tree(self, commit: str) -> str:
        peel = ("rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}")
        return self.git.known_tree(commit) or (await self.git.about([commit], *peel)).decode().strip()

    async def commit(self, tree: str, parent: str) -> str:
        """A commit by which one of the mirror's trees can be checked out. No ref leads to it."""
        commit = await self.git.commit(tree, "Work in progress", [parent])
        self.answers.note(tree.encode(), commit)
        return commit

    async def merge_base(self, a: str, b: str) -> str | None:
        return await self.git.text("merge-base", "--end-of-options", a, b, ok=(0, 1)) or None

    async def is_ancestor(self, a: str, b: str) -> bool:
        """Whether `b` is `a` or descends from it."""
        return a == b or not await self.git.text("rev-list", "-1", "--end-of-options", a, f"^{b}", "--")

    async def parents(self, commit: str) -> list[str]:
        return (await self.git.text("rev-list", "-1", "--parents", "--end-of-options", commit, "--")).split()[1:]

    async def count(self, since: str, commit: str) -> int:
        """How many commits that are not merges lead from `since` to `commit`."""
        count = await self.git.text("rev-list", "--count", "--no-merges", "--end-of-options", commit, f"^{since}", "--")
        return int(count)

    async def subjects(self, commit: str, n: int) -> list[str]:
        """The subjects of the last `n` commits that are not merges, newest first."""
        log = await self.git.text("log", "-z", f"-{n}", "--no-merges", "--format=%s", "--end-of-options", commit, "--")
        return log.split("\0")[:-1]

    async def log(self, since: str, commit: str) -> list[tuple[str, str]]:
        """The id and message of each commit on the branch's own line after `since`, oldest first."""
        options = ("-z", "--reverse", "--first-parent", "--format=%H %B", "--end-of-options")
        log = await self.git.text("log", *options, commit, f"^{since}", "--")
        return [(entry[:40], entry[41:].strip()) for entry in log.split("\0")[:-1]]

    async def ancestry(self, commit: str, n: int) -> dict[str, str]:
        """The subjects of the last `n` commits on the branch's own line, by id, newest first."""
        options = ("-z", f"-{n}", "--first-parent", "--format=%H %s", "--end-of-options")
        log = await self.git.text("log", *options, commit, "--")
        return {entry[:40]: entry[41:] for entry in log.split("\0")[:-1]}

    async def diff(self, a: str, b: str) -> Diff:
        return await read_diff(self.git, a, b)

    async def patch(self, a: str, b: str, only: Sequence[str] = ()) -> bytes:
        """The difference between two commits or trees, or `only` these files', in the form that `git apply` takes."""
        paths = (f":(literal){path}" for path in only)
        return await self.git.run(*DIFF_TREE, "--binary", "--full-index", "--end-of-options", a, b, "--", *paths)

    async def create_branch(self, repository: Path, branch: str, commit: str) -> None:
        """Add a branch to a local repository, leaving its files, index and HEAD alone. Safe to repeat."""
        git = Git(cwd=repository, env=user_config(), config={"protocol.version": "2"})
        existing = await git.text("rev-parse", "--quiet", "--verify", f"refs/heads/{branch}", ok=(0, 1))
        if existing == commit:
            return
        if existing:
            raise BranchExists(f"The branch {branch} already exists. Choose another name, or delete it first.")
        await git.run(*_FETCH, "--", str(self.path), commit)
        await git.run("branch", "--no-track", "--", branch, commit)

    @property
    def scattered(self) -> bool:
        """Whether fetches have left so many files that `repack` pays. Loose objects are sampled."""
        packs, loose = (len(list(self.path.glob(f"objects/{pattern}"))) for pattern in ("pack/*.pack", "17/*"))
        return packs > _MOST_PACKS or loose * 256 > _MOST_LOOSE

    async def repack(self) -> None:
        """Gather all objects in one pack. None is dropped: checkouts borrow even those that no ref leads to."""
        async with self._writing() as git:
            await git.run("repack", "-adq", "--keep-unreachable", "--no-write-bitmap-index", "--threads=1")
            await git.run("pack-refs", "--all")

    @contextlib.asynccontextmanager
    async def _writing(self) -> AsyncIterator[Git]:
        """Be the only writer, among processes too. git inherits the lock, so one that outlives us still holds it."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():  # Somebody has cleared the cache.
            self.answers.cache.clear()
        self.path.mkdir(exist_ok=True)
        async with locked(self.path / "writer") as lock:
            await asyncio.to_thread(self._repair)
            yield replace(self.git, pass_fds=[lock])

    def _repair(self) -> None:
        for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*", "objects/pack/*.keep"):
            for leftover in self.path.glob(pattern):
                leftover.unlink(missing_ok=True)
        create_git_dir(self.path, bare=True, head="ref: refs/heads/unused")


def for_remote(git: Git, url: str, token: str | None) -> Git:
    """git for fetching from a URL, with the proxy, the certificates and the token."""
    env = inherited(*_PROXIES, *map(str.upper, _PROXIES), "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_PROXY_SSL_CAINFO")
    # git ignores the variables that the rest of the service takes its certificates from.
    for ours, gits in (("SSL_CERT_FILE", "GIT_SSL_CAINFO"), ("SSL_CERT_DIR", "GIT_SSL_CAPATH")):
        if ours in os.environ:
            env.setdefault(gits, os.environ[ours])
    if not token:
        return replace(git, env=env)
    # After a redirect git would send the header on to the new host.
    config = {f"http.{url}.extraHeader": f"Authorization: Basic {_basic(token)}", "http.followRedirects": "false"}
    return replace(git, env=env, config=config)


def _basic(token: str) -> str:
    return base64.b64encode(f"x-access-token:{token}".encode()).decode()


def user_config() -> dict[str, str]:
    """The variables by which git reads the user's own configuration, for `safe.directory`."""
    return inherited("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "SUDO_UID")
