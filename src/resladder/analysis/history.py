"""An experiment's results over time, and whether the latest is a regression or just noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from resladder.analysis.comparison import ArmResult, compare, trials_of
from resladder.report.charts import Series, line_chart
from resladder.store.records import RunState

WINDOW = 14
FEWEST_NIGHTS = 3
_BARS = "▁▂▃▄▅▆▇█"
_SIGMAS = 4
_LEAST_TOP1_DROP = 0.01
_LEAST_SLOWDOWN = 0.25
_LEAST_SECONDS = 2.0


@dataclass(frozen=True)
class Night:
    state: RunState
    arms: dict[str, ArmResult]

    @property
    def settings(self) -> object:
        """Nights are comparable if these are equal. Seeds may differ: that is part of the noise."""
        ignored = ("seeds", "cluster", "name")
        return {
            key: value for key, value in self.state.run.experiment.items() if key not in ignored
        }

    def document(self) -> dict[str, object]:
        run, arms = self.state.run, [arm.model_dump(mode="json") for arm in self.arms.values()]
        return {
            "name": run.name,
            "created": run.created.isoformat(),
            "status": self.state.status,
            "arms": arms,
        }


def nights(states: Sequence[RunState], name: str) -> list[Night]:
    """The runs of a schedule or an experiment, oldest first. Reruns are left out."""
    own = [state for state in states if state.run.series == name] or [
        state
        for state in states
        if state.run.experiment.get("name") == name and not state.run.parent
    ]
    return [
        Night(s, {arm.name: arm for arm in compare(trials_of(s.records), s.records).arms})
        for s in own
    ]


def regressions(history: Sequence[Night]) -> list[str]:
    """What is worse in the latest finished night than the earlier ones' scatter explains."""
    finished = [night for night in history if night.state.status not in ("pending", "running")]
    if not finished:
        return []
    *earlier, latest = finished
    if latest.state.status != "succeeded":
        return [f"{latest.state.run.name} did not succeed"]
    alike = [n for n in earlier if n.state.status == "succeeded" and n.settings == latest.settings]
    return [
        f"{latest.state.run.name}, {name}: {fault}"
        for name, arm in latest.arms.items()
        for fault in _faults(
            arm, [night.arms[name] for night in alike[-WINDOW:] if name in night.arms]
        )
    ]


def _faults(arm: ArmResult, earlier: Sequence[ArmResult]) -> Iterator[str]:
    if len(earlier) >= FEWEST_NIGHTS:
        usual, noise = _usual([night.top1 for night in earlier])
        if usual - arm.top1 > max(noise, _LEAST_TOP1_DROP):
            yield f"top-1 fell to {arm.top1:.2%} from a usual {usual:.2%}"
    timed_alike = [night.train_seconds for night in earlier if night.devices == arm.devices]
    if len(timed_alike) >= FEWEST_NIGHTS:
        usual, noise = _usual(timed_alike)
        if arm.train_seconds - usual > max(noise, _LEAST_SLOWDOWN * usual, _LEAST_SECONDS):
            yield f"training took {arm.train_seconds:.1f} s, against a usual {usual:.1f} s"


def _usual(values: Sequence[float]) -> tuple[float, float]:
    """The median, and how far noise may go from it. One bad night moves neither."""
    middle = median(values)
    return middle, _SIGMAS * 1.4826 * median(abs(value - middle) for value in values)


def sparklines(history: Sequence[Night], arm: str) -> list[str]:
    """An arm's accuracy and time over the latest nights, each as a line of bars and its range."""
    results = [night.arms[arm] for night in history if arm in night.arms][-2 * WINDOW :]
    lines = []
    for values, form in (
        ([r.top1 for r in results], "{:.2%}"),
        ([r.train_seconds for r in results], "{:.1f} s"),
    ):
        low, high = min(values), max(values)
        bars = "".join(
            _BARS[round((len(_BARS) - 1) * (v - low) / (high - low or 1))] for v in values
        )
        lines.append(f"{bars} {form.format(low)} to {form.format(high)}")
    return lines


def history_html(history: Sequence[Night], name: str) -> str:
    from resladder.report.page import render

    arms = dict.fromkeys(arm for night in history for arm in night.arms)
    figures = []
    for title, field, scale in (
        ("top-1 (%)", "top1", 100),
        ("training time (s)", "train_seconds", 1),
    ):
        series = []
        for arm in arms:
            nightly = enumerate((night.arms.get(arm) for night in history), 1)
            points = [(float(n), scale * getattr(result, field)) for n, result in nightly if result]
            series.append(Series(arm, points, marks=[(x, y, "") for x, y in points]))
        figures += [line_chart(series, "run, oldest first", title)] if series else []
    verdict = "; ".join(regressions(history)) or "No regression."
    return render("history.html", name=name, verdict=verdict, figures=figures)
