"""The `resladder` command. Each command imports what it needs, so that `--help` is quick."""

import atexit
import sys
from gc import freeze, set_threshold

import typer

from resladder.cli import (
    cluster,
    comparing,
    datasets,
    experiments,
    gc,
    labelling,
    learning,
    models,
    promotion,
    records,
    running,
    sweep,
    tasks,
    training,
)
from resladder.errors import BadInput, ResladderError
from resladder.extras import naming_extras
from resladder.signals import treat_sigterm_as_interrupt
from resladder.threads import limit_spinning

app = typer.Typer(
    help="Train image classifiers up a ladder of resolutions, and measure what that saves.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (
    training,
    running,
    sweep,
    learning,
    labelling,
    datasets,
    experiments,
    records,
    comparing,
    gc,
    models,
    promotion,
    cluster,
):
    app.add_typer(group.app)
app.add_typer(tasks.app, name="task", hidden=True)


def main() -> None:
    limit_spinning()
    set_threshold(50_000)  # Importing torch, or listing many files, makes objects that stay.
    atexit.register(freeze)  # Collecting torch's objects at exit takes over a second.
    treat_sigterm_as_interrupt()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with naming_extras():
            app(prog_name="resladder")
    except (ResladderError, OSError) as error:
        print(f"resladder: {error}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, ResladderError) else 1)
    except ValueError as error:
        from pydantic import ValidationError  # Only now, since `--help` does without pydantic.

        from resladder.experiment.loading import explain

        if not isinstance(error, ValidationError):
            raise
        print(f"resladder: a value is not valid:\n{explain(error)}", file=sys.stderr)
        sys.exit(BadInput.exit_status)
