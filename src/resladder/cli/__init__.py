"""The `resladder` command."""

from resladder.cli.application import app, main

__all__ = ["app", "main"]
