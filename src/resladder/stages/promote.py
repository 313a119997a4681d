"""The promote stage: the gate, as a run's last stage. A refusal fails the run."""

from typing import Any

import numpy as np

from resladder.analysis.gate import Refused, judge
from resladder.data.database import StoredDataset
from resladder.experiment.specs import PromoteSpec
from resladder.labels.text import names_in, shown
from resladder.runs.results import Results
from resladder.runs.series import is_night, set_aside
from resladder.runtime.context import Context, Outcome
from resladder.serving.contenders import Contender, for_the_gate
from resladder.serving.promotion import promote

_MOST_NAMED = 10


def run(spec: PromoteSpec, context: Context) -> Outcome:
    results = Results.read(context.store, context.run)
    metrics: dict[str, Any] = {}
    if is_night(results) and "dataset" in context.inputs:
        pairs, origin = for_the_gate(_parent(results), Contender(results))
        if len(pairs) and (judgement := judge(pairs, spec.margin)).is_worse:
            opening = f"{results.name} did harm, as judged on {origin}"
            raise _night_refused(results, context, "\n  ".join([opening, *judgement.lines()]))
        metrics["against_parent"] = pairs.difference().model_dump() if len(pairs) else None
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


def _parent(night: Results) -> Contender:
    return Contender(Results.read(night.store, str(night.state.run.parent)), night.trial().arm)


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
    names = batch.names("train") or []
    parent = _parent(night).predictor
    found = parent.evaluate_stored(batch, "train")["per_image"]
    is_known_N = [{*names_in(label)} <= {*parent.classes} for label in found["labels"]]
    is_contradicted_N = ~np.array(found["correct"]) & is_known_N
    labels, guesses = ([*map(shown, found[key])] for key in ("labels", "guesses"))
    return [
        f"{names[row]} (labelled {labels[row]!r}, taken for {guesses[row]!r})"
        for row in np.argsort(~is_contradicted_N, kind="stable")
    ]
