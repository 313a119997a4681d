"""What a family of networks tells the planner. Nothing here imports torch.

A family is a package with two modules. `settings` holds a `Family`, which an experiment file
fills in, and `network` holds the `Classifier` that is built from it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

from resladder.errors import BadInput
from resladder.schema import Model, Positive, Size

FilterInit = Literal[
    "zero",
    "gaussian",
    "gaussian/10",
    "gaussian/100",
    "gaussian/1000",
    "flip-horizontal",
    "flip-vertical",
    "flip-diagonal",
    "flip-centre",
]
Framing = Literal["squash", "crop", "keep"]
USUAL_SIDE = 224
"""What pretrained nets are made for. More pixels help only where fine detail decides."""


class Growth(Model):
    """How parameters are carried up to a rung."""

    init: FilterInit = "gaussian/100"
    """How added filters start."""
    dense: Literal["zero", "spread"] = "zero"
    """Give new map positions zero weight, or share each old weight among its neighbours."""


class Weights(Model):
    """Pretrained weights: a published model, or a local file of weights for its architecture."""

    FILE: ClassVar[str] = "weights.safetensors"
    """Their file in the artifact of the stage that fetches them."""

    name: str
    file: str | None = None

    @property
    def role(self) -> str:
        """The name of the stage that fetches them, and of the input that they are to others."""
        return f"weights-{self.name}"


class Family(Model):
    """A net's settings. The defaults suit a net that takes any size and never changes shape."""

    classifier: ClassVar[str]
    """module:class of its `Classifier`, as text so that planning does not import torch."""
    takes_any_size: ClassVar[bool] = True
    """One built net accepts images of every size, so it can change size without being rebuilt."""
    has_curvature: ClassVar[bool] = False
    """It can estimate its second derivatives, which Levenberg–Marquardt needs."""

    @classmethod
    def from_shorthand(cls, text: str) -> dict[str, Any] | None:
        """The settings that `net: TEXT` stands for, if it names a net of this family."""
        return None

    @property
    def weights(self) -> Weights | None:
        """The weights that it starts from, or None if it starts from random ones."""
        return None

    @property
    def title(self) -> str:
        return str(self.model_dump()["family"])

    @property
    def members(self) -> tuple["Family", ...]:
        """Itself, and its partner if it has one."""
        return (self,)

    def paired_with(self, other: "Family") -> Self | None:
        """The frozen net that gives another's features after its own, if there can be one."""
        return None

    def side(self, size: int) -> int:
        """The longer side at which its layers see images of `size` pixels."""
        return size

    def shape(self, size: int) -> tuple[int, int]:
        """The height and width at which they see them."""
        return self.side(size), self.side(size)

    def pixels(self, size: int) -> int:
        return math.prod(self.shape(size))

    def longer_side(self, side: int) -> int:
        """Of its view that has as many pixels as a square of this side."""
        return side

    def for_head(self, *, keeps_detail: bool) -> Self:
        """The net with features that suit a kernel head, and may keep a large image's detail."""
        return self

    def view(self, size: int) -> str:
        """How it sees them, in words."""
        height, width = self.shape(size)
        return f"{width} px" if height == width else f"{height}×{width} px"

    def framed(self, aspect: float, fit: Framing) -> Self:
        """The net for images that are `aspect` times as wide as high, if it can frame them."""
        return self

    def scaled(self, scale: float) -> Self:
        """The net for an experiment whose sizes are all multiplied by `scale`."""
        return self

    def at_resolution(self, side: int, size: int) -> Self:
        """The net that sees `size`-pixel images at about `side` pixels, if it can resize them."""
        return self

    def reshaped(self, changes: Mapping[str, Any], *, is_first: bool) -> Self:
        """The net with one rung's `changes`. Only the first rung may make it smaller."""
        for setting in changes:
            raise BadInput(f"{setting} is not a setting of this family of nets")
        return self

    def check_size(self, size: int) -> None:
        """Raise `BadInput` if the net cannot take images of this size."""

    def cautions(self, below: Self, small: int, large: int, growth: Growth) -> Iterator[str]:
        """What is lost when `below`, at `small` pixels, is upscaled to this net at `large`."""
        yield from ()

    def snug_side(self, side: int) -> int:
        """The nearest side of which its strides leave no rows over."""
        return side

    def lower_sizes(self, top: int) -> list[int]:
        """The sizes that an automatic ladder may climb on its way to `top`."""
        return [size for eighths in (4, 5, 6) if (size := top * eighths // 32 * 4) >= 16]


class Framed(Family):
    """A net that pools over positions, so that its input need not be square.

    Images are stored and augmented as squares, whose side is their longer one. Only the net
    gives them their shape back, so an export does that too.
    """

    resolution: Size | None = None
    """The net resizes its input to this side before its layers see it."""
    aspect: Positive = 1.0
    """The images' usual width over their height."""
    fit: Framing = "squash"
    """See them as squares, see their central square, or see them in their own shape."""

    @property
    def elongation(self) -> float:
        return max(self.aspect, 1 / self.aspect)

    @property
    def unit(self) -> int:
        """Each side that it sees is a multiple of this."""
        return 1

    def side(self, size: int) -> int:
        return self.resolution or size

    def at_resolution(self, side: int, size: int) -> Self:
        return self.replace(resolution=None if side == size else side)

    def shape(self, size: int) -> tuple[int, int]:
        long = self.side(size)
        if self.fit != "keep":
            return long, long
        short = max(1, round(long / self.elongation / self.unit)) * self.unit
        return (short, long) if self.aspect > 1 else (long, short)

    def longer_side(self, side: int) -> int:
        return round(side * self.elongation**0.5) if self.fit == "keep" else side

    def view(self, size: int) -> str:
        return super().view(size) + (" of the centre" if self.fit == "crop" else "")

    def framed(self, aspect: float, fit: Framing) -> Self:
        return self.replace(aspect=1.0 if fit == "squash" else aspect, fit=fit)


def check_grows(setting: str, old: Sequence[int], new: Sequence[int], *, is_first: bool) -> None:
    if len(new) != len(old):
        raise BadInput(f"{setting} needs {len(old)} number(s) for this net, not {len(new)}")
    if not is_first and any(after < before for before, after in zip(old, new, strict=True)):
        raise BadInput(f"{setting} cannot shrink from {list(old)} to {list(new)}")
