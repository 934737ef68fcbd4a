"""Small projects to verify changes in, and the test runners for them."""

import fcntl
import subprocess
import sys
from pathlib import Path

from autodev.agents.evidence import Suite, verify
from autodev.agents.sandbox.selection import open_sandbox
from autodev.agents.workspace import Workspaces
from support.downloads import FOLDER
from support.git import commit, git, make_repository
from support.programs import missing, need

# This environment's pytest would load AutoDev's own plugin, whose source is not in the sandbox.
WITHOUT_OUR_PLUGIN = {"PYTEST_ADDOPTS": "-p no:autodev"}
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest"
NODE_RUNNERS = (
    "jest@30.5.2",
    "vitest@4.1.12",
    "pnpm@10.34.10",
    "yarn@1.22.22",
    "mocha@11.7.6",
    "ava@6.4.1",
    "tape@5.12.0",
)


class Project:
    def __init__(self, folder, sandbox, files):
        self.folder = make_repository(folder / "origin", files)
        self.base = git(self.folder, "rev-parse", "HEAD")
        self.workspaces = Workspaces(folder / "workspaces")
        self.sandbox = sandbox
        self.runs = []

    async def verify(self, files, command, timeout=120, **options):
        """Commit `files`, and verify all that has been committed since the start."""
        head, mirror = commit(self.folder, files), self.workspaces.mirror("origin")
        await mirror.fetch(str(self.folder), [head])
        suites, self.runs = [Suite("", command)] if isinstance(command, str) else command, []
        options |= {"base": self.base, "head": head, "suites": suites, "timeout": timeout}
        return await verify(self.workspaces, "verify", mirror, self.sandbox, progress=self.runs.append, **options)


def lists(evidence):
    """The lists that are not empty, with a finding as its file, line and kind."""
    return {
        name: [item if isinstance(item, str) else (item.file, item.line, item.kind) for item in getattr(evidence, name)]
        for name, total in evidence.totals.items()
        if total
    }


async def sandbox_with(*mounts, env=None):
    need("bwrap", "bubblewrap")
    return await open_sandbox("bubblewrap", mounts=[Path(mount) for mount in mounts], env=env)


async def python_sandbox():
    return await sandbox_with(sys.prefix, env=WITHOUT_OUR_PLUGIN)


def node_runners():
    """A folder with `NODE_RUNNERS` in its `bin`."""
    folder = FOLDER / "-".join(NODE_RUNNERS).replace("@", "-")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel test workers wait for one download.
        if not (folder / "bin").exists():
            options = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--fetch-retries=1", "--loglevel=error"]
            command = [need("npm", "Node.js"), "install", *options, *NODE_RUNNERS]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                missing(f"npm could not install the test runners: {done.stderr.strip()}")
            (folder / "bin").symlink_to("node_modules/.bin")
    return folder
