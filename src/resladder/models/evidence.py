"""Where in an image a net finds its evidence for a class."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from resladder.errors import BadInput
from resladder.models.classifier import Classifier
from resladder.models.family import Framed

_SIDE = 128


@torch.enable_grad()
def evidence(net: Classifier, images_NCHW: Tensor, classes_N: Tensor) -> Tensor:
    """N square maps of what each place adds to its image's logit, beyond an average place.

    That is each feature map times its gradient, as in HiResCAM, summed over channels and depths.
    """
    maps: list[Tensor] = []

    def keep(_layer: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
        maps.append(output.detach().requires_grad_())
        return maps[-1].clone()  # The next layer may work in place.

    hooks = [layer.register_forward_hook(keep) for layer in net.evidence_layers()]
    try:
        logits_NK = net.eval()(images_NCHW)
    finally:
        for hook in hooks:
            hook.remove()
    if not maps:
        raise BadInput("this net has no feature map, so it cannot show where its evidence lies")
    if net.task.label_sets is None:  # A class is chosen against the others.
        logits_NK = logits_NK - logits_NK.mean(1, keepdim=True)
    gradients = torch.autograd.grad(logits_NK.gather(1, classes_N[:, None]).sum(), maps)
    shape = net.blueprint.net.shape(net.blueprint.size)
    parts = [
        _part(x.detach(), gradient, shape) for x, gradient in zip(maps, gradients, strict=True)
    ]
    return _uncropped(torch.stack(parts).sum(0), net)[:, 0]


def _part(x: Tensor, gradient: Tensor, shape: tuple[int, int]) -> Tensor:
    if x.ndim == 3:  # A transformer's tokens, row by row.
        rows = round((x.shape[1] * shape[0] / shape[1]) ** 0.5)
        x, gradient = (each.mT.reshape(len(x), x.shape[2], rows, -1) for each in (x, gradient))
    gradient = gradient.nan_to_num()  # The spread of a channel that is constant has no slope.
    added_N1HW = ((x - x.mean((2, 3), keepdim=True)) * gradient).sum(1, keepdim=True)
    # By area, so that a coarse map does not outweigh a fine one.
    return F.interpolate(added_N1HW * x[0, 0].numel(), (_SIDE, _SIDE), mode="bilinear")


def _uncropped(maps_N1HW: Tensor, net: Classifier) -> Tensor:
    settings = net.blueprint.net
    if not (isinstance(settings, Framed) and settings.fit == "crop"):
        return maps_N1HW
    margin = round(_SIDE * (settings.elongation - 1) / 2)
    sides = (margin, margin, 0, 0) if settings.aspect > 1 else (0, 0, margin, margin)
    return F.interpolate(F.pad(maps_N1HW, sides), (_SIDE, _SIDE), mode="area")
