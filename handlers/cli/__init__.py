"""The bot's commands on the command line. Each imports what it needs when it runs, so that `--help` is quick."""

from importlib import import_module
from pathlib import Path

import typer

from autodev.handlers.cli import checks, digest, locate, run, verify
from autodev.handlers.cli.demo import command as demo
from autodev.handlers.cli.doctor import command as doctor
from autodev.handlers.cli.evaluation import command as evaluation

commands = typer.Typer()
for _function in (
    demo.demo,
    run.run,
    doctor.doctor,
    checks.check_config,
    checks.check_sandbox,
    verify.verify,
    locate.locate,
    digest.digest,
    evaluation.eval,
    evaluation.backtest,
):
    commands.command()(_function)

# A feature's commands are in its own `cli.py`. They are found by that name, since importing `bot` takes a second.
for _file in sorted(Path(__file__).parent.parent.glob("features/*/cli.py")):
    commands.add_typer(import_module(f"autodev.handlers.features.{_file.parent.name}.cli").commands)
