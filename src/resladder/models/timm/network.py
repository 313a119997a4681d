"""A timm backbone under a new head."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Self, cast

import torch
from timm.layers.patch_embed import PatchEmbed
from timm.models import VisionTransformer, group_parameters
from torch import Tensor, nn

from resladder.errors import BadInput
from resladder.models.classifier import PARTNER, PARTNER_DEPTHS, Blueprint, Classifier
from resladder.models.family import Growth
from resladder.models.framing import frame
from resladder.models.kernels.gelu import use_map_gelu
from resladder.models.kernels.onednn import use_dense
from resladder.models.precision import in_float32
from resladder.models.timm.backbone import create_backbone, fit_pretrained, fit_tensors
from resladder.models.timm.settings import TimmNet

_MOST_STAGES, _TRANSFORMER_TAPS = 5, 4
_ABOUT_SIZE = re.compile(r"AssertionError|size|shape", re.IGNORECASE)


class Body(nn.Module):
    def __init__(self, net: TimmNet, size: int, classes: int) -> None:
        super().__init__()
        self.backbone = create_backbone(net, net.side(size))
        use_dense(self.backbone)
        use_map_gelu(self.backbone)
        width = getattr(self.backbone, "head_hidden_size", self.backbone.num_features)
        self.head = nn.Linear(width, classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(x))
        return logits


class TimmClassifier(Classifier):
    """It normalises as the backbone's authors did. A grey image counts as three equal channels."""

    preprocessing = "(images - mean) / spread, resized as net.resolution and net.fit say"
    body: Body
    spread: Tensor

    def __init__(self, blueprint: Blueprint, mean_CHW: Tensor | None = None) -> None:
        super().__init__(blueprint, mean_CHW)
        self.register_buffer("spread", self._configured("std")[None])
        self.tapped = nn.Identity()
        """Each feature map passes through this before it is pooled, so that a hook can see it."""
        patches = getattr(self.body.backbone, "patch_embed", None)
        if isinstance(patches, PatchEmbed):
            self.net.replace(patch=patches.patch_size[0]).check_size(blueprint.size)
        partner = self.net.partner
        self.partner = partner and TimmClassifier(blueprint.replace(net=partner))

    @property
    def net(self) -> TimmNet:
        return cast(TimmNet, self.blueprint.net)

    @property
    def has_attention(self) -> bool:
        """Whether the backbone is a transformer, wholly or in part."""
        marks = ("fused_attn", "num_heads")  # timm's attention layers have one or the other.
        return any(hasattr(layer, mark) for layer in self.body.modules() for mark in marks)

    def build(self) -> Body:
        return Body(self.net, self.blueprint.size, len(self.blueprint.classes))

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        backbone = self.body.backbone
        own = {name: tensor for name, tensor in tensors.items() if not name.startswith(PARTNER)}
        backbone.load_state_dict(fit_pretrained(own, backbone.state_dict()))
        if self.partner:
            others = tensors.keys() - own.keys()
            self.partner.load_pretrained({n.removeprefix(PARTNER): tensors[n] for n in others})

    def centre(self, mean_CHW: Tensor) -> Tensor:
        return self._configured("mean")

    def prepare(self, images_NCHW: Tensor) -> Tensor:
        # Resizing comes first, so that a large image is gone through only once.
        framed = frame(images_NCHW.to(self.mean.dtype), self.net)
        return self.centred(framed.expand(-1, 3, -1, -1)).div_(self.spread)

    def forward(self, images_NCHW: Tensor) -> Tensor:
        with self._refusing_sizes(images_NCHW):
            return super().forward(images_NCHW)

    @property
    def feature_depths(self) -> int:
        return (len(self._tapped_layers) or 1) + self.quick_depths

    @property
    def quick_depths(self) -> int:
        return min(PARTNER_DEPTHS, self.partner.feature_depths) if self.partner else 0

    def features(self, images_NCHW: Tensor, depth: int) -> list[Tensor]:
        """The mean of each tapped layer's map, with a transformer's class token.

        Early layers describe colour and texture, which tell many kinds of photograph apart better
        than the last layer does, at a fraction of its cost. A partner's follow.
        """
        with self._refusing_sizes(images_NCHW):
            parts = self._tap(self.prepare(images_NCHW), self._tapped_layers[:depth])
        return (parts + self.quick_features(images_NCHW))[:depth] if depth > len(parts) else parts

    def quick_features(self, images_NCHW: Tensor) -> list[Tensor]:
        """The partner's, the deepest first and always in float32."""
        if not (partner := self.partner):
            return []
        with in_float32(images_NCHW.device):
            x = partner.prepare(images_NCHW)
            return partner._tap(x, partner._tapped_layers[-PARTNER_DEPTHS:])[::-1]

    @property
    def trainable(self) -> Classifier:
        return self.partner or self

    def take_partner(self, partner: Classifier) -> None:
        self.blueprint = self.blueprint.replace(net=self.net.paired_with(partner.blueprint.net))
        self.partner = cast(TimmClassifier, partner)

    def feature_layers(self) -> Sequence[nn.Module]:
        own = [self.tapped] if self._tapped_layers else self.evidence_layers()
        return [*own, *(self.partner.feature_layers() if self.partner else ())]

    def grow_from(self, small: Self, growth: Growth) -> None:
        self.body.load_state_dict(self.grow_like_weights(small, small.body.state_dict(), growth))

    def grow_like_weights(
        self, small: Self, tensors: Mapping[str, Tensor], growth: Growth
    ) -> dict[str, Tensor]:
        return fit_tensors(tensors, self.body.state_dict())

    def layer_groups(self) -> list[list[str]]:
        backbone = self.body.backbone
        if not hasattr(backbone, "group_matcher"):
            return super().layer_groups()
        groups = group_parameters(backbone, backbone.group_matcher(coarse=False))
        named = [[f"backbone.{name}" for name in group] for _, group in sorted(groups.items())]
        return [*named, [f"head.{name}" for name, _ in self.body.head.named_parameters()]]

    def layer_of(self, parameter: str) -> str:
        """A child of the backbone, or one numbered member of it, such as `backbone.stages.2`."""
        layer = re.match(r"backbone\.\w+(\.\d+)?", parameter)
        return layer[0] if layer else "head"

    def pretrained_parameters(self) -> set[str]:
        names = (name for name, _ in self.body.named_parameters())
        return {name for name in names if self.net.pretrained and name.startswith("backbone.")}

    def _tap(self, x: Tensor, layers: list[int]) -> list[Tensor]:
        backbone = self.body.backbone
        if not layers:
            return [backbone(x)]
        tap = partial(
            backbone.forward_intermediates,
            indices=layers,
            stop_early=True,
            intermediates_only=True,
        )
        if self._reads_class_token:
            tokens = tap(x, norm=True, return_prefix_tokens=True, output_fmt="NLC")
            return [torch.cat([prefix[:, 0], self._pool(rest, (1,))], 1) for rest, prefix in tokens]
        return [self._pool(map_NCHW, (2, 3)) for map_NCHW in tap(x)]

    def _pool(self, x: Tensor, positions: tuple[int, ...]) -> Tensor:
        x = cast(Tensor, self.tapped(x))
        mean = x.mean(positions, keepdim=True)
        if self.net.pooling == "mean":
            return mean.flatten(1)
        return torch.cat([mean.flatten(1), (x - mean).square().mean(positions).sqrt()], 1)

    @property
    def _reads_class_token(self) -> bool:
        backbone = self.body.backbone
        if self.net.feature_version == 1 and not isinstance(backbone, VisionTransformer):
            return False
        options = inspect.signature(backbone.forward_intermediates).parameters
        return "return_prefix_tokens" in options and any(
            name.endswith("cls_token") for name, _ in backbone.named_parameters()
        )

    @contextmanager
    def _refusing_sizes(self, images_NCHW: Tensor) -> Iterator[None]:
        """timm does not list the sizes that a net takes, so the only test is to try one."""
        try:
            yield
        except (AssertionError, RuntimeError, ValueError) as error:
            size = images_NCHW.shape[3]
            own = self.body.backbone.pretrained_cfg["input_size"][-1]
            if self.net.shape(size) == (own, own) or not _ABOUT_SIZE.search(f"{error!r}"):
                raise
            raise BadInput(
                f"net: {self.net.name} cannot take {self.net.view(size)} images. "
                f"It was made for {own} px"
            ) from error

    @property
    def _tapped_layers(self) -> list[int]:
        """Every stage of a convolutional net, or evenly spaced blocks of a transformer."""
        if not hasattr(self.body.backbone, "forward_intermediates"):
            return []
        layers = len(self.body.backbone.feature_info)
        taps = layers if layers <= _MOST_STAGES else _TRANSFORMER_TAPS
        return [layers * (tap + 1) // taps - 1 for tap in range(taps)]

    def _configured(self, statistic: str) -> Tensor:
        return 255 * torch.tensor(self.body.backbone.pretrained_cfg[statistic])[:, None, None]
