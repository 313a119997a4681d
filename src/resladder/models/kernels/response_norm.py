"""ReLU and local response normalisation as one operation."""

from typing import Any

import torch
from torch import Tensor, nn

from resladder.models.kernels.onednn import product

WINDOW = 5
ALPHA = 1e-4
BETA = 0.75


class ReluResponseNorm(nn.Module):
    """Equals `local_response_norm(relu(x), 5)`, and overwrites x with relu(x) while training.

    The sum over neighbouring channels is a product with a banded matrix, and the power −¾ is two
    square roots. Both are several times faster than the stock layer's pooling and `pow`.
    """

    band_CC: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        # Made as weights are, from `torch.empty`, so that the check of memory counts it.
        band_CC = torch.empty(channels, channels).fill_(ALPHA / WINDOW)
        band_CC.triu_(-(WINDOW // 2)).tril_(WINDOW // 2)
        self.register_buffer("band_CC", band_CC, persistent=False)

    def forward(self, x_NCHW: Tensor) -> Tensor:
        x_NHWC = x_NCHW.permute(0, 2, 3, 1)
        band_CC = self.band_CC.to(x_NHWC.dtype)
        if self.training and not torch.compiler.is_compiling():
            y_NHWC: Tensor = _Fused.apply(x_NHWC.contiguous(), band_CC)
        else:
            active = x_NHWC.relu()
            inverse_root = (1 + active.square() @ band_CC).rsqrt()
            y_NHWC = active * inverse_root * inverse_root.sqrt()
        return y_NHWC.permute(0, 3, 1, 2)


class _Fused(torch.autograd.Function):
    """The same with its gradient written out, in half the passes over memory of autograd's."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, band: Tensor) -> Tensor:
        # A convolution's gradient does not need its own output, so that may be overwritten.
        active = x.data.relu_()
        total = product(active * active, band)
        total.add_(1)
        gain = total.sqrt()
        gain.mul_(total).rsqrt_()
        ctx.save_for_backward(active, total, gain, band)
        return active * gain

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        active, total, gain, band = ctx.saved_tensors
        direct = grad * gain
        through_total = product((direct * active).div_(total), band)
        direct.addcmul_(active, through_total, value=-2 * BETA)
        return torch.ops.aten.threshold_backward(direct, active, 0), None
