"""The command that searches an experiment's settings."""

from typer import Typer

app = Typer()
