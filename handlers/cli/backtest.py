"""`autodev backtest`."""

from pathlib import Path
from typing import Annotated

import typer


def backtest(
    repo: Annotated[Path, typer.Option(metavar="DIR", help="A git repository. It is only read.")] = Path(),
    list_only: Annotated[bool, typer.Option("--list", help="Print the cases, and call no model.")] = False,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Results. If it exists, the run is resumed. [default: in ~/.cache/autodev]"),
    ] = None,
    budget: Annotated[float, typer.Option(metavar="USD", help="For all cases, those already in the output too.")] = 20,
    max_cost: Annotated[float | None, typer.Option(metavar="USD", help="For one case. [default: 5]")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Replay the newest N fixes.")] = 10,
    depth: Annotated[int, typer.Option(metavar="N", min=1, max=10**6, help="Look through the last N commits.")] = 200,
    test_command: Annotated[str | None, typer.Option(metavar="CMD", help="How to run the tests.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Have the agents redo a repository's past fixes, with later history hidden, and grade them by the real tests."""
    import asyncio
    import json

    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.local import check_repository
    from autodev.handlers.cli.terminal import printable, say
    from autodev.handlers.cli.trials import history
    from autodev.handlers.cli.trials.opening import Options, name_for, trials_folder
    from autodev.handlers.cli.trials.report import in_words

    top = check_repository(repo, None, lambda _warning: None)  # Uncommitted changes have no bearing on the past.
    output = output or trials_folder() / f"backtest-{name_for(top)}.jsonl"
    options = Options(output, budget, max_cost, limit, test_command)
    if list_only:
        cases = asyncio.run(history.list_fixes(top, depth, options, read_environment(), say))
        listed = [{"instance_id": case.id, "base_commit": case.base, "request": case.request} for case in cases]
        lines = [printable(f"{case.id} {case.request.splitlines()[0]}") for case in cases]
        print(json.dumps(listed, indent=2) if as_json else "\n".join(lines))
        return
    report = asyncio.run(history.backtest(top, depth, options, read_environment(), say))
    print(report.model_dump_json(indent=2) if as_json else printable("\n".join(in_words(report))))
    raise typer.Exit(0 if report.complete else 1)
