"""What `suggest` saves in labels, and how many planted wrong labels the report lists.

    python benchmarks/labelling.py SET... [--seeds 3]

Each SET holds train/ and test/. Both parts work on the features of the net that `suggest` starts
with, under the product's own head. cleanlab takes part if it is installed, with the out-of-fold
logistic regression that its guide prescribes, on the same features.
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

import resladder
from resladder.analysis.metrics import likely_wrong_labels
from resladder.data.database import StoredDataset
from resladder.experiment.data import Data
from resladder.heads.extraction import Extractor
from resladder.heads.features import Features, standardised
from resladder.heads.fitting import apply_head, fit_head
from resladder.labelling.picking import pick
from resladder.labelling.suggestions import FIRST_NET
from resladder.runtime.pretrained import pretrained_net
from resladder.scratch import scratch_folder
from resladder.tasks.single_label import SingleLabel

SIZE, MOST_IMAGES = 112, 1600
ROUNDS, PLANTED = 5, 0.05


def extracted(source: Path, cache: Path) -> list[Features]:
    """The training rows and the test rows."""
    tables = {split: cache / f"{source.name}-{split}.npy" for split in ("train", "test")}
    if not all(table.exists() for table in tables.values()):
        cache.mkdir(parents=True, exist_ok=True)
        net = pretrained_net(FIRST_NET, SIZE)
        with scratch_folder() as folder:
            resladder.build_dataset(Data(source=str(source), limit=MOST_IMAGES), [SIZE], folder)
            stored, extractor = StoredDataset(folder.joinpath), Extractor(net, net.feature_depths)
            for split, table in tables.items():
                keys, images = stored.identities(split), stored.images(split, SIZE)
                rows = Features.join([*extractor.batches(images, np.arange(len(keys)), keys)])
                rows.having(label=stored.labels(split), group=stored.groups(split)).save(table)
    return [*map(Features.open, tables.values())]


def picking(
    pool: Features, test: Features, task: SingleLabel, batch: int, seed: int
) -> list[float]:
    """Top-1 from `ROUNDS` suggested batches, and from as many and twice as many random labels."""

    def top1(rows: torch.Tensor) -> float:
        logits = apply_head(fit_head(pool[rows], task, seed=seed).head, test)
        return float(task.is_right(logits, test.labels_N).float().mean())

    values = standardised(pool.read(), pool.widths)
    labelled = pick(values, None, batch, seed)
    for _ in range(ROUNDS - 1):
        rest = torch.from_numpy(np.setdiff1d(np.arange(len(pool)), labelled))
        margins = task.margins(
            apply_head(fit_head(pool[labelled], task, seed=seed).head, pool[rest])
        )
        labelled = torch.cat([labelled, rest[pick(values[rest], margins, batch, seed)]])
    order = torch.randperm(len(pool), generator=torch.Generator().manual_seed(seed))
    return [top1(labelled), top1(order[: len(labelled)]), top1(order[: 2 * len(labelled)])]


def finding(pool: Features, task: SingleLabel, seed: int) -> list[float]:
    """The share of planted labels in our list and in cleanlab's, each cut to twice their number."""
    rng, labels = np.random.default_rng(seed), pool.labels_N.numpy()
    planted = rng.choice(len(pool), round(PLANTED * len(pool)), replace=False)
    labels[planted] = (labels[planted] + rng.integers(1, task.classes, len(planted))) % task.classes
    fitted = fit_head(pool.having(label=labels), task, seed=seed)
    places = fitted.judged.places_of(pool.index["identity"])
    lists = [likely_wrong_labels(task.confidences(fitted.label_logits_JK[places]).numpy(), labels)]
    if find_spec("cleanlab"):
        from cleanlab.rank import get_label_quality_scores
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import StratifiedKFold, cross_val_predict

        values, folds = (
            standardised(pool.read(), pool.widths),
            StratifiedKFold(shuffle=True, random_state=seed),
        )
        model = LogisticRegression(C=0.01, max_iter=1000)
        scores = cross_val_predict(model, values, labels, cv=folds, method="predict_proba")
        lists.append(get_label_quality_scores(labels, scores).argsort())
    return [np.isin(planted, rows[: 2 * len(planted)]).mean() for rows in lists]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--batch", type=int, default=40)
    parser.add_argument("--cache", type=Path, default=Path("features"))
    options = parser.parse_args()
    print("| set | suggested | random | twice as many at random | planted: ours | cleanlab |")
    for source in options.sets:
        pool, test = extracted(source, options.cache)
        task = SingleLabel(int(pool.labels_N.max()) + 1)
        runs = [
            [*picking(pool, test, task, options.batch, seed), *finding(pool, task, seed)]
            for seed in range(options.seeds)
        ]
        print(f"| {source.name} |", *(f"{mean:.1%} |" for mean in np.mean(runs, 0)), flush=True)


if __name__ == "__main__":
    main()
