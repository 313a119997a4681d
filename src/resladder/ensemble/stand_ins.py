"""Made-up features for a net's classes, for when its last layer is all that is left of them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from resladder.heads.features import MOST_KEPT, Features
from resladder.models.classifier import Classifier

_PER_CLASS = 200
_MOST_LEAD = 4.0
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

    A row's logits are shuffled, and the largest goes to that class with an added lead.
    """
    generator = torch.Generator().manual_seed(seed)
    weight_KD, classes = layer.weight.cpu(), layer.out_features
    labels_N = torch.arange(classes).repeat(max(2, min(_PER_CLASS, MOST_KEPT // 2 // classes)))
    values_ND = others.values_ND[torch.randint(len(others), labels_N.shape, generator=generator)]
    logits_NK = F.linear(values_ND, weight_KD, None if layer.bias is None else layer.bias.cpu())

    is_label_NK = F.one_hot(labels_N, classes)
    ranks_NK = (torch.rand(logits_NK.shape, generator=generator) + is_label_NK).argsort().argsort()
    leads_N1 = _MOST_LEAD * torch.rand(len(labels_N), 1, generator=generator)
    change_NK = logits_NK.sort().values.gather(1, ranks_NK) + leads_N1 * is_label_NK - logits_NK
    # Only differences between logits matter, and training leaves their common part at random.
    inverse_DK = torch.linalg.pinv(weight_KD - weight_KD.mean(0), rtol=1e-3)
    return Features((values_ND + change_NK @ inverse_DK.T).half().float(), labels_N, others.widths)
