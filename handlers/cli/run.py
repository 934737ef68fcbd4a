"""`autodev demo` and `autodev run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from autodev.app.cli.terminal import say
from autodev.app.core.errors import SetupError


def demo(
    live: Annotated[bool, typer.Option("--live", help="Use the real model. Needs ANTHROPIC_API_KEY.")] = False,
    serve: Annotated[bool, typer.Option("--serve", help="Then leave the dashboard up, until Ctrl-C.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For the dashboard. 0 takes any that is free.")] = 0,
) -> None:
    """See a labelled issue become a merged pull request, with no GitHub account and no API key."""
    import asyncio

    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.demo.walkthrough import run_demo

    merged = asyncio.run(run_demo(read_environment(), live=live, serve=serve, port=port))
    raise typer.Exit(0 if merged else 1)


def run(
    task: Annotated[str, typer.Argument(help="What to do, as you would write it in an issue; - for standard input.")],
    repo: Annotated[Path, typer.Option(metavar="DIR", help="A git repository. Work starts from its HEAD.")] = Path(),
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Put the commits on this new branch, and print no patch.")
    ] = None,
    test_command: Annotated[str | None, typer.Option(metavar="CMD", help="How to run the tests.")] = None,
    max_cost: Annotated[float | None, typer.Option(metavar="USD", help="Never spend more. [default: 5]")] = None,
    allow_setup: Annotated[
        bool, typer.Option("--allow-setup", help="If the change edits dependencies, install them to run the tests.")
    ] = False,
    allow_weakened: Annotated[
        bool, typer.Option("--allow-weakened-tests", help="Succeed even if the change removes, skips or loosens tests.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result, with the patch, as JSON.")] = False,
) -> None:
    """Plan, code, test and review a task in a local repository, and print the patch. Your files stay untouched."""
    import asyncio

    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.local import LocalTask, check_repository, run_locally, top_folder

    text = _text(sys.stdin.buffer.read() if task == "-" else task.encode(errors="surrogateescape"))
    if max_cost is not None and not 0 < max_cost < float("inf"):
        raise SetupError("--max-cost must be an amount above 0.")
    environ = read_environment() | ({"AUTODEV_MAX_COST_USD": str(max_cost)} if max_cost else {})
    check_repository(top := top_folder(repo), branch)
    wanted = LocalTask(text, top, branch, test_command, allow_setup, allow_weakened=allow_weakened)
    result = asyncio.run(run_locally(wanted, environ))
    for line in result.report:
        say(line)
    if as_json:
        print(result.model_dump_json(indent=2))
    elif result.succeeded and not branch:
        sys.stdout.buffer.write(result.patch)
    raise typer.Exit(0 if result.succeeded else 1)


def _text(typed: bytes) -> str:
    try:
        text = typed.decode("utf-16" if typed[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").strip()
    except UnicodeDecodeError as error:
        raise SetupError(f"The task is not UTF-8 text: see byte {error.start + 1}.") from None
    if not text:
        raise SetupError("The task is empty. Say what should be done.")
    return text
