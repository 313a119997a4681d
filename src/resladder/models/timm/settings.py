"""The settings of a net from timm."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from resladder.errors import BadInput
from resladder.models.family import Family, Framed, Weights
from resladder.schema import Count

_USUAL_STRIDE = 32
"""By how much a convolutional net shrinks an image."""


class TimmNet(Framed):
    """A timm backbone under a new head."""

    classifier: ClassVar[str] = "resladder.models.timm.network:TimmClassifier"

    family: Literal["timm"] = "timm"
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    """timm's name for it, such as resnet18.a1_in1k."""
    file: str | None = None
    """A local .safetensors file of its weights, in place of the hub's."""
    pretrained: bool = True
    patch: Count | None = None
    """A transformer's patch size, if not the one that it was trained with."""
    pooling: Literal["mean", "spread"] = "mean"
    """What a kernel head reads of each feature map: its mean, or also its standard deviation."""
    feature_version: SkipJsonSchema[Literal[1, 2]] = 2
    """Heads stored in format 2 have 1: they read the class token of plain ViTs alone."""
    partner: SkipJsonSchema["TimmNet | None"] = None
    """A cheaper net, whose last features a head reads as well. A search sets it."""

    @classmethod
    def from_shorthand(cls, text: str) -> dict[str, Any] | None:
        prefix, _, name = text.partition(":")
        return {"family": "timm", "name": name} if prefix == "timm" else None

    @property
    def weights(self) -> Weights | None:
        return Weights(name=self.name, file=self.file) if self.pretrained else None

    @property
    def patch_size(self) -> int | None:
        """timm names a transformer after its patch size, so planning needs no timm."""
        named = re.search(r"_patch(\d+)_", self.name)
        return self.patch or (int(named[1]) if named else None)

    @property
    def unit(self) -> int:
        return self.patch_size or 1

    @property
    def title(self) -> str:
        return f"{self.name} + {self.partner.name}" if self.partner else self.name

    @property
    def members(self) -> tuple[Family, ...]:
        return (self, self.partner) if self.partner else (self,)

    def paired_with(self, other: Family) -> Self | None:
        is_other = isinstance(other, TimmNet) and other.name != self.name
        return self.replace(partner=other) if is_other else None

    def view(self, size: int) -> str:
        return super().view(size) + (f" + {self.partner.view(size)}" if self.partner else "")

    def at_resolution(self, side: int, size: int) -> Self:
        return super().at_resolution(self.nearest_size(side) if self.patch_size else side, size)

    def for_head(self, *, keeps_detail: bool) -> Self:
        """A map's spread keeps a small detail. A transformer's tends to help at any size."""
        return self.replace(pooling="spread") if keeps_detail or self.patch_size else self

    def reshaped(self, changes: Mapping[str, Any], *, is_first: bool) -> Self:
        others = dict(changes)
        patch = others.pop("patch", self.patch)
        return super().reshaped(others, is_first=is_first).replace(patch=patch)

    def check_size(self, size: int) -> None:
        side, patch = self.side(size), self.unit
        if side % patch:
            raise BadInput(
                f"{self.name} cuts images into {patch} px patches, so it cannot take {side} px. "
                f"The nearest size that it takes is {self.nearest_size(side)}"
            )

    def snug_side(self, side: int) -> int:
        unit = self.patch_size or _USUAL_STRIDE
        return max(1, round(side / unit)) * unit

    def lower_sizes(self, top: int) -> list[int]:
        return sorted({self.nearest_size(size) for size in super().lower_sizes(top)} - {top})

    def nearest_size(self, size: float) -> int:
        unit = self.patch_size or 4
        return max(1, round(size / unit)) * unit
