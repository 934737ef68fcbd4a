"""The second half of `solve`: the pipeline of `autodev run`, with the model's key and no token for GitHub."""

from pathlib import Path

from autodev.app.cli.terminal import say
from autodev.app.core.logs import Redactor
from autodev.app.core.settings import ServiceSettings
from autodev.handlers.cli.action import proposal
from autodev.handlers.cli.action.issue import TASK, workspaces_of
from autodev.handlers.cli.action.runner import Runner
from autodev.handlers.cli.local import LocalTask, run_locally
from autodev.handlers.destinations.github import mirror_of
from autodev.handlers.pipeline.agent_runtime import start_sandbox
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.settings import BotSettings


async def solve(runner: Runner) -> None:
    if not (stored := runner.folder / TASK).exists():
        return
    asked, environ = TaskData.model_validate_json(stored.read_bytes()), runner.environ
    # Only the sandbox keeps the key from the repository's code, so not even a hosted runner goes on without it.
    await start_sandbox(BotSettings.load(environ), ServiceSettings.load(environ))
    command = runner.input("test-command")
    wanted = LocalTask(
        asked.request,
        mirror_of(workspaces_of(runner), runner.event["repository"]["id"]).path,
        start=asked.branch.base,
        allow_weakened=True,  # The pull request is a draft, and says so.
        config=asked.config.model_copy(update={"test_command": command}) if command else asked.config,
    )
    result, redact = await run_locally(wanted, environ), Redactor(environ)
    say(redact("\n".join(result.report)))
    data = result.data.redacted(redact)
    found = proposal.Proposal(
        base=asked.branch.base,
        problem="" if result.succeeded else redact(result.reason) or "The work stopped.",
        plan=data.plan,
        commits=data.branch.commits,
        proof=data.proof,
        bug=data.bug,
        workflow_patches=data.work.workflow_patches[: proposal.MOST_WORKFLOW_PATCHES],
        notes=[*asked.notes, *data.notes],
    )
    proposal.write(folder := Path(runner.input("result")), found, result.patch)
    runner.set_output("result", folder)
