"""The first half of `verify`: find the two commits to compare, and fetch what a shallow checkout lacks of them."""

from dataclasses import replace
from pathlib import Path

from autodev.agents.workspace import GitError
from autodev.agents.workspace.folders import delete
from autodev.agents.workspace.git import OBJECT_ID, Git, create_git_dir
from autodev.agents.workspace.mirror import for_remote
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.action.runner import Runner

BASE, HEAD = "refs/heads/base", "refs/heads/head"
_DEPTHS = (50, 1000, 2**31 - 1)  # git reads the last as "all".
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--update-shallow")


def history_folder(runner: Runner) -> Path:
    """A repository of AutoDev's own, with `BASE` and `HEAD`. Caches are kept by its path, so that has the name."""
    return runner.folder / "history" / f"{runner.environ['GITHUB_REPOSITORY']}.git"


def commits_of(runner: Runner) -> tuple[str, str]:
    """The event's base and head."""
    event = runner.event
    if runner.event_name == "pull_request":
        return event["pull_request"]["base"]["sha"], event["pull_request"]["head"]["sha"]
    if runner.event_name == "merge_group":
        return event["merge_group"]["base_sha"], event["merge_group"]["head_sha"]
    if runner.event_name == "pull_request_target":
        raise SetupError(
            "AutoDev does not run on `pull_request_target`, which gives a fork's code your secrets and caches. "
            "Use `pull_request`: no secret and no write permission is needed."
        )
    raise SetupError(f"AutoDev verifies on `pull_request` and `merge_group`, and this is `{runner.event_name}`.")


async def fetch_history(runner: Runner) -> None:
    base, head = commits_of(runner)
    if not (OBJECT_ID.fullmatch(base) and OBJECT_ID.fullmatch(head)):
        raise SetupError("The event does not name two commits.")
    delete(folder := history_folder(runner))
    create_git_dir(folder, bare=True, head=f"ref: {HEAD}")
    git = Git(cwd=folder, git_dir=folder)
    url, merged = await _take_checkout(runner, git)
    # The event's base can be older than the one that GitHub merged the head into.
    bases = [base, merged[0]] if merged[1:] == [head] else [base]
    token = runner.input("token") if url.startswith(f"{runner.environ['GITHUB_SERVER_URL']}/") else None
    for depth in _DEPTHS:
        if await _merge_base(git, head, bases):
            break
        await for_remote(git, url, token).run(*_FETCH, f"--depth={depth}", "--", url, head, *bases)
    if not (found := await _merge_base(git, head, bases)):
        raise SetupError("The pull request has no history in common with its base.")
    await git.run("update-ref", "--stdin", stdin=f"update {BASE} {found}\nupdate {HEAD} {head}\n".encode())


async def _take_checkout(runner: Runner, git: Git) -> tuple[str, list[str]]:
    """Copy the commits of the job's checkout, if it has one. Returns where the rest are, and its commit's parents."""
    environ, workspace = runner.environ, Path(runner.environ["GITHUB_WORKSPACE"])
    url = f"{environ['GITHUB_SERVER_URL']}/{environ['GITHUB_REPOSITORY']}"
    if not (workspace / ".git").exists():
        return url, []
    # In a container, the checkout belongs to another user. Only a file can tell git that this is safe.
    (trust := runner.folder / "gitconfig").write_text("[safe]\ndirectory = *\n")
    env = {"GIT_CONFIG_GLOBAL": str(trust)}
    await replace(git, env=env).run(*_FETCH, "--", str(workspace), "HEAD:refs/heads/checkout")
    header = (await git.text("cat-file", "commit", "checkout")).partition("\n\n")[0]
    parents = [line.removeprefix("parent ") for line in header.splitlines() if line.startswith("parent ")]
    return await Git(cwd=workspace, env=env).text("config", "remote.origin.url", ok=(0, 1)) or url, parents


async def _merge_base(git: Git, head: str, bases: list[str]) -> str | None:
    """None unless it is certain. Where either side's history is cut short, a later one may be out of sight."""
    try:
        found = await git.text("merge-base", head, *bases)
    except GitError:
        return None
    since = set((await git.text("rev-list", head, *bases, f"^{found}")).split())
    cuts = git.cwd / "shallow"
    return None if cuts.exists() and since.intersection(cuts.read_text().split()) else found
