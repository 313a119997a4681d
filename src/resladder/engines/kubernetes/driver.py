"""The driver of the kubernetes engine. It keeps no state, so a restarted one simply goes on."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from resladder.engines.client import Missing, Namespace, Taken
from resladder.engines.gates import Gate
from resladder.engines.kubernetes.jobs import JOBS, job_status, stage_job
from resladder.engines.launch import Launch, Target
from resladder.engines.names import literal
from resladder.engines.pods import DRIVER_LABEL, TASK_LABEL, Document, Task
from resladder.engines.problems import TIMED_OUT, PodMonitor, Problem
from resladder.errors import BadInput, RunFailed
from resladder.experiment.specs import Stage
from resladder.runtime.reuse import settle
from resladder.store import Store
from resladder.store.records import PAST_DEADLINE, Run, StageRecord, now

_POLL_SECONDS = 0.3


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
        self.finished = set(run.kept)
        self.failed: dict[str, str] = {}
        self.passed: set[str | None] = {None}
        """The gates that no longer hold their stages back."""

    def drive(self) -> None:
        """Stages that do not depend on a failed one still run."""
        self._take_stock()
        while self._ready():
            if self.store.runs.is_cancelled(self.run.name):
                raise RunFailed(f"{self.run.name!r} was cancelled")
            if not self._reconcile():
                time.sleep(_POLL_SECONDS)
        if self.failed:
            raise RunFailed("\n".join(f"{name}: {cause}" for name, cause in self.failed.items()))

    def _ready(self) -> list[Stage]:
        unsettled = (s for s in self.run.stages if s.name not in self.finished | self.failed.keys())
        return [stage for stage in unsettled if self.finished >= set(stage.upstream)]

    def _take_stock(self) -> None:
        """Record the stages that are skipped, and note all that have finished."""
        settle(self.store, self.run)
        for name, record in self.store.runs.state(self.run.name).records.items():
            if record.is_current and name not in self.finished:
                self.finished.add(name)
                self.say(f"{name}: {record.status}")

    def _reconcile(self) -> bool:
        """Start each task that is ready, and note how the started ones stand. Says if any ended."""
        selector = f"{DRIVER_LABEL}={self.job}"
        jobs = {j["metadata"]["labels"][TASK_LABEL]: j for j in self.namespace.find(JOBS, selector)}
        problems = self.monitor.problems(self.namespace.pods([selector]))
        ended = {*self.finished, *self.failed}
        for gate in self.launch.gates:
            is_due = ended >= set(gate.after) and gate.name not in self.passed
            if is_due and not self._holds(gate, jobs.get(gate.name), problems.get(gate.name)):
                self.passed.add(gate.name)
        for stage in self._ready():
            task = self.launch.stage_task(stage, literal(self.run.name))
            job, problem = jobs.get(task.name), problems.get(task.name)
            stored = self.store.runs.read_stage(self.run.name, stage.name)
            record = stored or StageRecord(stage=stage)
            # The record shows success a few seconds before the Job does.
            if record.is_current:
                self._take_stock()
                return True
            if job is None:
                if task.gate in self.passed and (refusal := self._start(task)):
                    self._fail(record, refusal)
            elif problem and problem.is_fatal:
                self._fail(record, problem.cause)
                self._remove(job)
            elif (status := job_status(job)).phase != "running":
                self._fail(record, self._cause(record, status.message))
            elif problem and self.reported.get(stage.name) != problem.cause:
                self.reported[stage.name] = problem.cause
                self.say(f"{stage.name}: {problem.cause}")
        return False

    def _holds(self, gate: Gate, job: Document | None, problem: Problem | None) -> bool:
        """A gate only saves pods. If it fails, its stages start, and meet the cause themselves."""
        if not any(stage in gate.guards for stage in self._ready()):
            return True
        if job is None:
            return not self._start(self.launch.gate_task(gate, literal(self.run.name)))
        if problem and problem.is_fatal:
            self._remove(job)
            return False
        return job_status(job).phase == "running"

    def _remove(self, job: Document) -> None:
        with suppress(Missing):
            self.namespace.delete(JOBS, job["metadata"]["name"])

    def _seconds_left(self) -> int | None:
        spent = (now() - self.run.created).total_seconds()
        return max(0, math.ceil(self.deadline - spent)) if self.deadline else None

    def _start(self, task: Task) -> str | None:
        """Gives the reason if the task cannot start."""
        if (left := self._seconds_left()) == 0:
            return PAST_DEADLINE
        try:
            with suppress(Taken):
                self.namespace.create(JOBS, stage_job(self.launch, task, self.job, self.uid, left))
        except BadInput as refusal:
            return str(refusal)
        return None

    def _cause(self, record: StageRecord, job_message: str) -> str:
        """Why a stage's Job ended without a result."""
        if job_message.startswith("DeadlineExceeded"):
            left = self._seconds_left()
            # A Job's start is recorded in whole seconds, so it may end up to one early.
            is_late = left is not None and left <= 1
            return PAST_DEADLINE if is_late else TIMED_OUT
        if record.status == "failed":
            return record.message
        return job_message or "its pod left no result"

    def _fail(self, record: StageRecord, cause: str) -> None:
        self.failed[record.stage.name] = cause
        self.store.runs.write_stage(self.run.name, record.replace(status="failed", message=cause))
