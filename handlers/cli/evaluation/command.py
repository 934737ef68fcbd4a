"""`autodev eval` and `autodev backtest`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from autodev.app.cli.terminal import printable, say

_Budget = Annotated[float, typer.Option(metavar="USD", help="For all cases, those already in the output too.")]
_MaxCost = Annotated[float | None, typer.Option(metavar="USD", help="For one case. [default: 5]")]
_TestCommand = Annotated[str | None, typer.Option(metavar="CMD", help="How to run the tests.")]
_Tries = Annotated[int | None, typer.Option(metavar="N", min=1, max=5, help="Make N tries at every case.")]
_AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]


def eval(
    instances: Annotated[Path, typer.Argument(help="SWE-bench instances, as JSON lines or a JSON list.")],
    repos: Annotated[
        str, typer.Option(metavar="DIR_OR_URL", help="A folder of clones, or a URL with {repo} for owner/name.")
    ] = "https://github.com/{repo}.git",
    output: Annotated[
        Path, typer.Option(metavar="FILE", help="Predictions and results. If it exists, the run is resumed.")
    ] = Path("predictions.jsonl"),
    budget: _Budget = 20,
    max_cost: _MaxCost = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first N instances.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="An autodev.yml for every instance.")] = None,
    test_command: _TestCommand = None,
    tries: _Tries = None,
    as_json: _AsJson = False,
) -> None:
    """Run the agents on SWE-bench instances, and write predictions that the official harness reads."""
    import asyncio

    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.evaluation.runner import Options
    from autodev.handlers.cli.evaluation.swe_bench import evaluate, harness_command

    options = Options(output, budget, max_cost, limit, test_command, tries)
    report = asyncio.run(evaluate(instances, repos, config, options, read_environment()))
    report.show(as_json=as_json)
    if report.not_graded:
        say(f"To grade every prediction, install swebench and Docker, and run:\n{harness_command(instances, output)}")
    raise typer.Exit(0 if report.complete else 1)


def backtest(
    repo: Annotated[Path, typer.Option(metavar="DIR", help="A git repository. It is only read.")] = Path(),
    list_only: Annotated[bool, typer.Option("--list", help="Print the cases, and call no model.")] = False,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Results. If it exists, the run is resumed. [default: in ~/.cache/autodev]"),
    ] = None,
    budget: _Budget = 20,
    max_cost: _MaxCost = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Replay the newest N fixes.")] = 10,
    depth: Annotated[int, typer.Option(metavar="N", min=1, max=10**6, help="Look through the last N commits.")] = 200,
    test_command: _TestCommand = None,
    tries: _Tries = None,
    as_json: _AsJson = False,
) -> None:
    """Have the agents redo a repository's past fixes, with later history hidden, and grade them by the real tests."""
    import asyncio

    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.evaluation import past_fixes
    from autodev.handlers.cli.evaluation.runner import Options, evaluations_folder, name_for
    from autodev.handlers.cli.local import top_folder

    top = top_folder(repo)
    output = output or evaluations_folder() / f"backtest-{name_for(top)}.jsonl"
    options = Options(output, budget, max_cost, limit, test_command, tries)
    if list_only:
        cases = asyncio.run(past_fixes.list_fixes(top, depth, options, read_environment()))
        listed = [{"instance_id": case.id, "base_commit": case.base, "request": case.request} for case in cases]
        lines = [printable(f"{case.id} {case.request.splitlines()[0]}") for case in cases]
        print(json.dumps(listed, indent=2) if as_json else "\n".join(lines))
        return
    report = asyncio.run(past_fixes.backtest(top, depth, options, read_environment()))
    report.show(as_json=as_json)
    raise typer.Exit(0 if report.complete else 1)
