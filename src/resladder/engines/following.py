"""A run that is on a cluster, from the user's side: follow it, read its logs, stop it."""

import time
from collections.abc import Callable
from contextlib import suppress

from resladder.engines.client import Namespace
from resladder.engines.failures import record_failure
from resladder.engines.interface import open_engine
from resladder.engines.launch import Target
from resladder.engines.names import task_name
from resladder.engines.pods import TASK_LABEL, Document
from resladder.engines.problems import PodMonitor
from resladder.errors import BadInput, ClusterError, ResladderError, StoreError
from resladder.schema import Document as StoredDocument
from resladder.schema import Model
from resladder.store import Store
from resladder.store.records import Run, StageRecord

_POLL_SECONDS = 0.5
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
        target = Target.of(run).replace(token=token or "")
        self.engine, self.namespace = open_engine(target), Namespace(target.namespace)
        self._saved_key = f"runs/{run.name}/logs.json"

    def wait(self, observe: Callable[[StageRecord], None], say: Callable[[str], None]) -> None:
        """Follow the run until the engine is done with it. The store then says how it ended."""
        monitor, said, last_reply = PodMonitor(), set[str](), time.monotonic()
        stages = {task_name(stage.name): stage.name for stage in self.run.stages}
        while True:
            try:
                phase, message = self.engine.status(self.handle)
                state = self.store.runs.state(self.run.name)
                problems = monitor.problems(self._visible_pods())
            except (ClusterError, StoreError):
                if time.monotonic() - last_reply > _OUTAGE_SECONDS:
                    raise
                time.sleep(10 * _POLL_SECONDS)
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
            fatal = {task: problem.cause for task, problem in problems.items() if problem.is_fatal}
            # The kubernetes driver handles its stages' problems, but it cannot handle its own.
            must_stop = bool(fatal.keys() - stages if self.run.engine == "kubernetes" else fatal)
            if must_stop and phase == "running":
                self.stop()
            if must_stop or phase == "failed":
                reason = f"{self.run.engine} gave up on the run: {message or 'see its logs'}"
                record_failure(self.store, self.run.name, fatal, reason)
                return
            time.sleep(_POLL_SECONDS)

    def logs(self, stage: str | None = None, lines: int | None = None) -> dict[str, str]:
        """The log of each pod, by its name, oldest first."""
        task = stage and task_name(stage)
        found = {
            name: "".join(log.text.splitlines(keepends=True)[-lines if lines else 0 :])
            for name, log in self._saved().items()
            if task in (None, log.task)
        }
        pods = self.namespace.pods(self.engine.pod_selectors(self.handle))
        for name, log in self._read(pods, task, lines).items():
            found[name] = log.text or found.get(name, "")
        return found

    def stop(self) -> None:
        try:
            if logs := self._read(self._visible_pods(), None, _SAVED_LINES):
                saved = SavedLogs(handle=self.handle, pods=self._saved() | logs)
                self.store.storage.write(self._saved_key, saved.encode())
        finally:
            self.engine.stop(self.handle)

    def _read(self, pods: list[Document], task: str | None, lines: int | None) -> dict[str, PodLog]:
        tasks = {p["metadata"]["name"]: p["metadata"]["labels"].get(TASK_LABEL, "") for p in pods}
        return {
            name: PodLog(task=own, text=self.namespace.log(name, lines))
            for name, own in tasks.items()
            if task in (None, own)
        }

    def _saved(self) -> dict[str, PodLog]:
        try:
            content = self.store.storage.read(self._saved_key)
        except FileNotFoundError:
            return {}
        saved = SavedLogs.parse(content, f"{self.store.uri}/{self._saved_key}")
        return saved.pods if saved.handle == self.handle else {}

    def _visible_pods(self) -> list[Document]:
        """A Kubeflow user may have a token for its API and no access to the cluster itself."""
        with suppress(*[ResladderError] if self.run.engine == "kfp" else []):
            return self.namespace.pods(self.engine.pod_selectors(self.handle))
        return []
