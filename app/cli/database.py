"""Moving the database."""

import typer

commands = typer.Typer()
