"""How training images are varied from one showing to the next."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat

from resladder.schema import Model, Size


class Augmentation(Model):
    """The defaults leave images as they are."""

    flip: bool = False
    """Mirror half of the images left to right, and the other half in the next epoch."""
    flip_vertical: bool = False
    """Mirror half of the images top to bottom."""
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """Move each image by up to this share of its side."""
    crop: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Train on random crops that keep at least this share of an image's area."""
    crop_from: Size | None = None
    """Take the crops from images stored at this size, if it is larger than the rung's."""
    colour: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Change brightness, contrast and saturation by up to this share."""
    mixup: NonNegativeFloat = 0.0
    """Blend pairs of images and their labels, with a weight drawn from Beta(mixup, mixup)."""
    full_at: Size | None = None
    """Below this size, `crop`, `colour` and `mixup` weaken in proportion to the size."""

    def at(self, size: int) -> Self:
        """The settings as they apply to images of this size."""
        if self.full_at is None or size >= self.full_at:
            return self
        strength = size / self.full_at
        return self.replace(
            crop=1 - strength * (1 - self.crop),
            colour=strength * self.colour,
            mixup=strength * self.mixup,
        )

    def scaled(self, scale: float) -> Self:
        sizes = {"crop_from": self.crop_from, "full_at": self.full_at}
        return self.replace(**{name: round(size * scale) for name, size in sizes.items() if size})
