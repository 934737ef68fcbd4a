"""`autodev verify`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autodev.app.cli.terminal import printable, say
from autodev.app.core.errors import SetupError

if TYPE_CHECKING:
    from autodev.agents.evidence import Evidence

_HEADINGS = {
    "fixed": "Fixed (fail on the base, pass on the head)",
    "broken": "Broken (pass on the base, fail on the head)",
    "new_failing": "New, and failing on the head",
    "new": "New (need something that the base lacks)",
    "new_passing": "Passing without the change too",
    "already_failing": "Already failing",
    "flaky": "Flaky",
    "weakened": "Weakened",
    "changed": "Changed expectations",
}


def verify(
    base: Annotated[str, typer.Option(metavar="REF", help="The commit before the change.")],
    test_command: Annotated[str, typer.Option(metavar="CMD", help="The shell command that runs the tests.")],
    repo: Annotated[Path, typer.Option(metavar="DIR", help="The repository. It is only read.")] = Path(),
    head: Annotated[str, typer.Option(metavar="REF", help="The commit after the change.")] = "HEAD",
    setup: Annotated[bool, typer.Option("--setup", help="Install the base's dependencies first.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show which tests a change fixes, breaks or weakens."""
    import asyncio

    if not test_command.strip():
        raise SetupError("--test-command is empty. Give the command that runs the tests, such as `pytest`.")
    if not repo.is_dir():
        raise SetupError(f"{repo} is not a folder. Give a git repository as --repo.")
    evidence = asyncio.run(_gather(repo, base, head, test_command, setup))
    if not evidence.ok and evidence.excerpt:
        say(evidence.excerpt)
    print(evidence.model_dump_json(indent=2) if as_json else printable("\n".join(_describe(evidence))))
    raise typer.Exit(0 if evidence.ok else 1)


async def _gather(repo: Path, base: str, head: str, command: str, setup: bool) -> "Evidence":
    import tempfile

    from autodev.agents import evidence
    from autodev.agents.projects import describe
    from autodev.agents.sandbox import SandboxUnavailable
    from autodev.agents.workspace import GitError, Workspaces
    from autodev.app.core.settings import ServiceSettings, read_environment
    from autodev.handlers.pipeline.agent_runtime import open_environments, start_sandbox
    from autodev.handlers.task.settings import BotSettings, with_runner_mounted

    git_dir, commits = await _resolve(repo, base, head)
    environ = with_runner_mounted(read_environment(), command)
    settings = BotSettings.load(environ)
    with tempfile.TemporaryDirectory(prefix="autodev-verify-") as folder:
        workspaces = Workspaces(Path(folder))
        mirror = workspaces.mirror("repository")
        try:
            sandbox = await start_sandbox(settings, ServiceSettings.load(environ))
            await mirror.fetch(git_dir, commits)
            if setup:
                project = await describe(await mirror.files(commits[0]), mirror.reader(commits[0]))
                environments = open_environments(settings, environ, sandbox, workspaces)
                prepared = await environments.prepare("verify", mirror, commits[0], project, progress=say)
                if prepared.problem:
                    raise SetupError(f"Set-up failed. {prepared.problem}")
                sandbox = prepared.sandbox
            return await evidence.verify(
                workspaces,
                "verify",
                mirror,
                sandbox,
                base=commits[0],
                head=commits[1],
                suites=[evidence.Suite("", command)],
                timeout=settings.test_seconds,
                progress=say,
            )
        except (SandboxUnavailable, GitError) as error:
            raise SetupError(str(error)) from error


async def _resolve(repo: Path, *refs: str) -> tuple[str, list[str]]:
    from autodev.agents.workspace.git import Git, GitError
    from autodev.agents.workspace.mirror import user_config

    git = Git(cwd=repo, env=user_config())
    try:
        git_dir = await git.text("rev-parse", "--absolute-git-dir")
    except GitError as error:
        raise SetupError(f"Cannot read {repo} as a git repository: {error}") from error
    commits = []
    for ref in refs:
        try:
            # In two steps, because a suffix would become part of a search such as `:/fix`.
            found = await git.text("rev-parse", "--verify", "--end-of-options", ref)
            commits.append(await git.text("rev-parse", "--verify", f"{found}^{{commit}}"))
        except GitError as error:
            raise SetupError(f"{ref!r} is not a commit in {repo}. Give a branch, a tag or a commit id.") from error
    return git_dir, commits


def _describe(evidence: "Evidence") -> Iterator[str]:
    yield f"{'Proven' if evidence.proven else 'Not proven'}: {evidence.base[:7]}..{evidence.head[:7]}"
    yield from evidence.not_run
    for name, heading in _HEADINGS.items():
        if entries := getattr(evidence, name):
            yield f"{heading}:"
            for entry in entries:
                yield f"  {entry}" if isinstance(entry, str) else f"  {entry.file}:{entry.line}: {entry.description}"
            if more := evidence.totals[name] - len(entries):
                yield f"  and {more} more"
    if evidence.per_test and evidence.ran:
        yield f"Existing tests that pass on both: {evidence.still_passing}"
    elif evidence.ran:
        yield "The command gave no results for single tests, so its exit status was used."
    if evidence.tests_intact:
        yield "No test was removed, skipped or loosened."
