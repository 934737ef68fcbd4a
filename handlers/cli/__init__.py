"""The bot's commands on the command line. Each imports what it needs when it runs, so that `--help` is quick."""

import typer

from autodev.handlers.cli import (
    backtest,
    briefing,
    check_config,
    check_sandbox,
    demo,
    digest,
    doctor,
    eval,
    locate,
    run,
    verify,
)

commands = typer.Typer()
for _function in (
    demo.demo,
    run.run,
    doctor.doctor,
    check_config.check_config,
    check_sandbox.check_sandbox,
    verify.verify,
    locate.locate,
    digest.digest,
    eval.eval,
    backtest.backtest,
    briefing.briefing,
):
    commands.command()(_function)
