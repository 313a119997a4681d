"""A run's report, as one self-contained page."""

import base64
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from resladder.analysis.arms import stages_of
from resladder.analysis.comparison import Comparison, is_one_model
from resladder.analysis.result import ArmResult
from resladder.experiment.specs import Trial
from resladder.report.charts import Chart, Series, line_chart
from resladder.report.evaluation import Evaluation, data_uri
from resladder.report.rendering import render
from resladder.store.artifacts import Artifact
from resladder.store.records import StageRecord

_FILTERS = "filters.png"
_MOST_SAMPLE_SIZES = 6
_LARGEST_LINKED_CSV = 50_000


@dataclass(frozen=True)
class ReportPage:
    """Tables give means over the seeds. Curves and pictures show each arm's first seed."""

    title: str
    run: str
    command: str
    experiment: str
    trials: Sequence[Trial]
    comparison: Comparison
    records: Mapping[str, StageRecord]
    artifacts: Mapping[str, Artifact]

    def html(self) -> str:
        return render("model.html" if is_one_model(self.trials) else "report.html", page=self)

    @property
    def default(self) -> ArmResult:
        return self.comparison.best or self.comparison.arms[0]

    @cached_property
    def shown(self) -> dict[str, Trial]:
        first: dict[str, Trial] = {}
        for trial in self.trials:
            first.setdefault(trial.arm, trial)
        return first

    @cached_property
    def data(self) -> Any:
        return self.document("dataset", "dataset.json")

    def stages(self, trial: Trial) -> list[StageRecord]:
        return stages_of(trial, self.records)

    def document(self, stage: str, name: str) -> Any:
        return json.loads(self.artifacts[stage].read(name))

    def evaluation(self, arm: str) -> Evaluation:
        return Evaluation(self.artifacts[self.shown[arm].evaluation])

    @cached_property
    def csv_files(self) -> dict[str, str]:
        return self.evaluation(self.default.name).csv_files(self.default.split)

    def csv_link(self, name: str) -> str | None:
        """The file as a link's address, unless it would swell the page."""
        content = self.csv_files[name].encode()
        if len(content) > _LARGEST_LINKED_CSV:
            return None
        return f"data:text/csv;charset=utf-8;base64,{base64.b64encode(content).decode()}"

    def metric(self, name: str) -> Any:
        """A metric of the default arm's last stage that has it, or None."""
        stages = reversed(self.stages(self.shown[self.default.name]))
        return next((record.metrics[name] for record in stages if name in record.metrics), None)

    def tried(self) -> list[dict[str, Any]]:
        """The first stage's trials, and then the finished models, which the last head lists."""
        stages = self.stages(self.shown[self.default.name])
        lists = [record.metrics["tried"] for record in stages if "tried" in record.metrics]
        return [row for rows in (*lists[:1], *lists[1:][-1:]) for row in rows]

    def warnings(self) -> list[str]:
        """Each warning of the stages once, with its arm's name if there are several arms."""
        found = list(self.records["dataset"].metrics.get("warnings", ()))
        for arm, trial in self.shown.items():
            prefix = f"{arm}: " if len(self.shown) > 1 else ""
            for record in self.stages(trial):
                found += [prefix + w for w in record.metrics.get("warnings", ())]
        return list(dict.fromkeys(found))

    def usage(self) -> dict[str, str]:
        """Ways to use the default model, by what each is for."""
        run = shlex.quote(self.run)
        return {
            "Classify images": f"resladder predict {run} IMAGE...",
            "Score other labelled images": f"resladder evaluate {run} --data SOURCE",
            "Export it": f"resladder export {run} --out model.onnx",
            "In Python": f"resladder.load_model({self.run!r}).predict(paths)",
        }

    def samples(self) -> dict[int, str]:
        """The dataset's sample pictures, at a few sizes from the largest down."""
        sizes = self.data["sizes"]
        sizes = sorted(sizes[:: -1 - (len(sizes) - 1) // _MOST_SAMPLE_SIZES])
        pictures = {s: data_uri(self.artifacts["dataset"], f"samples-{s}.png") for s in sizes}
        return {size: picture for size, picture in pictures.items() if picture}

    def time_chart(self) -> Chart | None:
        series, splits = [], {arm.name: arm.rungs_split for arm in self.comparison.arms}
        for arm, trial in self.shown.items():
            points, marks, spent = [], {}, 0.0
            for record in self.stages(trial):
                for point in self.curve(record.stage.name):
                    points.append((spent + point["seconds"], 100 * point["top1"]))
                    label = f"{point['size']}" if trial.kind == "ladder" else ""
                    marks[point["size"]] = (*points[-1], label)
                spent += record.metrics.get("train_seconds", 0)
            if points:
                series.append(Series(arm, points, trial.kind != "ladder", list(marks.values())))
        if not series:
            return None
        y_title = " or ".join(sorted({splits[line.name] for line in series})) + " top-1 (%)"
        return line_chart(series, "training time by the clock (s)", y_title, log_x=True)

    def learning_chart(self) -> Chart | None:
        batches = max(len(arm.after_batch) for arm in self.comparison.arms)
        series = []
        for arm in (arm for arm in self.comparison.arms if arm.after_batch):
            moments = self.evaluation(arm.name).figures["after_member"]
            members = {batch: count for batch, count, _ in moments}
            points = [(b - 1 + (n / members[b] if n else 1), 100 * top1) for b, n, top1 in moments]
            if arm.kind == "scratch":
                series.append(
                    Series(arm.name, [(0, points[0][1]), (batches, points[0][1])], dashed=True)
                )
            else:
                series.append(Series(arm.name, points, marks=[(x, y, "") for x, y in points]))
        y_title = f"{self.default.split} top-1 (%)"
        return line_chart(series, "batches learned (a dot a member)", y_title) if series else None

    def upscales(self) -> list[dict[str, Any]]:
        """Each upscale stage's figures, with pictures of the filters if it changed them."""
        found = []
        records = {r.stage.name: r for trial in self.shown.values() for r in self.stages(trial)}
        for name, record in records.items():
            if record.stage.kind == "upscale":
                before = data_uri(self.artifacts[record.stage.inputs["model"]], _FILTERS)
                after = data_uri(self.artifacts[name], _FILTERS)
                changed = {"before": before, "after": after} if before and after != before else {}
                split = record.metrics.get("split", "test")
                split = self.default.split if split == "test" else split
                found.append({**record.metrics, "name": name, "filters": changed, "split": split})
        return found

    def curve(self, stage: str) -> list[dict[str, Any]]:
        if "curve.json" not in self.artifacts[stage].manifest.files:
            return []
        points = self.document(stage, "curve.json")["points"]
        return [point for point in points if point.get("top1") is not None and point["seconds"] > 0]
