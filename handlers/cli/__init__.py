"""The bot's commands on the command line. Each imports what it needs when it runs, so that `--help` is quick."""

from importlib import import_module
from pathlib import Path

import typer

from autodev.handlers.cli import checks, env, hints, run, verify
from autodev.handlers.cli.evaluation.command import backtest, eval

commands = typer.Typer()
_CHECKS = (checks.doctor, checks.check_config, checks.check_sandbox)
for _function in (run.demo, run.run, *_CHECKS, env.env, verify.verify, hints.locate, hints.digest, eval, backtest):
    commands.command()(_function)

# A feature's commands are in its own `cli.py`. They are found by that name, since importing `bot` takes a second.
for _file in sorted(Path(__file__).parent.parent.glob("features/*/cli.py")):
    commands.add_typer(import_module(f"autodev.handlers.features.{_file.parent.name}.cli").commands)
