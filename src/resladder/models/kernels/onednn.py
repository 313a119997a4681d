"""Matrix products through oneDNN.

PyTorch sends float32 products on a CPU to MKL, which has half the speed on AMD's newer ones.
"""

from typing import Any

import torch
from torch import Tensor, nn


def _suits_onednn(x: Tensor) -> bool:
    is_plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_plain and torch.backends.mkldnn.is_available() and not torch.compiler.is_compiling()


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, without a gradient."""
    if not _suits_onednn(left):
        return left @ right
    result: Tensor = torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    return result


class Dense(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and _suits_onednn(input)):
            return super().forward(input)
        output: Tensor = _Product.apply(input, self.weight)
        return output + self.bias


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x_NI: Tensor, weight_OI: Tensor) -> Tensor:
        ctx.save_for_backward(x_NI, weight_OI)
        return product(x_NI, weight_OI.T)

    @staticmethod
    def backward(ctx: Any, grad_NO: Tensor) -> tuple[Tensor, Tensor]:
        x_NI, weight_OI = ctx.saved_tensors
        return product(grad_NO, weight_OI), product(grad_NO.T, x_NI)
