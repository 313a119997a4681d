"""The families of network that an experiment can name, and their shapes at each size."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt

from resladder.errors import BadInput
from resladder.schema import Count, Model, Share, Size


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


class ThesisNet(Model):
    """Convolutions and one hidden dense layer, described at `base` pixels."""

    family: Literal["thesis"] = "thesis"
    base: Size = 8
    convs: Annotated[tuple[Conv, ...], Field(min_length=1)]
    hidden: Count
    dropout: Share = 0.5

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


class ResNet(Model):
    """Groups of residual blocks, each entered through a convolution, with pooling between."""

    family: Literal["resnet"] = "resnet"
    width: Count = 32
    """Channels in the first group. Each later group has twice as many."""
    depth: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1, max_length=7)] = (1, 1, 1)
    """Residual blocks in each group."""
    stride: Annotated[int, Field(ge=1, le=64)] = 2
    """How much the stem shrinks the image."""


class CustomNet(Model):
    family: Literal["custom"] = "custom"
    factory: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
    """module:function. It is given those of `classes`, `channels` and `size` that it names."""


class LeNet(Model):
    """The Learn++ paper's member: two small convolutions, and a distance for each class."""

    family: Literal["lenet"] = "lenet"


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
    "resnet": {"family": "resnet"},
    "lenet": {"family": "lenet"},
}


def _expand_shorthand(value: Any) -> Any:
    if isinstance(value, str):
        if ":" in value:
            return {"family": "custom", "factory": value}
        if value not in NAMED_NETS:
            raise BadInput(f"{value!r} is not module:factory, nor one of {', '.join(NAMED_NETS)}")
        value = NAMED_NETS[value]
    return {"family": "thesis", **value} if isinstance(value, dict) else value


AnyNet = ThesisNet | ResNet | CustomNet | LeNet
Net = Annotated[
    Annotated[AnyNet, Field(discriminator="family")],
    BeforeValidator(_expand_shorthand, json_schema_input_type=AnyNet | str),
]
