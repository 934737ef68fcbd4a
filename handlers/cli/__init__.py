"""The bot's commands on the command line. Each imports what it needs when it runs, so that `--help` is quick."""

import typer

from autodev.handlers.cli import backtest, briefing, check_config, check_sandbox, digest, eval, locate, run, verify
from autodev.handlers.cli.demo import command as demo
from autodev.handlers.cli.doctor import command as doctor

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
