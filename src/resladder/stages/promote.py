"""The promote stage: the gate, as a run's last stage. A refusal fails the run."""

from typing import Any

import numpy as np

from resladder.analysis.gate import Refused, judge
from resladder.data.database import StoredDataset
from resladder.experiment.specs import PromoteSpec
from resladder.runs.results import Results
from resladder.runs.series import is_night, set_aside, source_names
from resladder.runtime.context import Context, Outcome
from resladder.serving.contenders import Contender
from resladder.serving.loading import load_model
from resladder.serving.promotion import promote

_MOST_NAMED = 10


def run(spec: PromoteSpec, context: Context) -> Outcome:
    results = Results.read(context.store, context.run)
    metrics: dict[str, Any] = {}
    if is_night(results) and len(old := Contender(results).retention()[0]):
        judgement = judge(old, spec.margin)
        if judgement.is_worse:
            opening = f"{results.name} did harm to the images learned before"
            raise _night_refused(results, context, "\n  ".join([opening, *judgement.lines()]))
        metrics["old_images"] = judgement.overall.model_dump(mode="json")
    if spec.name is None:
        return Outcome(metrics)
    try:
        move = promote(results, spec.name)
    except Refused as refusal:
        # Only against its own parent does a refusal show that the night's files are at fault.
        live = context.store.names.resolve(spec.name)
        if is_night(results) and live == results.state.run.parent:
            raise _night_refused(results, context, str(refusal)) from None
        raise
    moved = {"promoted": move.name, "reason": move.reason, "warnings": list(move.warnings)}
    return Outcome(metrics | moved)


def _night_refused(night: Results, context: Context, figures: str) -> Refused:
    """Sets the night's files aside, and names them."""
    address = set_aside(night, figures)
    lines = [figures, f"The series goes on from {night.state.run.parent}."]
    if "dataset" in context.inputs:
        names = _most_doubtful_first(night, StoredDataset(context.locate("dataset")))
        lines += [
            f"This night's {len(names):,} file(s) are set aside until they are written again or "
            f"relabelled. {address} lists them. Look first at:",
            *(f"  {name}" for name in names[:_MOST_NAMED]),
        ]
    return Refused("\n".join(lines))


def _most_doubtful_first(night: Results, batch: StoredDataset) -> list[str]:
    """The night's files, beginning with those whose label the last good model contradicts."""
    names = source_names(batch.names("train") or ())
    parent = load_model(Results.read(night.store, str(night.state.run.parent)))
    found = parent.evaluate_stored(batch, "train")["per_image"]
    is_contradicted_N = np.isin(found["labels"], parent.classes) & ~np.array(found["correct"])
    return [
        f"{names[row]} (labelled {found['labels'][row]!r}, taken for {found['guesses'][row]!r})"
        for row in np.argsort(~is_contradicted_N, kind="stable")
    ]
