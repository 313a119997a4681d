"""A run's curves as TensorBoard runs that carry its name and its arms' names.

TensorBoard names a run after its folder. An artifact's folder cannot say whose it is, since arms
and runs share stages, so the events are written anew from each arm's curves.
"""

import json
from pathlib import Path

from resladder.analysis.arms import stages_of
from resladder.analysis.comparison import trials_of
from resladder.runs.results import Results

_EVENTS = "events.out.tfevents.*.resladder"


def write_tensorboard(results: Results, folder: str | Path) -> list[Path]:
    """Write FOLDER/RUN/ARM for each arm, with all its rungs on one curve. Gives those folders."""
    from tensorboardX import SummaryWriter  # It imports torch where that is installed.

    trials, records = trials_of(results.state.records), results.state.records
    has_seeds = len({trial.seed for trial in trials}) > 1
    written = []
    for trial in trials:
        stages = stages_of(trial, records)
        trained = [r for r in stages if r.stage.kind == "train" and r.is_current and r.artifact]
        artifacts = [results.store.artifacts.open(str(record.artifact)) for record in trained]
        curves = [
            json.loads(a.read("curve.json")) for a in artifacts if "curve.json" in a.manifest.files
        ]
        if not curves:
            continue
        path = Path(folder, results.name, trial.arm, f"seed{trial.seed}" if has_seeds else "")
        for earlier in path.glob(_EVENTS):
            earlier.unlink()
        with SummaryWriter(str(path), filename_suffix=".resladder") as events:
            steps, seconds = 0, 0.0
            for curve in curves:
                point = {"step": 0, "seconds": 0.0}
                for point in curve["points"]:
                    scalars = {
                        "loss": point.get("loss"),
                        f"top1/{curve.get('split', 'test')}": point.get("top1"),
                        "size": point.get("size"),
                        "seconds": seconds + point["seconds"],
                    }
                    for name, value in scalars.items():
                        if value is not None:
                            events.add_scalar(name, value, steps + point["step"])
                steps, seconds = steps + int(point["step"]), seconds + point["seconds"]
        written.append(path)
    return written
