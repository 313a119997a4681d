"""What a notebook calls. The commands are thin layers over this."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from resladder import runs
from resladder.engines import cluster, local
from resladder.engines.launch import Target
from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.data import Data
from resladder.experiment.loading import resolve_source
from resladder.plan.specs import DatasetSpec
from resladder.results import Results
from resladder.runs import Draft
from resladder.stages.recorder import Observer
from resladder.store import Store

if TYPE_CHECKING:
    from resladder.serving import Predictor

Location = str | PathLike[str]


def _quiet(_: object) -> None:
    pass


def run(
    experiment: Experiment,
    name: str | None = None,
    *,
    store: Location | None = None,
    fresh: bool = False,
    observe: Observer = _quiet,
) -> Results:
    """Run an experiment here. `observe` is called whenever a stage's record changes."""
    return start(runs.new_run(experiment, name, fresh=fresh), Store(store), None, observe)


def submit(
    experiment: Experiment,
    target: Target,
    name: str | None = None,
    *,
    store: Location | None = None,
    fresh: bool = False,
) -> Results:
    """Start an experiment on a cluster, and return at once."""
    return start(runs.new_run(experiment, name, fresh=fresh), Store(store), target)


def rerun(
    parent: Results,
    stage: str,
    name: str | None = None,
    *,
    downstream: bool = False,
    settings: Mapping[str, Any] | None = None,
    target: Target | None = None,
) -> Results:
    """A new run in which one stage runs again, here or on `target`."""
    draft = runs.rerun(parent.state, stage, name, with_downstream=downstream, settings=settings)
    return start(draft, parent.store, target)


def learn(
    parent: Results, data: Location, name: str | None = None, *, target: Target | None = None
) -> Results:
    """A new run in which the parent's ensemble learns one more batch, here or on `target`."""
    return start(runs.next_batch(parent.state, str(data), name), parent.store, target)


def start(draft: Draft, store: Store, target: Target | None, observe: Observer = _quiet) -> Results:
    if target:
        cluster.submit(store, draft, target)
    else:
        local.execute(store, draft, observe)
    return Results.read(store, draft.run.name)


def wait(
    submitted: Results,
    *,
    token: str | None = None,
    observe: Observer = _quiet,
    say: Callable[[str], None] = _quiet,
) -> Results:
    """Follow a run on a cluster to its end. `say` is told what holds a pod up."""
    cluster.ClusterRun(submitted.store, submitted.state.run, token).wait(observe, say)
    return Results.read(submitted.store, submitted.name)


def cancel(results: Results, *, token: str | None = None) -> None:
    """Stop a run on any engine. Its finished stages and checkpoints stay."""
    if results.status == "succeeded":
        raise BadInput(f"{results.name!r} has already finished")
    results.store.runs.cancel(results.name)
    if results.state.run.engine != "local" and "handle" in results.state.run.placement:
        cluster.ClusterRun(results.store, results.state.run, token).stop()


def read_run(name: str, store: Location | None = None) -> Results:
    return Results.read(Store(store), name)


def load_model(results: Results, arm: str | None = None) -> "Predictor":
    """An arm's final model. The default is the ensemble, or else the best ladder."""
    artifact = results.model_artifact(arm)
    from resladder.serving import Predictor

    return Predictor.load(artifact)


def build_dataset(
    data: Data | Location,
    sizes: Sequence[int],
    out: Location,
    progress: Callable[[str], None] = _quiet,
) -> dict[str, Any]:
    """Write a dataset that `open_dataset` reads, and give its counts and warnings."""
    from resladder.data.database import DESCRIPTION, is_dataset_file
    from resladder.stages.dataset import build

    data = data if isinstance(data, Data) else Data(source=str(data))
    source, folder = resolve_source(data.source), Path(out).resolve()
    spec = DatasetSpec(data=data.replace(source=source), sizes=tuple(sorted(set(sizes))))
    if folder.is_file() or (any(folder.glob("*")) and not (folder / DESCRIPTION).exists()):
        raise BadInput(f"{out} holds something other than a dataset. Choose another folder")
    if folder.is_relative_to(source):
        raise BadInput(f"{out} is inside the source, where it would be taken for a class")
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Built aside, so that a failure leaves an earlier dataset whole.
    with (
        TemporaryDirectory(prefix="resladder-") as scratch,
        TemporaryDirectory(
            prefix=".resladder-", dir=folder if folder.exists() else folder.parent
        ) as aside,
    ):
        summary = build(spec, Path(aside), Path(scratch), progress)
        folder.mkdir(exist_ok=True)
        for old in filter(is_dataset_file, folder.iterdir()):
            old.unlink()
        for file in Path(aside).iterdir():
            file.replace(folder / file.name)
    return summary
