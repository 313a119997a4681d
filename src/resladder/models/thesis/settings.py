"""The settings of the thesis's nets, and their shapes at each size."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from resladder.errors import BadInput
from resladder.models.family import Family, Growth, check_grows
from resladder.schema import Count, Model, Share, Size

CONV_SIGMA = 0.01
NAMED_NETS: dict[str, dict[str, Any]] = {
    "net-1": {"convs": [{"filters": 3, "kernel": 2}], "hidden": 128},
    "net-2": {"convs": [{"filters": 6, "kernel": 2}], "hidden": 256},
    "net-3": {"convs": [{"filters": 12, "kernel": 2}], "hidden": 512},
    "net-4": {
        "convs": [
            {"filters": 6, "kernel": 2, "pool": {"size": 2, "stride": 1}},
            {"filters": 16, "kernel": 3, "pool": {"size": 3, "stride": 2}},
        ],
        "hidden": 256,
    },
}


class Pool(Model):
    size: Count
    stride: Count


class Conv(Model):
    """Convolution, ReLU, response normalisation, then max pooling if there is any."""

    filters: Count
    kernel: Count
    pool: Pool | None = None


@dataclass(frozen=True)
class ConvShape:
    kernel: int
    dilation: int
    pool_dilation: int
    pool_padding: int
    side: int


class ThesisNet(Family):
    """Convolutions and one hidden dense layer, described at `base` pixels."""

    classifier: ClassVar[str] = "resladder.models.thesis.network:ThesisClassifier"
    takes_any_size: ClassVar[bool] = False

    family: Literal["thesis"] = "thesis"
    base: Size = 8
    convs: Annotated[tuple[Conv, ...], Field(min_length=1)]
    hidden: Count
    dropout: Share = 0.5

    @classmethod
    def from_shorthand(cls, text: str) -> dict[str, Any] | None:
        return {"family": "thesis", **NAMED_NETS[text]} if text in NAMED_NETS else None

    def reshaped(self, changes: Mapping[str, Any], *, is_first: bool) -> Self:
        others = dict(changes)
        filters = others.pop("filters", before := [conv.filters for conv in self.convs])
        check_grows("filters", before, filters, is_first=is_first)
        convs = zip(self.convs, filters, strict=True)
        net = super().reshaped(others, is_first=is_first)
        return net.replace(convs=tuple(conv.replace(filters=count) for conv, count in convs))

    def check_size(self, size: int) -> None:
        self.shapes(size)

    def cautions(self, below: Self, small: int, large: int, growth: Growth) -> Iterator[str]:
        if not self.upscales_exactly(small, large):
            yield (
                "this net cannot be upscaled exactly, so some predictions will change. "
                f"It is exact by a whole factor from a multiple of {self.base} px."
            )
        if growth.init == "zero" and self != below:
            yield "filters that start at zero get no gradient and stay dead."

    def lower_sizes(self, top: int) -> list[int]:
        return [top // factor for factor in (4, 2) if top % (factor * self.base) == 0]

    def shapes(self, size: int) -> list[ConvShape]:
        """Each layer at `size` pixels.

        The first kernel grows with the image. Later kernels and all pools are dilated instead,
        so position i of a small net's map is position i × factor of the large net's.
        """
        scale = size / self.base
        spacing = max(1, round(scale))
        shapes, side, base_side = [], size, self.base
        for index, conv in enumerate(self.convs):
            kernel = conv.kernel if index else max(1, round(conv.kernel * scale))
            dilation = spacing if index else 1
            side -= (kernel - 1) * dilation
            base_side -= conv.kernel - 1
            padding = 0
            if conv.pool and side > 0:
                # Caffe rounds a pool's output up, which is padding at the far edges.
                base_padding = (conv.pool.size - base_side) % conv.pool.stride
                base_side = (base_side + base_padding - conv.pool.size) // conv.pool.stride + 1
                padding = base_padding * spacing
                side = (side + padding - (conv.pool.size - 1) * spacing - 1) // conv.pool.stride + 1
            if side < 1:
                raise BadInput(
                    f"convs.{index} leaves no feature map at {size} px: "
                    "use a smaller kernel or pool, or a larger size"
                )
            shapes.append(ConvShape(kernel, dilation, spacing, padding, side))
        return shapes

    def upscales_exactly(self, small: int, large: int) -> bool:
        factor, remainder = divmod(large, small)
        return not remainder and all(
            (after.kernel == before.kernel * factor or index > 0)
            and after.side == (before.side - 1) * factor + 1
            for index, (before, after) in enumerate(
                zip(self.shapes(small), self.shapes(large), strict=True)
            )
        )
