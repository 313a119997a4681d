"""What boosted members would add to the closed-form head that `resladder learn` fits.

    python benchmarks/members.py RUN [--store STORE] [--seeds 3]

RUN is a frozen model from `train` or `learn`. A quarter of its kept features is scored, and the
rest comes in batches, of two classes or at random. On each batch Learn++ boosts linear heads, which
vote. Their votes are also added to the head's confidences. The best of several weights for that is
picked on the scored features themselves, so the gain is an upper bound.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import resladder
from resladder.ensemble.boosting import boost, draw
from resladder.experiment.arms import Learner
from resladder.heads.features import Features, spread
from resladder.heads.fitting import fit_head
from resladder.runtime.kept_features import KEPT
from resladder.tasks.single_label import SingleLabel

RANDOM_BATCHES = 4
VOTE_SHARES = (0.1, 0.25, 0.5, 0.75)


def votes(batch: Features, scored_ND: Tensor, classes: int) -> Tensor:
    """The weighted votes of one batch's members, which sum to one for each image."""
    own_ND = batch.read()
    mean_D, spread_D = own_ND.mean(0), spread(own_ND, batch.widths) * own_ND.shape[1] ** 0.5
    own_ND, scored_ND = ((values - mean_D) / spread_D for values in (own_ND, scored_ND))
    known, labels_N = batch.labels_N.unique(return_inverse=True)

    def member(distribution_N: Tensor) -> tuple[Tensor, Tensor]:
        rows = draw((distribution_N + 1 / len(batch)) / 2, len(batch) * 3 // 4)
        drawn_ND, targets_NK = own_ND[rows], F.one_hot(labels_N[rows], len(known)).float()
        gram_NN = drawn_ND @ drawn_ND.T + 0.3 * torch.eye(len(rows))
        weight_DK = drawn_ND.T @ torch.linalg.solve(gram_NN, targets_NK)
        return weight_DK, (own_ND @ weight_DK).argmax(1)

    composite = boost(labels_N, Learner(members=5), member)
    pairs = zip(composite.members, composite.member_weights, strict=True)
    total_NK = sum(
        say * F.one_hot(known[(scored_ND @ each).argmax(1)], classes) for each, say in pairs
    )
    return total_NK / sum(composite.member_weights)


def measure(features: Features, seed: int) -> Iterator[tuple[str, float]]:
    torch.manual_seed(seed)
    classes, shuffled = int(features.labels_N.max()) + 1, features[torch.randperm(len(features))]
    scored, train = shuffled[: len(features) // 4], shuffled[len(features) // 4 :]
    head = fit_head(train, SingleLabel(classes), seed=seed).head
    confidences_NK = head(scored.read()).softmax(1)

    def top1(scores_NK: Tensor) -> float:
        return float((scores_NK.argmax(1) == scored.labels_N).float().mean())

    yield "the head", top1(confidences_NK)
    splits = {
        "by class": train.labels_N // 2,
        "at random": torch.arange(len(train)) % RANDOM_BATCHES,
    }
    for name, batches_N in splits.items():
        batches = (train[batches_N == number] for number in batches_N.unique())
        each = [votes(batch, scored.read(), classes) for batch in batches]
        votes_NK = torch.stack(each).mean(0)
        mixed = partial(torch.lerp, confidences_NK, votes_NK)
        yield f"{name}: members alone", top1(votes_NK)
        yield f"{name}: head and members", max(top1(mixed(share)) for share in VOTE_SHARES)


def main(run: str, store: str | None, seeds: int) -> None:
    with TemporaryDirectory() as scratch:
        artifact = resladder.read_run(run, store).model_artifact("model")
        features = Features.open(np.load(artifact.fetch(KEPT, Path(scratch))))
    figures = defaultdict(list)
    for seed in range(seeds):
        for name, value in measure(features, seed):
            figures[name].append(value)
    for name, values in figures.items():
        print(f"{name}: {fmean(values):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--store")
    parser.add_argument("--seeds", type=int, default=3)
    main(**vars(parser.parse_args()))
