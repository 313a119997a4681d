"""Stages as they run: a live view in a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from resladder.cli import output
from resladder.store.records import StageRecord

_LINE_SECONDS = 10


@contextmanager
def show_stages() -> Iterator[Callable[[StageRecord], None]]:
    """Gives an observer. It may be told of the same record many times."""
    latest: dict[str, StageRecord] = {}
    printed: dict[str, float] = {}
    is_live = sys.stderr.isatty()

    def observe(record: StageRecord) -> None:
        name = record.stage.name
        before, latest[name] = latest.get(name), record
        if record.status != (before.status if before else "pending"):
            printed[name] = time.monotonic()
            if record.status != "running" or not is_live:
                output.say(_line(record))
            say_findings(record.metrics)
        elif (
            record.status == "running"
            and not is_live
            and time.monotonic() - printed[name] > _LINE_SECONDS
        ):
            printed[name] = time.monotonic()
            output.say(_line(record))

    if not is_live:
        yield observe
        return
    from rich.live import Live
    from rich.text import Text

    def running() -> Text:
        return Text("\n".join(_line(r) for r in [*latest.values()] if r.status == "running"))

    with Live(
        console=output.console(stderr=True),
        get_renderable=running,
        transient=True,
        refresh_per_second=2,
    ):
        yield observe


def say_findings(metrics: Mapping[str, Any]) -> None:
    """Print how a source was read, if the metrics say, and then the warnings that add to that."""
    notices: tuple[str, ...] = ()
    if fields := metrics.get("reading"):
        from resladder.data.sources.summary import Reading

        reading = Reading.model_validate(fields)
        notices = reading.notices
        output.say("\n".join(f"  {line}" for line in reading.lines()))
        if groups := metrics.get("groups"):
            output.say(f"  groups: {groups['line']}")
    output.warn(warning for warning in metrics.get("warnings", ()) if warning not in notices)


def detail(record: StageRecord) -> str:
    split, is_ranked = record.metrics.get("split", "test"), "micro_f1" in record.metrics
    key, name = ("mean_average_precision", "mAP") if is_ranked else ("top1", "top-1")
    shown = {
        key: f"{split} {name} {{:.2%}}",
        "agreement": "agreement {:.2%}",
        "train": "{:,} training images",
        "members": "{} member(s)",
    }
    figures = (
        text.format(record.metrics[key]) for key, text in shown.items() if key in record.metrics
    )
    return record.message or ", ".join(figures)


def _line(record: StageRecord) -> str:
    parts = [record.status, output.seconds(record.seconds) if record.status == "done" else ""]
    parts.append("" if record.status in ("failed", "skipped") else detail(record))
    return f"{record.stage.name}: {', '.join(filter(None, parts))}"
