"""Made-up features for a net's classes, for when its last layer is all that is left of them."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from resladder.heads.features import Features, Role
from resladder.models.classifier import Classifier

_PER_CLASS, _MOST_ROWS = 200, 10_000
_PROJECTIONS = 20
_MOST_LEAD = 16.0
"""A net is surer of its own classes than of strangers, by up to this much in the top logit."""


@torch.no_grad()
def last_layer(net: Classifier, images_NCHW: Tensor) -> nn.Linear | None:
    """The dense layer that turns the net's features into its logits, if there is one."""
    features_ND = torch.cat(net.features(images_NCHW, net.feature_depths), 1)
    logits_NK = net(images_NCHW)
    for layer in net.modules():
        shape = (logits_NK.shape[1], features_ND.shape[1])
        is_candidate = isinstance(layer, nn.Linear) and layer.weight.shape == shape
        if is_candidate and torch.allclose(layer(features_ND), logits_NK, rtol=1e-3, atol=1e-3):
            assert isinstance(layer, nn.Linear)
            return layer
    return None


@torch.no_grad()
def stand_ins(layer: nn.Linear, others: Features, seed: int) -> Features:
    """Other images' features, each moved as little as makes the layer answer with a given class.

    A row's logits are shuffled, and the largest goes to that class with an added lead. Features
    that come from a ReLU stay non-negative.
    """
    generator, classes = torch.Generator().manual_seed(seed), layer.out_features
    count = max(2, min(_PER_CLASS, _MOST_ROWS // classes))
    labels_N = torch.arange(classes).repeat(count)
    # Every class starts from the same images, so that only the move tells them apart.
    rows_N = torch.randint(len(others), [count], generator=generator).repeat_interleave(classes)
    values_ND, layer = others[rows_N].read(), deepcopy(layer).cpu()
    sorted_NK, is_label_NK = layer(values_ND).sort().values, F.one_hot(labels_N, classes)
    ranks_NK = (torch.rand(sorted_NK.shape, generator=generator) + is_label_NK).argsort().argsort()
    leads_N1 = _MOST_LEAD * torch.rand(count, 1, generator=generator).square()
    leads_NK = leads_N1.repeat_interleave(classes, 0) * is_label_NK
    wanted_NK = sorted_NK.gather(1, ranks_NK) + leads_NK

    # Only differences between logits matter, and training leaves their common part at random.
    inverse_DK = torch.linalg.pinv(layer.weight - layer.weight.mean(0), rtol=1e-3)
    is_rectified = bool(values_ND.min() >= 0)
    for _ in range(_PROJECTIONS if is_rectified else 1):
        values_ND = values_ND + (wanted_NK - layer(values_ND)) @ inverse_DK.T
        values_ND = values_ND.relu() if is_rectified else values_ND
    numbers_N = torch.arange(len(labels_N))
    return Features.of(
        [values_ND], identity=numbers_N, label=labels_N, group=numbers_N, role=Role.STAND_IN
    )
