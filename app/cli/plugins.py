"""Writing a plugin."""

import typer

commands = typer.Typer()
