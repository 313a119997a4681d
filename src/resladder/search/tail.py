"""A timm net's last layers as a net of their own, which trains on the earlier layers' outputs."""

from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import Tensor, nn

from resladder.models.classifier import Classifier

_TRAINED_SHARE = 0.25


class Tail(Classifier):
    """It takes what `inputs` gives. It shares its parameters with the whole net."""

    body: nn.Sequential

    def __init__(self, whole: Classifier, layers: list[nn.Module]) -> None:
        nn.Module.__init__(self)
        parts: Any = whole.body
        self.blueprint = whole.blueprint
        self.body = nn.Sequential(*layers, _Pooling(parts.backbone), parts.head)
        self._run_whole = whole.forward

    @classmethod
    def split(cls, whole: Classifier, example_NCHW: Tensor) -> Self | None:
        """None unless the net ends in a plain chain of layers, which is checked on the example."""
        backbone = getattr(whole.body, "backbone", None)
        if not hasattr(backbone, "forward_head"):
            return None
        layers = _layers_in_order(backbone, whole.prepare(example_NCHW))
        weighted = [at for at, layer in enumerate(layers) if any(True for _ in layer.parameters())]
        tail = cls(whole, layers[weighted[-max(1, round(_TRAINED_SHARE * len(weighted)))] :]).eval()
        try:
            with torch.no_grad():
                found = tail.body[:-1](tail.inputs(example_NCHW))
                expected = backbone(whole.prepare(example_NCHW))  # type: ignore[misc]
        except (RuntimeError, TypeError):
            return None
        return tail if torch.allclose(found, expected, atol=1e-3) else None

    @torch.no_grad()
    def inputs(self, images_NCHW: Tensor) -> Tensor:
        """The output of the frozen layers."""

        def stop(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
            raise _Reached(arguments[0])

        with self.body[0].register_forward_pre_hook(stop):
            try:
                self._run_whole(images_NCHW)
            except _Reached as reached:
                return torch.as_tensor(reached.args[0])
        raise RuntimeError("the net did not call its last layers")

    def forward(self, images_NCHW: Tensor) -> Tensor:
        logits: Tensor = self.body(images_NCHW.float())
        return logits


class _Reached(Exception):
    """Ends a forward pass early."""


class _Pooling(nn.Module):
    """The backbone's own way from its last map to a vector. Its parameters stay as they are."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.pool = backbone.forward_head

    def forward(self, x: Tensor) -> Tensor:
        pooled: Tensor = self.pool(x)
        return pooled


@torch.no_grad()
def _layers_in_order(backbone: Any, x: Tensor) -> list[nn.Module]:
    def outermost() -> Iterator[nn.Module]:
        for child in backbone.children():
            yield from child if isinstance(child, nn.Sequential | nn.ModuleList) else [child]

    called: list[nn.Module] = []
    hooks = [
        layer.register_forward_pre_hook(lambda layer, _: called.append(layer))
        for layer in outermost()
    ]
    backbone.forward_features(x)
    for hook in hooks:
        hook.remove()
    return called
