"""A run that is on a cluster, from the user's side: follow it, read its logs, stop it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from resladder.engines.client import Namespace
from resladder.engines.failures import record_failure
from resladder.engines.interface import Engine, open_engine
from resladder.engines.launch import DRIVE, Target
from resladder.engines.logs import own_lines
from resladder.engines.names import task_name
from resladder.engines.pods import TASK_LABEL, Document, selectors
from resladder.engines.problems import PodMonitor, Problem
from resladder.errors import BadInput, ClusterError, ResladderError, StoreError
from resladder.schema import Document as StoredDocument
from resladder.schema import Model
from resladder.store import Store
from resladder.store.records import Run, RunState, StageRecord

_POLL_SECONDS = 1
_OUTAGE_SECONDS = 120
_SAVED_LINES = 10_000


class PodLog(Model):
    task: str
    text: str


class SavedLogs(StoredDocument):
    """The logs of a run that was stopped, since stopping it may remove its pods."""

    handle: str
    pods: dict[str, PodLog]


class ClusterRun:
    def __init__(self, store: Store, run: Run, token: str | None = None) -> None:
        if "handle" not in run.placement or run.engine == "local":
            raise BadInput(f"{run.name!r} was not sent to a cluster, so it has no pods. See `show`")
        self.store, self.run, self.handle = store, run, run.placement["handle"]
        self.target = Target.of(run).replace(token=token or "")
        self.namespace, self._monitor = Namespace(self.target.namespace), PodMonitor()
        self._saved_key = f"runs/{run.name}/logs.json"

    @cached_property
    def engine(self) -> Engine:
        return open_engine(self.target)

    def wait(self, observe: Callable[[StageRecord], None], say: Callable[[str], None]) -> None:
        """Follow the run until the engine is done with it. The store then says how it ended."""
        said, last_reply = set[str](), time.monotonic()
        stages = {task_name(stage.name): stage.name for stage in self.run.stages}
        while True:
            try:
                phase, message = self.engine.status(self.handle)
                state = self.store.runs.state(self.run.name)
                problems = self.problems()
            except (ClusterError, StoreError):
                if time.monotonic() - last_reply > _OUTAGE_SECONDS:
                    raise
                time.sleep(5 * _POLL_SECONDS)
                continue
            last_reply = time.monotonic()
            for record in state.records.values():
                observe(record)
            lines = {f"{stages.get(task, task)}: {p.cause}" for task, p in problems.items()}
            lines |= {f"{self.run.engine}: {message}"} if message else set()
            for line in sorted(lines - said):
                say(line)
            said |= lines
            if state.status == "succeeded" or phase == "succeeded":
                return
            is_stuck = phase == "running" and self._is_stuck(state, problems)
            if is_stuck or phase == "failed":
                causes = {t: p.cause for t, p in problems.items() if p.is_fatal or p.is_waiting}
                reason = f"{self.run.engine} gave up on the run: {message or 'see its logs'}"
                record_failure(self.store, self.run.name, causes, reason, is_late=self.run.is_late)
                if is_stuck:
                    self.stop()
                return
            time.sleep(_POLL_SECONDS)

    def problems(self) -> dict[str, Problem]:
        """By task."""
        return self._monitor.problems(self._visible_pods())

    def logs(self, stage: str | None = None, lines: int | None = None) -> dict[str, str]:
        """The log of each pod, by its name, oldest first."""
        task = stage and task_name(stage)
        found = {name: log.text for name, log in self._saved().items() if task in (None, log.task)}
        for name, log in self._read(self._pods(), task, _SAVED_LINES if lines else None).items():
            found[name] = log.text or found.get(name, "")
        return {
            name: "".join(text.splitlines(keepends=True)[-lines if lines else 0 :])
            for name, text in found.items()
        }

    def stop(self) -> None:
        try:
            if logs := self._read(self._visible_pods(), None, _SAVED_LINES):
                saved = SavedLogs(handle=self.handle, pods=self._saved() | logs)
                self.store.storage.write(self._saved_key, saved.encode())
        finally:
            self.engine.stop(self.handle)
        if self.store.runs.is_cancelled(self.run.name):
            record_failure(self.store, self.run.name, {}, "")

    def _is_stuck(self, state: RunState, problems: dict[str, Problem]) -> bool:
        """Whether a pod will never start, and the engine would go on waiting for it."""
        if self.run.engine == "kubernetes":  # Its driver sees to every pod but its own.
            problems = {task: p for task, p in problems.items() if task == DRIVE}
        elif any(record.status == "running" for record in state.records.values()):
            return False
        return any(p.is_waiting and (p.is_fatal or self.run.is_late) for p in problems.values())

    def _read(self, pods: list[Document], task: str | None, lines: int | None) -> dict[str, PodLog]:
        """KFP's driver pods have no task of ours. Only one that failed has anything to say."""
        logs = {}
        for pod in pods:
            name, own = pod["metadata"]["name"], pod["metadata"]["labels"].get(TASK_LABEL, "")
            if task in (None, own) and (own or pod["status"].get("phase") == "Failed"):
                logs[name] = PodLog(task=own, text=own_lines(self.namespace.log(name, lines)))
        return logs

    def _saved(self) -> dict[str, PodLog]:
        try:
            content = self.store.storage.read(self._saved_key)
        except FileNotFoundError:
            return {}
        saved = SavedLogs.parse(content, f"{self.store.uri}/{self._saved_key}")
        return saved.pods if saved.handle == self.handle else {}

    def _pods(self) -> list[Document]:
        return self.namespace.pods(selectors(self.run.engine, self.handle))

    def _visible_pods(self) -> list[Document]:
        """A Kubeflow user may have a token for its API and no access to the cluster itself."""
        with suppress(*[ResladderError] if self.run.engine == "kfp" else []):
            return self._pods()
        return []


def explain_waits(store: Store, state: RunState) -> RunState:
    """The same state, in which each stage that waits for a pod says why, if the cluster tells."""
    if state.status not in ("pending", "running"):
        return state
    with suppress(ResladderError):
        run = ClusterRun(store, state.run)
        causes = {task: problem.cause for task, problem in run.problems().items()}
        # What holds up one of the engine's own tasks holds up every stage that is next.
        tasks = {task_name(name) for name in state.records}
        general = next((f"{t}: {cause}" for t, cause in causes.items() if t not in tasks), "")
        is_given_up = False
        if not causes and state.run.engine != "kfp":  # That would need a token.
            phase, general = run.engine.status(run.handle)
            is_given_up = phase == "failed"
        records = dict(state.records)
        for name, record in state.records.items():
            is_next = all(state.records[n].is_current for n in record.stage.upstream)
            if is_next and record.status == "pending":
                message = causes.get(task_name(name)) or general or "waiting for its pod"
                # If the engine's object was removed, no pod is left to record the stage's loss.
                status = "failed" if is_given_up and record.started else "pending"
                records[name] = record.replace(status=status, message=message)
        return replace(state, records=records)
    return state
