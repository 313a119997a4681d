"""What new scenes should cost a trained net, beyond what its head's folds show.

A fold takes a scene from the head, but the net has learned it. So this is a rule of thumb: the
fewer scenes a class has, the likelier a new one is unlike all of them. Scenes are found in the
net's early layers, since training draws a whole class together in the late ones.
"""

from contextlib import ExitStack

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from resladder.data.view import DatasetView
from resladder.heads.extraction import Extractor
from resladder.heads.features import Features, Role, standardised
from resladder.heads.fitting import FittedHead
from resladder.heads.kinship import find_kin

_COST_FROM_SCRATCH, _COST_IF_PRETRAINED = 0.7, 0.2
"""The top-1 that is lost, as a multiple of the share of a class that one scene holds."""
_COMMON = 0.15
"""Early layers put up to a tenth of unrelated images, such as digits, in clear scenes."""
_MOST_IMAGES, _GRID = 2048, 2


def hidden_cost(extractor: Extractor, fitted: FittedHead, stored: DatasetView) -> float:
    """In top-1. The head's images must all be in `stored`'s training split."""
    rows, half = fitted.judged[:_MOST_IMAGES], len(fitted.judged.widths) // 2
    early = rows.down_to(half) if half else _early_maps(extractor, rows, stored)
    strata_N = fitted.task.strata(rows.labels_N)
    values_ND = standardised(early.read(), early.widths)
    kin_N = find_kin(values_ND, strata_N, rows.groups_N, None, _COMMON)
    share = scene_share(kin_N, strata_N, rows.column("role") == Role.TRAINED_ON)
    is_pretrained = extractor.net.trainable.pretrained_parameters()
    return share * (_COST_IF_PRETRAINED if is_pretrained else _COST_FROM_SCRATCH)


def scene_share(kin_N: Tensor, strata_N: Tensor, is_learned_N: Tensor) -> float:
    """Of the learned images of a held-out image's class, the mean share that is in its scene."""
    in_scene_H, in_class_H = (
        numbers_N.bincount(is_learned_N.float())[numbers_N[~is_learned_N]]
        for numbers_N in (kin_N, strata_N)
    )
    return float((in_scene_H / in_class_H.clamp(min=1)).clamp(max=1).mean().nan_to_num())


def _early_maps(extractor: Extractor, rows: Features, stored: DatasetView) -> Features:
    """What the first half of a net's convolutions pass on, on a coarse grid, if it has any."""
    convolutions = [layer for layer in extractor.net.modules() if isinstance(layer, nn.Conv2d)]
    identities = stored.identities("train")
    places = {identity: at for at, identity in enumerate(identities.tolist())}
    wanted = np.array([places[identity] for identity in rows.index["identity"].tolist()])
    images = stored.images("train", extractor.net.blueprint.size)
    maps: dict[nn.Module, Tensor] = {}

    def early(batch: Features) -> Features:
        pooled = (F.adaptive_avg_pool2d(each, _GRID) for each in maps.values())
        parts = [each.reshape(extractor.batch, -1)[: len(batch)] for each in pooled]
        return Features.of(parts) if parts else batch

    with ExitStack() as hooks:
        for layer in convolutions[1 : len(convolutions) // 2 + 1]:
            hook = layer.register_forward_pre_hook(lambda own, x: maps.update({own: x[0]}))
            hooks.callback(hook.remove)
        return Features.join([*map(early, extractor.batches(images, wanted, identities))])
