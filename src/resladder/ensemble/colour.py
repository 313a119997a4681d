"""Nets of grey images among colour ones."""

from resladder.models.colour import for_colour, with_channels

__all__ = ["for_colour", "with_channels"]
