"""The driver of the kubernetes engine. It keeps no state, so a restarted one simply goes on."""

import time
from collections.abc import Callable
from contextlib import suppress

from resladder.engines.client import Missing, Namespace, Taken
from resladder.engines.kubernetes import DRIVER_LABEL, JOBS, job_phase, stage_job
from resladder.engines.launch import Launch, Target, literal, task_name
from resladder.engines.pods import TASK_LABEL
from resladder.engines.troubles import Troubles
from resladder.errors import BadInput, RunFailed
from resladder.experiment.specs import Stage
from resladder.store import Store
from resladder.store.records import Run, StageRecord

_POLL_SECONDS = 0.3
_JOB_FAILURES = {
    "DeadlineExceeded": "it ran past its timeout_seconds",
    "BackoffLimitExceeded": "it failed on every try",
}


class Driver:
    def __init__(
        self, store: Store, run: Run, job: str, uid: str, say: Callable[[str], None]
    ) -> None:
        self.store, self.run, self.job, self.uid, self.say = store, run, job, uid, say
        self.launch = Launch(run, store.uri, Target.of(run))
        self.namespace = Namespace(self.launch.target.namespace)
        self.troubles = Troubles()
        self.noted: dict[str, str] = {}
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
            self._look()
            time.sleep(_POLL_SECONDS)
        if self.failed:
            raise RunFailed("\n".join(f"{name}: {cause}" for name, cause in self.failed.items()))

    def _ready(self) -> list[Stage]:
        unsettled = (s for s in self.run.stages if s.name not in self.finished | self.failed.keys())
        return [stage for stage in unsettled if self.finished >= set(stage.upstream)]

    def _look(self) -> None:
        selector = f"{DRIVER_LABEL}={self.job}"
        jobs = {j["metadata"]["labels"][TASK_LABEL]: j for j in self.namespace.find(JOBS, selector)}
        troubles = self.troubles.among(self.namespace.pods([selector]))
        for stage in self._ready():
            job, trouble = jobs.get(task_name(stage.name)), troubles.get(task_name(stage.name))
            record = self.store.runs.read_stage(self.run.name, stage.name) or StageRecord(
                stage=stage
            )
            phase, reason = job_phase(job) if job else ("running", "")
            # The record says so a few seconds before the Job does.
            if record.is_current:
                self.finished.add(stage.name)
                self.say(f"{stage.name}: {record.status}")
            elif job is None:
                self._start(record)
            elif trouble and trouble.is_final:
                self._fail(record, trouble.cause)
                with suppress(Missing):
                    self.namespace.delete(JOBS, job["metadata"]["name"])
            elif phase != "running":
                own = record.message if record.status == "failed" else ""
                self._fail(record, own or _JOB_FAILURES.get(reason, "its pod left no result"))
            elif trouble and self.noted.get(stage.name) != trouble.cause:
                self.noted[stage.name] = trouble.cause
                self.say(f"{stage.name}: {trouble.cause}")

    def _start(self, record: StageRecord) -> None:
        task = self.launch.stage_task(record.stage, literal(self.run.name))
        try:
            with suppress(Taken):
                self.namespace.create(JOBS, stage_job(self.launch, task, self.job, self.uid))
        except BadInput as refusal:
            self._fail(record, str(refusal))

    def _fail(self, record: StageRecord, cause: str) -> None:
        self.failed[record.stage.name] = cause
        self.store.runs.write_stage(self.run.name, record.replace(status="failed", message=cause))
