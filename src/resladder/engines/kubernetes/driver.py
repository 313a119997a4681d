"""The driver of the kubernetes engine. It keeps no state, so a restarted one simply goes on."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from resladder.engines.client import Missing, Namespace, Taken
from resladder.engines.kubernetes.jobs import DRIVER_LABEL, JOBS, job_status, stage_job
from resladder.engines.launch import Launch, Target
from resladder.engines.names import literal, task_name
from resladder.engines.pods import TASK_LABEL
from resladder.engines.problems import PodMonitor
from resladder.errors import BadInput, RunFailed
from resladder.experiment.specs import Stage
from resladder.store import Store
from resladder.store.records import Run, StageRecord, now

_POLL_SECONDS = 0.3
_PAST_DEADLINE = "the run passed its deadline. Raise cluster.deadline_seconds"


class Driver:
    def __init__(
        self,
        store: Store,
        run: Run,
        job: str,
        uid: str,
        deadline: int | None,
        say: Callable[[str], None],
    ) -> None:
        """`job` and `uid` identify the driver's own Job. `deadline` is in seconds."""
        self.store, self.run, self.job, self.uid, self.say = store, run, job, uid, say
        self.deadline = deadline
        self.launch = Launch(run, store.uri, Target.of(run))
        self.namespace = Namespace(self.launch.target.namespace)
        self.monitor = PodMonitor()
        self.reported: dict[str, str] = {}
        records = store.runs.state(run.name).records
        self.finished = {
            *run.kept,
            *(name for name, record in records.items() if record.is_current),
        }
        self.failed: dict[str, str] = {}

    def drive(self) -> None:
        """Stages that do not depend on a failed one still run."""
        while self._ready():
            if self.store.runs.is_cancelled(self.run.name):
                raise RunFailed(f"{self.run.name!r} was cancelled")
            self._reconcile()
            time.sleep(_POLL_SECONDS)
        if self.failed:
            raise RunFailed("\n".join(f"{name}: {cause}" for name, cause in self.failed.items()))

    def _ready(self) -> list[Stage]:
        unsettled = (s for s in self.run.stages if s.name not in self.finished | self.failed.keys())
        return [stage for stage in unsettled if self.finished >= set(stage.upstream)]

    def _reconcile(self) -> None:
        """Start each stage that is ready, and note how the started ones stand."""
        selector = f"{DRIVER_LABEL}={self.job}"
        jobs = {j["metadata"]["labels"][TASK_LABEL]: j for j in self.namespace.find(JOBS, selector)}
        problems = self.monitor.problems(self.namespace.pods([selector]))
        for stage in self._ready():
            job, problem = jobs.get(task_name(stage.name)), problems.get(task_name(stage.name))
            stored = self.store.runs.read_stage(self.run.name, stage.name)
            record = stored or StageRecord(stage=stage)
            # The record shows success a few seconds before the Job does.
            if record.is_current:
                self.finished.add(stage.name)
                self.say(f"{stage.name}: {record.status}")
            elif job is None:
                self._start(record)
            elif problem and problem.is_fatal:
                self._fail(record, problem.cause)
                with suppress(Missing):
                    self.namespace.delete(JOBS, job["metadata"]["name"])
            elif (status := job_status(job)).phase != "running":
                self._fail(record, self._cause(record, status.message))
            elif problem and self.reported.get(stage.name) != problem.cause:
                self.reported[stage.name] = problem.cause
                self.say(f"{stage.name}: {problem.cause}")

    def _seconds_left(self) -> int | None:
        spent = (now() - self.run.created).total_seconds()
        return max(0, math.ceil(self.deadline - spent)) if self.deadline else None

    def _start(self, record: StageRecord) -> None:
        if (left := self._seconds_left()) == 0:
            self._fail(record, _PAST_DEADLINE)
            return
        task = self.launch.stage_task(record.stage, literal(self.run.name))
        try:
            with suppress(Taken):
                self.namespace.create(JOBS, stage_job(self.launch, task, self.job, self.uid, left))
        except BadInput as refusal:
            self._fail(record, str(refusal))

    def _cause(self, record: StageRecord, job_message: str) -> str:
        """Why a stage's Job ended without a result."""
        if job_message.startswith("DeadlineExceeded"):
            left = self._seconds_left()
            # A Job's start is recorded in whole seconds, so it may end up to one early.
            is_late = left is not None and left <= 1
            return _PAST_DEADLINE if is_late else "it ran past its timeout_seconds"
        if record.status == "failed":
            return record.message
        return job_message or "its pod left no result"

    def _fail(self, record: StageRecord, cause: str) -> None:
        self.failed[record.stage.name] = cause
        self.store.runs.write_stage(self.run.name, record.replace(status="failed", message=cause))
