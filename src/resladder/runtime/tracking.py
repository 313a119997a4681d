"""Logging a finished run to MLflow."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any

from resladder.experiment.specs import Trial
from resladder.report.page import ReportPage
from resladder.runs.results import dotted_settings
from resladder.runtime.context import Context
from resladder.store.records import Run

if TYPE_CHECKING:
    from mlflow import MlflowClient

_MODEL_FILES = ("model.json", "model.safetensors")
_FIGURES = ("top1", "top5", "balanced_accuracy", "macro_f1", "mean_average_precision", "micro_f1")
_VAL_FIGURES = ("val_top1", "val_balanced_accuracy")
_RETRIES = "2"
"""MLflow's own default waits for minutes on a server that is down."""


def track(page: ReportPage, run: Run, context: Context) -> dict[str, Any]:
    """Gives metrics for the report stage: the MLflow run's id, or a warning. It never raises."""
    metrics: dict[str, Any] = {}
    cause = with_mlflow(
        lambda mlflow: metrics.update(mlflow_run=_Logger(mlflow, page, context).log(run))
    )
    if cause:
        retry = f"then `resladder rerun {run.name} report` logs it"
        metrics["warnings"] = [f"track: the run was not logged to MLflow: {cause}, and {retry}"]
    return metrics


def with_mlflow(work: Callable[["MlflowClient"], None]) -> str | None:
    """Do some work with a client. Gives the cause if it fails, and never raises."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", _RETRIES)
    try:
        # MLflow prints links, and standard output may be a JSON document.
        with redirect_stdout(sys.stderr):
            from mlflow import MlflowClient

            work(MlflowClient())
    except ImportError as error:
        return f"{error}. Install resladder[mlflow]"
    except Exception as error:  # Whatever a server does, the run's results must still be stored.
        return f"{error}. Check MLFLOW_TRACKING_URI"
    return None


class _Logger:
    def __init__(self, client: "MlflowClient", page: ReportPage, context: Context) -> None:
        self.client, self.page, self.context = client, page, context
        found = client.get_experiment_by_name(page.title)
        self.experiment = found.experiment_id if found else client.create_experiment(page.title)

    def log(self, run: Run) -> str:
        """One MLflow run for the default model, with a child for each trial if there are more."""
        from mlflow.entities import Param

        page, comparison = self.page, self.page.comparison
        default = page.shown[page.default.name]
        tags = {"mlflow.note.content": comparison.verdict, "resladder.arm": default.arm}
        tags |= {"resladder.answer": comparison.answer} if comparison.answer else {}
        with self._run(run.name, tags) as parent:
            settings = dotted_settings({k: v for k, v in run.experiment.items() if k != "cluster"})
            # An arm's name may hold characters that MLflow refuses in a key.
            params = {re.sub(r"[^\w. -]|\.(?=\.)", "_", k)[-250:]: str(v) for k, v in settings}
            self.client.log_batch(parent, params=[Param(*pair) for pair in params.items()])
            self._log_trial(parent, default)
            self._log_speed_ups(parent)
            self.client.log_artifacts(parent, str(self.context.out))
            for name in _MODEL_FILES:
                path = self.context.locate(default.model)(name)
                self.client.log_artifact(parent, str(path), "model")
            for trial in page.trials if len(page.trials) > 1 else ():
                tags = {"mlflow.parentRunId": parent, "resladder.arm": trial.arm}
                with self._run(f"{trial.arm}, seed {trial.seed}", tags) as child:
                    self._log_trial(child, trial)
        return parent

    @contextmanager
    def _run(self, name: str, tags: dict[str, str]) -> Iterator[str]:
        identity = self.client.create_run(self.experiment, tags=tags, run_name=name).info.run_id
        try:
            yield identity
        except BaseException:
            with suppress(Exception):
                self.client.set_terminated(identity, "FAILED")
            raise
        self.client.set_terminated(identity)

    def _log_trial(self, identity: str, trial: Trial) -> None:
        arm = next(arm for arm in self.page.comparison.arms if arm.name == trial.arm)
        scored = self.page.records[trial.evaluation].metrics
        values = [(f"{arm.split}_{name}", scored.get(name), 0) for name in _FIGURES]
        values += [(name, scored.get(name), 0) for name in _VAL_FIGURES]
        batches = enumerate(scored.get("after_batch", ()), 1)
        values += [(f"curve/{arm.split}_top1_by_batch", top1, batch) for batch, top1 in batches]
        steps, seconds = 0, 0.0
        for record in self.page.stages(trial):
            curve = self.page.curve(record.stage.name)
            for point in curve:
                step = steps + int(point.get("step", 0))
                values.append((f"curve/{arm.rungs_split}_top1", point["top1"], step))
                values += [(f"curve/{name}", point.get(name), step) for name in ("loss", "size")]
            steps += int(curve[-1].get("step", 0)) if curve else 0
            seconds += record.metrics.get("train_seconds", 0)
        self._log_metrics(identity, [*values, ("train_seconds", seconds, 0)])

    def _log_speed_ups(self, identity: str) -> None:
        """The headline ladder's. A bound is left out, since MLflow would show it as a figure."""
        values = []
        for arm in self.page.comparison.arms:
            for name in ("speed_up", "speed_up_single"):
                if arm.name == self.page.comparison.headline_arm and (found := getattr(arm, name)):
                    values.append((name, None if found.bound else found.factor, 0))
                    values += [(f"{name}_low", found.low, 0), (f"{name}_high", found.high, 0)]
        self._log_metrics(identity, values)

    def _log_metrics(self, identity: str, values: list[tuple[str, Any, int]]) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        metrics = [
            Metric(key, value, now, step) for key, value, step in values if value is not None
        ]
        self.client.log_batch(identity, metrics=metrics)
