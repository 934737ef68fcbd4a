"""`autodev eval`."""

from pathlib import Path
from typing import Annotated

import typer


def eval(
    instances: Annotated[Path, typer.Argument(help="SWE-bench instances, as JSON lines or a JSON list.")],
    repos: Annotated[
        str, typer.Option(metavar="DIR_OR_URL", help="A folder of clones, or a URL with {repo} for owner/name.")
    ] = "https://github.com/{repo}.git",
    output: Annotated[
        Path, typer.Option(metavar="FILE", help="Predictions and results. If it exists, the run is resumed.")
    ] = Path("predictions.jsonl"),
    budget: Annotated[float, typer.Option(metavar="USD", help="For all cases, those already in the output too.")] = 20,
    max_cost: Annotated[float | None, typer.Option(metavar="USD", help="For one case. [default: 5]")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first N instances.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="An autodev.yml for every instance.")] = None,
    test_command: Annotated[str | None, typer.Option(metavar="CMD", help="How to run the tests.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Run the agents on SWE-bench instances, and write predictions that the official harness reads."""
    import asyncio

    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.terminal import printable, say
    from autodev.handlers.cli.trials.evaluation import evaluate, harness_command
    from autodev.handlers.cli.trials.opening import Options
    from autodev.handlers.cli.trials.report import in_words

    options = Options(output, budget, max_cost, limit, test_command)
    report = asyncio.run(evaluate(instances, repos, config, options, read_environment(), say))
    print(report.model_dump_json(indent=2) if as_json else printable("\n".join(in_words(report))), flush=True)
    if report.not_graded:
        say(f"To grade every prediction, install swebench and Docker, and run:\n{harness_command(instances, output)}")
    raise typer.Exit(0 if report.complete else 1)
