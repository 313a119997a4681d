"""An experiment's results over time, as tables and as a page."""

from collections.abc import Callable, Sequence

from resladder.analysis.history import WINDOW, PastRun, dataset_numbers, of_latest_dataset
from resladder.analysis.result import ArmResult
from resladder.report.charts import Series, line_chart
from resladder.report.rendering import render
from resladder.report.tables import Table, percent, seconds

_BARS = "▁▂▃▄▅▆▇█"


def by_run(history: Sequence[PastRun]) -> Table:
    def cell(arm: ArmResult | None) -> str:
        return f"{arm.top1_from} {percent(arm.top1)} in {seconds(arm.train_seconds)}" if arm else ""

    names = _arm_names(history)
    rows = [
        [run.state.run.name, run.state.status, *(cell(run.arms.get(name)) for name in names)]
        for run in history
    ]
    numbers = dataset_numbers(history)
    if max(numbers) == 1:
        return Table(["run", "status", *names], rows)
    rows = [[*row[:2], str(number), *row[2:]] for row, number in zip(rows, numbers, strict=True)]
    return Table(["run", "status", "dataset", *names], rows)


def sparklines(history: Sequence[PastRun]) -> Table:
    """Each arm's accuracy and time on the latest run's dataset, as a line of bars and its range."""
    history, rows = of_latest_dataset(history), []
    for name in _arm_names(history):
        results = [run.arms[name] for run in history if name in run.arms][-2 * WINDOW :]
        top1 = _sparkline([arm.top1 for arm in results if arm.top1 is not None], percent)
        rows.append([name, top1, _sparkline([arm.train_seconds for arm in results], seconds)])
    return Table(["arm", _top1_title(history), "training time"], rows)


def page(history: Sequence[PastRun], name: str, regressions: Sequence[str]) -> str:
    history, figures = of_latest_dataset(history), []
    for title, field, scale in (
        (f"{_top1_title(history)} (%)", "top1", 100),
        ("training time (s)", "train_seconds", 1),
    ):
        series = []
        for arm in _arm_names(history):
            values = enumerate((getattr(run.arms.get(arm), field, None) for run in history), 1)
            if points := [(float(n), scale * value) for n, value in values if value is not None]:
                series.append(Series(arm, points, marks=[(x, y, "") for x, y in points]))
        figures += (
            [line_chart(series, "run on the latest dataset, oldest first", title)] if series else []
        )
    verdict = "; ".join(regressions) or "No regression."
    return render("history.html", name=name, verdict=verdict, figures=figures)


def _arm_names(history: Sequence[PastRun]) -> list[str]:
    return list(dict.fromkeys(name for run in history for name in run.arms))


def _top1_title(history: Sequence[PastRun]) -> str:
    splits = sorted({arm.top1_from for run in history for arm in run.arms.values()})
    return f"{' or '.join(splits)} top-1".strip()


def _sparkline(values: Sequence[float], in_words: Callable[[float], str]) -> str:
    if not values:
        return ""
    low, high = min(values), max(values)
    bars = "".join(_BARS[round((len(_BARS) - 1) * (v - low) / (high - low or 1))] for v in values)
    return f"{bars} {in_words(low)} to {in_words(high)}"
