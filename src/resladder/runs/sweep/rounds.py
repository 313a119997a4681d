"""The course of a sweep. Trials climb in groups, a rung a round, and the weak ones stop."""

import hashlib
from collections.abc import Callable, Sequence
from statistics import fmean

from resladder.errors import BadInput, ResladderError
from resladder.experiment import Experiment
from resladder.experiment.sweep import Sweep
from resladder.runs.drafts import Draft, dated_name, new_run
from resladder.runs.sweep import search, trials
from resladder.runs.sweep.summary import SweepResults, describe
from resladder.store import Store
from resladder.store.records import RunState, StageRecord
from resladder.store.sweeps import SweepRecord, SweepTrial

Execute = Callable[[Sequence[Draft]], None]
"""Takes runs to their ends, on any engine. How each ended is read from the store."""
_NAME_BYTES = 150
_IMAGE_FILES = (".lmdb", "-labels.npy")


def run_sweep(
    store: Store,
    experiment: Experiment,
    sweep: Sweep,
    name: str | None,
    execute: Execute,
    say: Callable[[str], None],
) -> SweepResults:
    """Start a sweep, or resume the one of that name. With no name, resume one that is the same."""
    record = _open(store, *trials.prepare(experiment, sweep), name)
    if not record.best_run:
        say(f"{'Resuming' if record.trials else 'Sweep'}: {record.name}")
        record = _Rounds(store, record, execute, say).run()
    return SweepResults(store, record)


def _open(store: Store, base: Experiment, sweep: Sweep, name: str | None) -> SweepRecord:
    def is_same(other: SweepRecord) -> bool:
        searches = (s.model_dump(mode="json", exclude={"trials"}) for s in (other.sweep, sweep))
        return other.experiment == base.written() and next(searches) == next(searches)

    if name and len(name.encode()) > _NAME_BYTES:
        raise BadInput(f"a sweep's name may have at most {_NAME_BYTES} bytes")
    found = (
        store.sweeps.find(name) if name else next(filter(is_same, store.sweeps.unfinished()), None)
    )
    if found and found.trials and not is_same(found):
        raise BadInput(f"a sweep named {name!r} exists, with other settings. Choose another --name")
    if found and found.trials:
        wants_more = sweep.trials > found.sweep.trials
        return found.replace(sweep=sweep, best_run=None if wants_more else found.best_run)
    name = found.name if found else name or dated_name(f"{base.name[:20]}-sweep")
    return SweepRecord(name=name, experiment=base.written(), sweep=sweep)


class _Rounds:
    """The record is saved after every round, and each step follows from the record alone."""

    def __init__(
        self, store: Store, record: SweepRecord, execute: Execute, say: Callable[[str], None]
    ) -> None:
        self.store, self.record, self.execute, self.say = store, record, execute, say
        self.rounds = trials.rounds_in(record)

    def run(self) -> SweepRecord:
        search.propose(self.record.sweep, (), 0)  # Without Optuna, stop before any work.
        self._check_data()
        if self.rounds == 1:
            self.say("warning: this arm has one training stage, so no trial can stop early")
        while group := self._with("climbing") or self._propose() or self._revive():
            self._climb(group)
        finished = search.ranked(self._with("finished"))
        if not finished:
            first = self._with("failed")[0]
            raise BadInput(f"no trial reached the top. Trial {first.number}: {first.message}")
        experiment = trials.trial_experiment(self.record, finished[0].settings)
        best = self._finish(new_run(experiment, f"{self.record.name}-t{finished[0].number}"))
        self._save(best_run=best.run.name)
        return self.record

    def _check_data(self) -> None:
        """Make the dataset once, before any trial. A resumed sweep must find the same one."""
        name = f"{self.record.name}-data"
        name = dated_name(name) if self.store.runs.find(name) else name
        dataset = self._finish(trials.data_draft(self.record, name)).records["dataset"]
        if not dataset.metrics.get("val"):
            raise BadInput(
                "a sweep chooses on the validation split, and this data has none. "
                "Set data.val_share above zero"
            )
        assert dataset.artifact
        files = self.store.artifacts.open(dataset.artifact).manifest.files
        images = [f.sha256 for name, f in sorted(files.items()) if name.endswith(_IMAGE_FILES)]
        digest = hashlib.sha256("".join(images).encode()).hexdigest()
        if self.record.data_digest not in (None, digest):
            raise BadInput(
                f"the images have changed since {self.record.name} began, "
                "so new scores could not be compared with its own. Choose another --name"
            )
        self._save(data_digest=digest)

    def _propose(self) -> list[SweepTrial]:
        sweep, earlier = self.record.sweep, self.record.trials
        count = min(sweep.parallel, sweep.trials - len(earlier))
        new = search.propose(sweep, earlier, count) if count > 0 else []
        self._save(trials=(*earlier, *new))
        return new

    def _revive(self) -> list[SweepTrial]:
        """If every trial that went on has failed, the best that was stopped takes their place."""
        if self._with("finished") or not self._with("stopped"):
            return []
        best = search.ranked(self._with("stopped"))[0]
        trials = (t.replace(status="climbing") if t is best else t for t in self.record.trials)
        self._save(trials=tuple(trials))
        return self._with("climbing")

    def _with(self, status: str) -> list[SweepTrial]:
        return [trial for trial in self.record.trials if trial.status == status]

    def _climb(self, group: list[SweepTrial]) -> None:
        """One round: each trial of the group trains its next rung."""
        at = len(group[0].scores)
        self.say(
            f"Round {at + 1} of {self.rounds}, trial(s) {', '.join(str(t.number) for t in group)}"
        )
        ended, planned = {}, []
        for trial in group:
            try:
                planned.append((trial, *self._draft(trial, at)))
            except BadInput as error:
                ended[trial.number] = trial.replace(status="failed", message=str(error))
        states = self._execute([draft for _, draft, _ in planned])
        seconds = dict(self.record.seconds)
        for (trial, _, scoring), state in zip(planned, states, strict=True):
            trial = trial.replace(runs=(*trial.runs, state.run.name))
            for record in state.records.values():
                if record.is_current and record.artifact and "train_seconds" in record.metrics:
                    seconds[record.artifact] = record.metrics["train_seconds"]
            if state.status == "succeeded":
                score = fmean(_validation_top1(state.records[stage]) for stage in scoring)
                ended[trial.number] = trial.replace(scores=(*trial.scores, score))
            elif isinstance(failure := _failure(state), BadInput):
                ended[trial.number] = trial.replace(status="failed", message=str(failure))
            else:
                raise failure

        every = [ended.get(trial.number, trial) for trial in self.record.trials]
        judged = search.judge(every, self.rounds, self.record.sweep.reduction)
        for trial in (trial for trial in judged if trial.number in ended):
            self.say(f"  {describe(trial)}")
        self._save(trials=tuple(judged), seconds=seconds)

    def _draft(self, trial: SweepTrial, at: int) -> tuple[Draft, list[str]]:
        """The trial's run for one round, and the stages that score it."""
        name = f"{self.record.name}-t{trial.number}-r{at + 1}"
        whole = new_run(trials.trial_experiment(self.record, trial.settings), name)
        scoring = trials.scoring_stages(whole.run.stages)
        # A trial may have more or fewer rungs than the experiment. Its last round is its top.
        last = scoring[-1] if at + 1 == self.rounds else scoring[min(at, len(scoring) - 1)]
        return trials.up_to(whole, last, self.record.name), last

    def _execute(self, drafts: list[Draft]) -> list[RunState]:
        runs = self.store.runs
        self.execute(
            [
                d
                for d in drafts
                if not (runs.find(d.run.name) and runs.state(d.run.name).is_complete)
            ]
        )
        return [runs.state(draft.run.name) for draft in drafts]

    def _finish(self, draft: Draft) -> RunState:
        (state,) = self._execute([draft])
        if state.status != "succeeded":
            raise _failure(state)
        return state

    def _save(self, **changes: object) -> None:
        self.record = self.record.replace(**changes)
        self.store.sweeps.write(self.record)


def _validation_top1(record: StageRecord) -> float:
    metrics = record.metrics
    if "val_top1" not in metrics and metrics.get("split") != "val":
        raise ResladderError(f"{record.stage.name} gave no score on the validation split")
    return float(metrics["val_top1" if "val_top1" in metrics else "top1"])


def _failure(state: RunState) -> ResladderError:
    """Bad input, such as a rate that diverges, is the trial's fault. Anything else is not."""
    failed = [record for record in state.records.values() if record.status == "failed"]
    causes = "; ".join(f"{record.stage.name}: {record.message}" for record in failed)
    if failed and not state.cancelled and all(record.is_bad_input for record in failed):
        return BadInput(causes)
    return ResladderError(
        f"{state.run.name} did not finish ({causes or state.status}). "
        "Give the same command again to resume the sweep"
    )
