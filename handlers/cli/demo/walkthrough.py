"""Run the demo from the label to the merge, showing what a maintainer would see."""

import asyncio
import html
import re
import secrets
import signal
import tempfile
import textwrap
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from autodev.app.cli.terminal import printable, say
from autodev.app.core.errors import SetupError
from autodev.app.core.logs import Redactor, configure_logging
from autodev.app.core.task import State, Task
from autodev.app.github.manifest import CALLBACK_PATH
from autodev.app.testing.clock import keeping_time
from autodev.app.testing.github import Pull, Repository
from autodev.app.testing.harness import Harness, open_harness
from autodev.handlers.bot import router
from autodev.handlers.cli.demo import dashboard_tasks, sample
from autodev.handlers.cli.local import with_working_sandbox
from autodev.handlers.pipeline.agent_runtime import agent_runtime
from autodev.handlers.pipeline.back_ends import missing_credential

SCRIPTED = (
    "The service, git, SQLite, the sandbox and the test runs are real. GitHub is a stand-in on this machine.\n"
    "The model's replies are scripted, so this shows the plumbing and not a model's skill; --live uses a real one."
)
LIVE = "The model is real, and its calls cost money. GitHub is a stand-in on this machine."
# What --live takes from the operator's settings.
MODEL_SETTINGS = re.compile(
    r"(ANTHROPIC|OPENAI|AWS|GOOGLE|CLOUDSDK|CLOUD_ML)_\w+|AUTODEV_(\w*MODEL|\w+_EFFORT|LOCAL_\w+|PRICES|MAX_COST_USD)"
)


def show(text: str) -> None:
    print(printable(text), flush=True)


async def run_demo(environ: Mapping[str, str], *, live: bool, serve: bool, port: int) -> bool:
    """Run the demo, and say whether its task was completed."""
    if live and (missing := missing_credential(environ)):
        raise SetupError(f"--live needs {missing}, in the environment or in .env.")
    configure_logging("error", Redactor(environ))
    show(f"AutoDev demo. {LIVE if live else SCRIPTED}")
    with tempfile.TemporaryDirectory(prefix="autodev-demo-") as folder:
        async with open_harness(Path(folder), {"autodev": router}) as harness, keeping_time(harness.clock):
            settings = {name: value for name, value in environ.items() if name.startswith("AUTODEV_SANDBOX")}
            settings |= {
                "PORT": str(port),
                "AUTODEV_ADMIN_TOKEN": secrets.token_urlsafe(16),
                "AUTODEV_CLIENT_ID": harness.github.client_id,
                "AUTODEV_CLIENT_SECRET": harness.github.people.client_secret,
            }
            if live:
                settings |= {"ANTHROPIC_BASE_URL": ""}
                settings |= {name: value for name, value in environ.items() if MODEL_SETTINGS.fullmatch(name)}
            else:
                sample.script(harness.model)
            await harness.start(**await with_working_sandbox(harness.environ | settings))
            harness.service.resource(agent_runtime).progress = lambda line: say(f"    {line}")
            task = await _label_and_merge(harness, sandboxed_ci=live)
            if serve:
                await _serve(harness, scripted=not live)
    show(f"\nTask {task.id}: {task.state}")
    return task.state == State.COMPLETED


async def _serve(harness: Harness, *, scripted: bool) -> None:
    assert harness.server
    harness.service.resource(agent_runtime).progress = lambda _line: None
    if scripted:
        show("\nAdding a few more tasks…")
        await dashboard_tasks.add_tasks(harness, harness.github.repositories[0])
    url, stopped = harness.server.dashboard_url, asyncio.Event()
    places = (url, url.replace("127.0.0.1", "localhost"))
    harness.github.people.callback_urls += [place + CALLBACK_PATH for place in places]
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    show(f"\nThe dashboard is at {url}")
    show(f"Sign in with GitHub (the stand-in), or with the admin token {harness.environ['AUTODEV_ADMIN_TOKEN']}")
    show("Ctrl-C stops it, and nothing is kept.")
    await stopped.wait()


async def _label_and_merge(harness: Harness, *, sandboxed_ci: bool) -> Task:
    repo = harness.github.create_repository("slug", sample.FILES)
    _add_ci(harness, repo, sandboxed=sandboxed_ci)
    issue = repo.open_issue(sample.TITLE, sample.BODY)
    _section(f"A maintainer labels #{issue.number} `auto-dev`", f"{sample.TITLE}\n{sample.BODY}")
    issue.label("auto-dev")

    async def task() -> Task:
        return (await harness.tasks(repo.id, issue.number))[0]

    async def needs_a_person() -> bool:
        state = (await task()).state
        return state in (State.WAITING_HUMAN_REVIEW, State.PAUSED) or not state.live

    await harness.until(needs_a_person)
    for pull in repo.pulls:
        _show_pull(repo, pull)
    for comment in issue.comments:
        _section(f"On #{issue.number}, labelled {', '.join(issue.labels)}", comment.body)
    if (await task()).state == State.WAITING_HUMAN_REVIEW:
        repo.pulls[0].merge()
        await harness.settle()
        outcome = f"#{issue.number} is {issue.state}. Branches: {', '.join(repo.branches)}"
        _section("The maintainer merges", outcome)
    return await task()


def _add_ci(harness: Harness, repo: Repository, *, sandboxed: bool) -> None:
    """Give the repository a CI. Unless `sandboxed`, it runs on this machine, which is safe only for the script."""
    runtime = harness.service.resource(agent_runtime)

    async def in_sandbox(command: str, _files: object) -> tuple[bool, str]:
        mirror = runtime.workspaces.mirror("ci")
        [head] = await mirror.fetch(str(repo.git.folder), [f"refs/heads/{repo.pulls[-1].head}"])
        checkout = await runtime.workspaces.checkout(command, mirror, head)
        result = await runtime.sandbox.run(checkout, command, timeout=120)
        return result.exit_code == 0, result.output

    if not sandboxed:
        repo.add_workflow("CI", {**sample.JOBS})
    elif runtime.sandbox.executes:
        repo.add_workflow("CI", {name: partial(in_sandbox, command) for name, command in sample.JOBS.items()})


def _show_pull(repo: Repository, pull: Pull) -> None:
    state = "draft" if pull.draft else "ready for review"
    _section(f"Pull request #{pull.number} ({state}): {pull.title}", pull.body or "")
    lines = []
    for commit in pull.commits:
        checks = [f"{run.name}: {run.conclusion}" for run in repo.check_runs if run.head_sha == commit.sha]
        subject = commit.message.partition("\n")[0]
        lines.append(f"{commit.sha[:7]} {subject}{' (verified)' * commit.verified}\n        {', '.join(checks)}")
    _section("Its commits and their checks", "\n".join(lines))
    for review in pull.reviews:
        _section("A review", "\n\n".join([review.body, *(comment.body for comment in review.comments)]))


def _section(title: str, markdown: str) -> None:
    text = html.unescape(re.sub(r"<!--.*?-->|</?(details|summary|code)>|\*\*|\u200b", "", markdown))
    body = textwrap.indent(re.sub(r"\n{3,}", "\n\n", text).strip(), "│ ", lambda _line: True)
    show(f"\n┌ {title}\n{body}")
