"""The features stage: one shard of a dataset, as vectors from a net that does not change."""

import time

import numpy as np

from resladder.data.order import Integers
from resladder.data.view import DatasetView
from resladder.experiment.data import Split
from resladder.experiment.specs import FeaturesSpec
from resladder.runtime.budget import Deadline, ctrl_c_noted, interruption
from resladder.runtime.context import Context, Outcome
from resladder.runtime.extraction import open_extractor, pixel_keys, training_order
from resladder.runtime.feature_cache import FeatureCache, table_name
from resladder.training.device import Device


def run(spec: FeaturesSpec, context: Context) -> Outcome:
    started, device = time.monotonic(), Device.choose(spec.loop)
    deadline = None if spec.until is None else Deadline(context, spec.until)
    stored = DatasetView(context.locate("dataset"), spec.holdout)
    extractor = open_extractor(spec, context, stored, device)
    rows = _shard(stored, spec)
    keys = {split: pixel_keys(stored, split) for split in rows}
    wanted = np.concatenate([keys[split][own] for split, own in rows.items()])
    name = table_name(extractor, stored.description)
    cache = FeatureCache(context, name, extractor.depth, wanted, is_fresh=context.is_forced)
    done = cached = cache.count(extractor.depth)
    # However late it is, the head needs an image of every class.
    needed = keys["train"][rows["train"][: len(stored.description.classes) // spec.shards + 1]]

    with ctrl_c_noted(enabled=spec.net is not None) as is_hurried, cache.saved_if_interrupted():
        for split, own in rows.items():
            missing = own[cache.lacks(keys[split][own])]
            for batch in extractor.batches(stored.images(split, spec.size), missing, keys[split]):
                cache.add(batch, spec.loop)
                done += len(batch)
                context.progress(f"{done:,} of {len(wanted):,} images")
                is_late = is_hurried() or (deadline and deadline.left <= 0)
                if is_late and split == "train" and not cache.lacks(needed).any():
                    break
    cache.save()
    metrics = {"images": done, "cached": cached, "train_seconds": time.monotonic() - started}
    used = Device(device.torch, extractor.bfloat16)
    return Outcome(metrics | interruption(is_hurried()), used.describe())


def _shard(stored: DatasetView, spec: FeaturesSpec) -> dict[Split, Integers]:
    """The training images come last, so that they are what a deadline cuts short."""
    counts = stored.description.counts
    scored: list[Split] = ["test", "val"] if spec.test else ["val"]
    rows = {split: np.arange(counts[split]) for split in scored if counts.get(split)}
    rows["train"] = training_order(stored, spec.seed)[: spec.images]
    return {split: own[spec.shard :: spec.shards] for split, own in rows.items()}
