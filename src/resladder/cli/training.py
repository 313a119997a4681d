"""The command that makes one model in a given time."""

from typer import Typer

app = Typer()
