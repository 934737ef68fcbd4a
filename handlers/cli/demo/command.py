"""`autodev demo`."""

from typing import Annotated

import typer


def demo(
    live: Annotated[bool, typer.Option("--live", help="Use the real model. Needs ANTHROPIC_API_KEY.")] = False,
    serve: Annotated[bool, typer.Option("--serve", help="Then leave the dashboard up, until Ctrl-C.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For the dashboard. 0 takes any that is free.")] = 0,
) -> None:
    """See a labelled issue become a merged pull request, with no GitHub account and no API key."""
    import asyncio

    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.demo.walkthrough import run_demo
    from autodev.handlers.cli.terminal import printable, say

    def show(text: str) -> None:
        print(printable(text), flush=True)

    task = asyncio.run(run_demo(read_environment(), live=live, serve=serve, port=port, show=show, say=say))
    show(f"\nTask {task.id}: {task.state}")
    raise typer.Exit(0 if task.state == "COMPLETED" else 1)
