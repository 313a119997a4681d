"""Runs on a cluster, from the user's side: submit one, follow it, read its logs, cancel it."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from resladder.engines.client import Namespace
from resladder.engines.interface import open_engine
from resladder.engines.launch import Document, Launch, Target, object_name, task_name
from resladder.engines.pods import TASK_LABEL
from resladder.engines.request import Opening
from resladder.engines.troubles import Trouble, Troubles
from resladder.errors import BadInput, ClusterError, ResladderError, StoreError
from resladder.experiment import Experiment
from resladder.runs.drafts import Draft
from resladder.store import DEFAULT_STORE, Store
from resladder.store.records import Run, RunState, StageRecord

_POLL_SECONDS = 0.5
_OUTAGE_SECONDS = 120


def unrecorded_launch(
    experiment: Experiment,
    store: str | None,
    target: Target,
    name: str | None,
    *,
    fresh: bool,
    nightly: bool,
) -> Launch:
    """For a compiled document or a schedule. Each night trains again, under a dated name."""
    opening = Opening(
        experiment=experiment.written(),
        engine=target.engine,
        placement=target.model_dump(),
        name=None if nightly else name,
        series=(name or experiment.name) if nightly else None,
        fresh=fresh or nightly,
    )
    return Launch(opening.draft().run, store or DEFAULT_STORE, target, opening)


def submit(store: Store, draft: Draft, target: Target) -> Run:
    engine = open_engine(target)
    handle = f"{object_name(draft.run.name, 30)}-{secrets.token_hex(2)}"
    run = draft.run.replace(
        engine=target.engine, placement=target.model_dump() | {"handle": handle}
    )
    launch = Launch(run, store.uri, target)
    is_new = store.runs.find(run.name) is None
    run = replace(draft, run=run).record(store)
    try:
        handle = engine.start(replace(launch, run=run))
    except BaseException:
        if is_new:
            store.storage.remove(f"runs/{run.name}")
        else:
            store.runs.cancel(run.name)
        raise
    run = run.replace(placement=run.placement | {"handle": handle})
    store.runs.update(run)
    return run


class ClusterRun:
    def __init__(self, store: Store, run: Run, token: str | None = None) -> None:
        if "handle" not in run.placement or run.engine == "local":
            raise BadInput(f"{run.name!r} was not sent to a cluster, so it has no pods. See `show`")
        self.store, self.run, self.handle = store, run, run.placement["handle"]
        target = Target.of(run).replace(token=token or "")
        self.engine, self.namespace = open_engine(target), Namespace(target.namespace)

    def wait(self, observe: Callable[[StageRecord], None], say: Callable[[str], None]) -> None:
        """Follow it until the engine is done with it. The store then says how it ended."""
        troubles, said, heard = Troubles(), set[str](), time.monotonic()
        stages = {task_name(stage.name): stage.name for stage in self.run.stages}
        while True:
            try:
                phase = self.engine.phase(self.handle)
                state = self.store.runs.state(self.run.name)
                found = troubles.among(self._visible_pods())
            except (ClusterError, StoreError):
                if time.monotonic() - heard > _OUTAGE_SECONDS:
                    raise
                time.sleep(10 * _POLL_SECONDS)
                continue
            heard = time.monotonic()
            for record in state.records.values():
                observe(record)
            named = {stages.get(task, task): trouble for task, trouble in found.items()}
            for line in {f"{name}: {trouble.cause}" for name, trouble in named.items()} - said:
                said.add(line)
                say(line)
            final = {name: trouble for name, trouble in named.items() if trouble.is_final}
            # The driver deals with its stages' troubles, but nothing deals with the driver's own.
            if final and (self.run.engine != "kubernetes" or final.keys() - state.records.keys()):
                self.engine.stop(self.handle)
                phase = "failed"
            if phase == "failed":
                self._settle(self.store.runs.state(self.run.name), final)
            if phase != "running" or state.status == "succeeded":
                return
            time.sleep(_POLL_SECONDS)

    def logs(self, stage: str | None = None, lines: int | None = None) -> dict[str, str]:
        """The log of each pod, by its name, oldest first."""
        pods = self.namespace.pods(self.engine.pod_selectors(self.handle))
        return {
            pod["metadata"]["name"]: self.namespace.log(pod["metadata"]["name"], lines)
            for pod in pods
            if stage is None or pod["metadata"]["labels"].get(TASK_LABEL) == task_name(stage)
        }

    def stop(self) -> None:
        self.engine.stop(self.handle)

    def _visible_pods(self) -> list[Document]:
        """A Kubeflow user may have a token for its API and no access to the cluster itself."""
        with suppress(*[ResladderError] if self.run.engine == "kfp" else []):
            return self.namespace.pods(self.engine.pod_selectors(self.handle))
        return []

    def _settle(self, state: RunState, final: dict[str, Trouble]) -> None:
        """Write into the store what the pods could not, so that the run does not seem to go on."""
        if state.cancelled:
            return
        outside = [f"{name}: {t.cause}" for name, t in final.items() if name not in state.records]
        lost = outside[0] if outside else "the engine gave up on the run. See `resladder logs`"
        unfinished = [
            r for r in state.records.values() if r.status in ("pending", "running", "failed")
        ]
        blamed = [r for r in unfinished if r.status != "pending" or r.stage.name in final]
        for record in blamed or unfinished[:1]:
            name = record.stage.name
            if name in final or record.status != "failed":
                cause = final[name].cause if name in final else lost
                self.store.runs.write_stage(
                    self.run.name, record.replace(status="failed", message=cause)
                )
