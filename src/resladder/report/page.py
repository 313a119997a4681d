"""The self-contained HTML pages."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from resladder.analysis.comparison import Comparison, accuracy
from resladder.experiment.specs import Trial, UpscaleSpec
from resladder.report import charts
from resladder.report.charts import Chart, Series, line_chart
from resladder.store.artifacts import Artifact
from resladder.store.records import StageRecord

_MOST_LISTED = 10


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"charts": charts, "accuracy": accuracy}
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.2%}"
    return environment.get_template(template).render(values)


@dataclass(frozen=True)
class ReportPage:
    """Tables give means over the seeds. Curves and pictures show each arm's first seed."""

    title: str
    command: str
    experiment: str
    trials: Sequence[Trial]
    comparison: Comparison
    records: Mapping[str, StageRecord]
    artifacts: Mapping[str, Artifact]

    def html(self) -> str:
        return render("report.html", page=self)

    @property
    def shown(self) -> dict[str, Trial]:
        first: dict[str, Trial] = {}
        for trial in self.trials:
            first.setdefault(trial.arm, trial)
        return first

    def document(self, stage: str, name: str) -> Any:
        return json.loads(self.artifacts[stage].read(name))

    def evaluation(self, arm: str) -> Any:
        return self.document(self.shown[arm].evaluation, "evaluation.json")

    def picture(self, stage: str, name: str) -> str | None:
        if name not in self.artifacts[stage].manifest.files:
            return None
        return (
            "data:image/png;base64," + base64.b64encode(self.artifacts[stage].read(name)).decode()
        )

    def time_chart(self) -> Chart | None:
        series = []
        for arm, trial in self.shown.items():
            points, marks, spent = [], {}, 0.0
            for name in trial.stages:
                if self.records[name].stage.kind == "train":
                    for point in self.document(name, "curve.json")["points"]:
                        points.append((spent + point["seconds"], 100 * point["top1"]))
                        marks[point["size"]] = (
                            *points[-1],
                            f"{point['size']}" if trial.kind == "ladder" else "",
                        )
                spent += self.records[name].metrics.get("train_seconds", 0)
            if points:
                series.append(Series(arm, points, trial.kind != "ladder", list(marks.values())))
        return line_chart(series, "training time (s)", "top-1 (%)", log_x=True) if series else None

    def learning_chart(self) -> Chart | None:
        batches = max(len(arm.after_batch) for arm in self.comparison.arms)
        series = []
        for arm in (arm for arm in self.comparison.arms if arm.after_batch):
            moments = self.evaluation(arm.name)["after_member"]
            members = {batch: count for batch, count, _ in moments}
            points = [(b - 1 + (n / members[b] if n else 1), 100 * top1) for b, n, top1 in moments]
            if arm.kind == "scratch":
                series.append(
                    Series(arm.name, [(0, points[0][1]), (batches, points[0][1])], dashed=True)
                )
            else:
                series.append(Series(arm.name, points, marks=[(x, y, "") for x, y in points]))
        return (
            line_chart(series, "batches learned (a dot a member)", "top-1 (%)") if series else None
        )

    def calibration_chart(self, arm: str) -> Chart:
        points = [
            (100 * said, 100 * right) for said, right, _ in self.evaluation(arm)["calibration"]
        ]
        ideal = Series("perfectly calibrated", [(0, 0), (100, 100)], dashed=True)
        own = Series(arm, points, marks=[(x, y, "") for x, y in points])
        return line_chart([own, ideal], "confidence (%)", "top-1 (%)")

    def upscales(self) -> list[dict[str, Any]]:
        names = dict.fromkeys(name for trial in self.shown.values() for name in trial.stages)
        return [
            {
                "name": name,
                "before": self.picture(record.stage.inputs["model"], "filters.png"),
                "after": self.picture(name, "filters.png"),
                **record.metrics,
            }
            for name in names
            if isinstance((record := self.records[name]).stage.spec, UpscaleSpec)
        ]

    def confusions(self, arm: str) -> list[tuple[str, str, int]]:
        evaluation = self.evaluation(arm)
        wrong = sorted((c for c in evaluation["confusion"] if c[0] != c[1]), key=lambda c: -c[2])
        names = evaluation["classes"]
        return [(names[true], names[given], count) for true, given, count in wrong[:_MOST_LISTED]]

    def weakest_classes(self, arm: str) -> list[tuple[float, str]]:
        evaluation = self.evaluation(arm)
        scored = zip(evaluation["per_class"], evaluation["classes"], strict=True)
        return sorted(pair for pair in scored if pair[0] is not None)[:_MOST_LISTED]
