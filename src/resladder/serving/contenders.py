"""Setting two runs' models side by side, on stored images that neither learned from."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from resladder.analysis.pairing import ANSWERS, NO_CLASS, Answers, Pairs, renamed
from resladder.data.database import StoredDataset
from resladder.data.labels import match_classes
from resladder.errors import DamagedArtifact
from resladder.experiment.refit import Refit
from resladder.labels.sets import NO_LABEL
from resladder.labels.text import Names, by_name
from resladder.runs.results import Results
from resladder.scratch import scratch_folder
from resladder.serving.loading import load_model
from resladder.serving.predictor import Predictor
from resladder.store.artifacts import Artifact

_RETENTION = "retention.npz"


@dataclass(frozen=True)
class Contender:
    """The model of a run's arm, or of its default arm."""

    results: Results
    arm: str | None = None

    @cached_property
    def model(self) -> Artifact:
        return self.results.model_artifact(self.arm)

    @cached_property
    def predictor(self) -> Predictor:
        return load_model(self.results, self.arm)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        listed = json.loads(self.model.read("model.json"))["blueprint"].get("classes")
        return tuple(listed or self.predictor.classes)

    @cached_property
    def answers(self) -> Answers:
        """On its own test split. A run that did not keep them is scored again."""
        evaluation = self._artifact(self.results.trial(self.arm).evaluation)
        if evaluation and ANSWERS in evaluation.manifest.files:
            return Answers.of(np.load(io.BytesIO(evaluation.read(ANSWERS))))
        return self._score(self)

    def guesses(self, images: Answers, owner: "Contender") -> Names:
        """For images of `owner`'s test split. The net runs only if a guess is not at hand."""
        known = self.answers
        if owner is not self and not np.isin(images.identities, known.identities).all():
            known = self._score(owner) + known
        return known.guesses_for(images.identities)

    def retention(self) -> tuple[Pairs, Pairs]:
        """Its parent's and its own held-out answers after `learn`: on old images, and on new."""
        if _RETENTION not in self.model.manifest.files:
            return Pairs.none(), Pairs.none()
        rows = np.load(io.BytesIO(self.model.read(_RETENTION)))
        labels = np.array([*self.classes, NO_LABEL])[rows["labels"]]
        pairs = Pairs(rows["groups"], labels, rows["before"], rows["after"])
        return pairs[~rows["is_new"]], pairs[rows["is_new"]]

    def is_child_of(self, other: "Contender") -> bool:
        return self.model.manifest.inputs.get("model") == other.model.address

    def only_renames(self, other: "Contender") -> bool:
        """Whether it is `other` with new names for its classes, and so answers as that does."""
        made = self.model.manifest
        is_unchanged = "dataset" not in made.inputs and "retention" not in made.metrics
        return self.is_child_of(other) and bool(made.spec.get("refit")) and is_unchanged

    def ancestry(self) -> Iterator["Contender"]:
        """Itself, and then the runs that it began from, as far as the store has them."""
        store, contender, passed = self.results.store, self, {self.results.name}
        yield self
        while (parent := contender.results.state.run.parent) and parent not in passed:
            if not store.runs.find(parent):
                return
            passed.add(parent)
            contender = Contender(Results.read(store, parent))
            if contender.results.status == "succeeded":
                yield contender

    def naming(self, other: "Contender") -> Callable[[Names], Names]:
        """Gives this model's names for `other`'s classes, after the renames and removals since."""
        refits, model = [], self.model
        with suppress(DamagedArtifact):
            while model.address != other.model.address and "model" in model.manifest.inputs:
                refits.append(Refit.model_validate(model.manifest.spec.get("refit") or {}))
                model = self.results.store.artifacts.open(model.manifest.inputs["model"])

        def name_of(name: str) -> str:
            for refit in reversed(refits):
                name = refit.name_of(name) or NO_CLASS
            return name and match_classes([name], self.classes)[0][name]

        return partial(renamed, name_of=name_of)

    def _artifact(self, stage: str) -> Artifact | None:
        record = self.results.state.records.get(stage)
        with suppress(DamagedArtifact):
            if record and record.is_current and record.artifact:
                return self.results.store.artifacts.open(record.artifact)
        return None

    def _score(self, owner: "Contender") -> Answers:
        """On `owner`'s test split, unless that is gone, or would put this model at a loss."""
        if dataset := owner._artifact("dataset"):
            with scratch_folder() as scratch, suppress(DamagedArtifact):
                stored = StoredDataset(partial(dataset.fetch, folder=scratch))
                described = stored.description
                if described.counts.get("test") and (
                    max(dataset.manifest.spec["sizes"]) >= self.predictor.size
                    and described.fit == self.predictor.card.fit
                ):
                    return Answers.of(self.predictor.evaluate_stored(stored, "test")["per_image"])
        return Answers.none()


def pair(first: Contender, second: Contender, images: Answers, owner: Contender) -> Pairs:
    """Both models on some of `owner`'s test images, with classes named as `second` names them."""
    if not len(images):
        return Pairs.none()
    labelled = replace(images, labels=second.naming(owner)(images.labels))
    earlier = second.naming(first)(first.guesses(images, owner))
    return Pairs.of(labelled, earlier, second.guesses(images, owner))


def on_both_test_splits(first: Contender, second: Contender) -> Pairs:
    """Each image counts once. One that the two runs label differently is left out.

    Runs of `learn` may have no test split, and are then compared as the gate compares them.
    """
    if set(first.classes).isdisjoint(second.classes):
        return Pairs.none()
    ours, theirs = first.answers, second.answers
    if not (len(ours) or len(theirs)):
        return for_the_gate(first, second)[0]
    relabelled = replace(theirs, guesses=theirs.labels).guesses_for(ours.identities)
    agreed = ours[(relabelled == NO_CLASS) | (relabelled == second.naming(first)(ours.labels))]
    others = theirs[~np.isin(theirs.identities, ours.identities)]
    return pair(first, second, agreed, first) + pair(first, second, others, second)


def for_the_gate(live: Contender, candidate: Contender) -> tuple[Pairs, str]:
    """The images to judge a candidate on, and where they are from.

    The candidate's own labels may be what is wrong with it. So they count only for classes that
    it adds, or if there is nothing else.
    """
    known = candidate.naming(live)(np.array(live.classes))
    owner = next((run for run in live.ancestry() if len(run.answers)), live)
    old, new = candidate.retention() if candidate.is_child_of(live) else (Pairs.none(),) * 2
    if len(old) <= len(owner.answers) and len(pairs := pair(live, candidate, owner.answers, owner)):
        own = candidate.answers
        is_added_N = np.zeros(len(own), bool)
        for name, has_N in by_name(own.labels):
            is_added_N |= has_N & (name not in known)
        added = own[is_added_N & ~np.isin(own.identities, owner.answers.identities)]
        return pairs + pair(live, candidate, added, candidate), f"{owner.results.name}'s test split"
    if len(old):
        return old + new[
            ~np.isin(new.labels, [*known, NO_LABEL])
        ], "the kept images, each held out in turn"
    pairs = pair(live, candidate, candidate.answers, candidate)
    return pairs, f"{candidate.results.name}'s test split"
