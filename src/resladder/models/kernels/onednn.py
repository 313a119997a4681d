"""Matrix products through oneDNN.

PyTorch's own route on a CPU has half the speed on AMD's newer ones, in float32 and in bfloat16.
On one that has only AVX2 it is the faster by a tenth, and so is kept.
"""

from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

_PAYS_IN_FLOAT32 = torch.backends.cpu.get_cpu_capability() != "AVX2"
_packed: WeakKeyDictionary["Dense", tuple[object, Tensor]] = WeakKeyDictionary()
"""Layers' weights in oneDNN's own layout. They are kept apart, since they cannot be copied."""


def _suits_onednn(x: Tensor) -> bool:
    if not x.is_cpu or torch.compiler.is_compiling() or not torch.backends.mkldnn.is_available():
        return False
    if not x.numel():
        return False
    if x.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return _PAYS_IN_FLOAT32 and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def _linear(x: Tensor, weight_OI: Tensor, bias_O: Tensor | None = None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight_OI, bias_O, "none", [], "")
    return result


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, for a matrix `right` that needs no gradient."""
    is_plain = left.dtype == right.dtype == torch.float32 and not left.requires_grad
    return _linear(left, right.T) if is_plain and _suits_onednn(left) else left @ right


class Dense(nn.Linear):
    """A linear layer. It is an ordinary one off a CPU, in an export, and for a gradient in eval."""

    def forward(self, input: Tensor) -> Tensor:
        is_rounded = input.is_cpu and torch.is_autocast_enabled("cpu")
        x = input.to(torch.get_autocast_dtype("cpu")) if is_rounded else input
        if not _suits_onednn(x) or (torch.is_grad_enabled() and not self.training):
            return super().forward(input)
        bias_O = None if self.bias is None else self.bias.to(x.dtype)
        if self.training:
            output: Tensor = _Product.apply(x, self.weight.to(x.dtype))
            return output if bias_O is None else output + bias_O
        return _linear(x, self._rounded_weight() if is_rounded else self.weight, bias_O)

    def train(self, mode: bool = True) -> Self:
        if mode:  # A fused optimiser may change the weights and not their version.
            _packed.pop(self, None)
        return super().train(mode)

    def _rounded_weight(self) -> Tensor:
        state = self.weight.data_ptr(), self.weight._version
        if self not in _packed or _packed[self][0] != state:
            _packed[self] = state, torch.ops.mkldnn._reorder_linear_weight(self.weight.bfloat16())
        return _packed[self][1]


def use_dense(net: nn.Module) -> None:
    """Make each of a net's plain linear layers a `Dense` one, with the same weights."""
    for layer in net.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = Dense


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight_OI: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight_OI)
        return _linear(x, weight_OI)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, weight_OI = ctx.saved_tensors
        grad_NO, x_NI = grad.reshape(-1, grad.shape[-1]), x.reshape(-1, x.shape[-1])
        for_input, for_weight = ctx.needs_input_grad
        return (
            _linear(grad, weight_OI.T) if for_input else None,
            _linear(grad_NO.T, x_NI.T) if for_weight else None,
        )
