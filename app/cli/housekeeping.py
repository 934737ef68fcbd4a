"""Retention and backups."""

import typer

commands = typer.Typer()
