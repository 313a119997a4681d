"""The settings of a residual net."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt

from resladder.errors import BadInput
from resladder.models.family import Framed, check_grows
from resladder.schema import Count


class ResNet(Framed):
    """Groups of residual blocks, each entered through a convolution, with pooling between."""

    classifier: ClassVar[str] = "resladder.models.resnet.network:ResNetClassifier"

    family: Literal["resnet"] = "resnet"
    width: Count = 32
    """Channels in the first group. Each later group has twice as many."""
    depth: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1, max_length=7)] = (1, 1, 1)
    """Residual blocks in each group."""
    stride: Annotated[int, Field(ge=1, le=64)] = 2
    """How much the stem shrinks the image."""

    @classmethod
    def from_shorthand(cls, text: str) -> dict[str, Any] | None:
        return {"family": "resnet"} if text == "resnet" else None

    def scaled(self, scale: float) -> Self:
        return self.replace(stride=max(1, round(self.stride * scale)))

    def reshaped(self, changes: Mapping[str, Any], *, is_first: bool) -> Self:
        others = dict(changes)
        width, depth = others.pop("width", self.width), others.pop("depth", self.depth)
        check_grows("width", [self.width], [width], is_first=is_first)
        check_grows("depth", self.depth, depth, is_first=is_first)
        return super().reshaped(others, is_first=is_first).replace(width=width, depth=depth)

    def check_size(self, size: int) -> None:
        if min(self.shape(size)) < 2 * self.stride:
            raise BadInput(f"a stem of stride {self.stride} needs at least {2 * self.stride} px")
