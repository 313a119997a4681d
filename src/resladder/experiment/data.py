"""Where an experiment's images come from, and how they become squares."""

from typing import Literal

from resladder.schema import Count, Model, Seed, Share

Fit = Literal["squash", "crop"]
Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
SAMPLE_DIGITS = "sample:digits"


class Data(Model):
    source: str = ""
    """A folder, a tar or zip archive, an s3:// address, or sample:digits."""
    fit: Fit = "squash"
    """Squash the whole image to a square, or crop its central square."""
    test_share: Share = 0.1
    """The share of each class that becomes the test split, if the source has none."""
    val_share: Share = 0.0
    """The share of each class's training images that becomes `val`, if the source has none."""
    holdout: Share = 0.0
    """Score on this share of the training set instead of the test set. Use it to tune."""
    split_seed: Seed = 0
    limit: Count | None = None
    """Train on at most this many images, taken evenly from the classes."""
    min_classes: Count = 2
    """Refuse a source with fewer classes. With 1, a source also needs no test split."""
    max_damaged: Share = 0.01
    """The share of unreadable images that may be skipped before the stage fails."""
    pixel_range: tuple[float, float] | None = None
    """The values that become black and white in deep and float images. The default is measured."""
    shards: Count = 1
    """Decode in this many stages, which a cluster runs side by side."""
