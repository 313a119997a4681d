"""Learning a batch by fitting the head again, to the kept features and the new ones together.

The net does not change, so this is joint training on its features: the order of the batches does
not matter, and prediction costs one pass of one net however many there were.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from resladder.ensemble.memory import Memory, Role
from resladder.heads.calibration import calibrate
from resladder.heads.ridge import fit_head
from resladder.models.probe import KernelHead

_MOST_NAMED = 3
_SOURCES = {Role.UNSEEN: "kept features, each left out in turn", Role.TEST: "the old test split"}


@dataclass(frozen=True)
class Refitted:
    head: KernelHead
    before: Memory
    """The rows that are kept, with the earlier model's guesses."""
    after: Memory
    """The same rows, with the new head's."""
    is_new_N: Tensor


@torch.no_grad()
def refit(old: Memory, new: Memory | None, classes: int, seed: int) -> Refitted:
    batch = int(old.batches_N.max()) + 1 if len(old) else 0
    if new:
        old = Memory.join(
            [old.without_copies_of(new), replace(new, batches_N=new.batches_N + batch)]
        )
    memory = old.balanced(seed)
    is_fitted_N = memory.roles_N != Role.TEST
    train = memory[is_fitted_N]
    fitted = fit_head(train.features, classes)
    head, logits_NK = fitted.head, fitted.logits_NK

    # Leave-one-out is too sure of the images that the net was trained on.
    is_fair_N = train.roles_N == Role.UNSEEN
    if not is_fair_N.all() and train.labels_N[is_fair_N].bincount(minlength=classes).min() > 1:
        found = calibrate(logits_NK[is_fair_N], train.labels_N[is_fair_N], torch.ones(classes))
        head.weight_MK, head.bias_K = found.gain * head.weight_MK, found.gain * head.bias_K

    guesses_N = torch.empty_like(memory.guesses_N)
    guesses_N[is_fitted_N] = logits_NK.argmax(1)
    guesses_N[~is_fitted_N] = head(memory.features.values_ND[~is_fitted_N]).argmax(1)
    return Refitted(head, memory, replace(memory, guesses_N=guesses_N), memory.batches_N == batch)


def retention(refitted: Refitted, classes: Sequence[str]) -> dict[str, Any]:
    """Top-1 before and after, on the earlier batches' images and on this one's.

    Only images that the net was not trained on count. A figure with no image to rest on is None.
    """
    memory, labels_N = refitted.before, refitted.before.labels_N
    fitted_K = labels_N[memory.roles_N != Role.TEST].bincount(minlength=len(classes))
    # A class's only image cannot be recognised once it is left out.
    is_judged_N = (memory.roles_N == Role.UNSEEN) & (fitted_K[labels_N] > 1)
    is_judged_N |= memory.roles_N == Role.TEST
    is_old_N = is_judged_N & ~refitted.is_new_N

    def figures(rows_N: Tensor) -> dict[str, Any]:
        count = int(rows_N.sum())
        right = {
            moment: int((state.guesses_N == labels_N)[rows_N].sum()) / count if count else None
            for moment, state in (("before", refitted.before), ("after", refitted.after))
        }
        return right | {"images": count}

    sources = [words for role, words in _SOURCES.items() if role in memory.roles_N[is_judged_N]]
    return {
        "split": ", and ".join(sources) or "no image",
        "old": figures(is_old_N),
        "new": figures(is_judged_N & refitted.is_new_N),
        "old_classes": {
            classes[label]: figures(is_old_N & (labels_N == label))
            for label in labels_N[is_old_N].unique().tolist()
        },
    }


def forgetting_warnings(figures: dict[str, Any], margin: float) -> list[str]:
    old, by_class = figures["old"], figures.get("old_classes", {})
    if not old["images"]:
        return [
            "forgetting cannot be measured: neither old test images nor their features are at hand"
        ]
    if old["before"] - old["after"] <= margin:
        return []
    falls = {name: own["before"] - own["after"] for name, own in by_class.items()}
    worst = "".join(
        ", {!r} from {before:.0%} to {after:.0%}".format(name, **by_class[name])
        for name in sorted(falls, key=lambda name: -falls[name])[:_MOST_NAMED]
        if falls[name] > margin
    )
    return [
        f"top-1 on the old images fell from {old['before']:.1%} to {old['after']:.1%}, by more "
        f"than the margin of {100 * margin:g} points{worst}"
    ]
