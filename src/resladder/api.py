"""What a notebook calls. The commands are thin layers over this."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from resladder.data.sources.memory import as_source
from resladder.engines import cluster, local
from resladder.engines.launch import Target
from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.refit import MARGIN
from resladder.extras import naming_extras, require
from resladder.runs.drafts import Draft, new_run
from resladder.runs.learning import LearningRequest
from resladder.runs.rerun import draft_rerun
from resladder.runs.results import Results
from resladder.runtime.recorder import Observer
from resladder.serving.loading import load_model as load_model
from resladder.store import Store
from resladder.store.names import Move

Location = str | PathLike[str]
Images = Location | Iterable[Any]
"""A source, a DataFrame, (image, label) pairs, or a Hugging Face dataset."""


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
    return start(new_run(experiment, name, fresh=fresh), Store(store), None, observe)


def train(
    source: Images,
    minutes: float = 5,
    name: str | None = None,
    *,
    net: str | None = None,
    weights: Location | None = None,
    size: int | str | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    parent: Results | None = None,
    promote: str | None = None,
    store: Location | None = None,
    target: Target | None = None,
    observe: Observer = _quiet,
) -> Results:
    """The best model that `minutes` of wall time allow, here or on `target`.

    `net` and `size` fix those choices. With `parent`, the search goes on from that run's model.
    With `promote`, the run ends by pointing that name at its model, if the model is no worse.
    """
    from resladder.runs.training import TrainingRequest

    request = TrainingRequest(
        source=as_source(source),
        minutes=minutes,
        net=net,
        weights=None if weights is None else str(weights),
        size=size,
        seed=seed,
        settings=settings or {},
        parent=parent,
        promote=promote,
    )
    return start(request.draft(name), parent.store if parent else Store(store), target, observe)


def submit(
    experiment: Experiment,
    target: Target,
    name: str | None = None,
    *,
    store: Location | None = None,
    fresh: bool = False,
) -> Results:
    """Start an experiment on a cluster, and return at once."""
    return start(new_run(experiment, name, fresh=fresh), Store(store), target)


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
    draft = draft_rerun(parent.state, stage, name, with_downstream=downstream, settings=settings)
    return start(draft, parent.store, target)


def learn(
    parent: Results,
    data: Images | None = None,
    name: str | None = None,
    *,
    target: Target | None = None,
    rename: Mapping[str, str] | None = None,
    remove: Sequence[str] = (),
    margin: float = MARGIN,
    arm: str | None = None,
    old_images: bool = True,
    settings: Mapping[str, Any] | None = None,
    promote: str | None = None,
) -> Results:
    """A new run in which the parent's model learns one more batch, here or on `target`.

    Classes that `rename` gives the same name are merged. `promote` is as in `train`.
    """
    request = LearningRequest(
        source=None if data is None else as_source(data),
        rename=rename or {},
        remove=[remove] if isinstance(remove, str) else remove,
        margin=margin,
        arm=arm,
        old_images=old_images,
        promote=promote,
        settings=settings or {},
    )
    return start(request.draft(parent.state, name, parent.store), parent.store, target)


def start(draft: Draft, store: Store, target: Target | None, observe: Observer = _quiet) -> Results:
    if target:
        cluster.submit(store, draft, target)
    else:
        require("train")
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


@naming_extras()
def promote(
    run: Results | str,
    name: str,
    data: Images | None = None,
    *,
    force: bool = False,
    store: Location | None = None,
) -> Move:
    """Point `@name` at a run. Raises `Refused` if it is clearly worse than the run there."""
    from resladder.serving import promotion

    results = run if isinstance(run, Results) else read_run(run, store)
    move = promotion.promote(results, name, None if data is None else as_source(data), force=force)
    for warning in move.warnings:
        warnings.warn(warning, stacklevel=3)
    return move


def read_run(name: str, store: Location | None = None) -> Results:
    return Results.read(Store(store), name)
