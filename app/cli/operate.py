"""Tasks and deliveries."""

import typer

commands = typer.Typer()
