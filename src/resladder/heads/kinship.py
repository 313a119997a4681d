"""Finding images of one scene, such as a shelf from another angle, by their features."""

from collections.abc import Sequence

from torch import Tensor


def find_kin(
    features_ND: Tensor, labels_N: Tensor, groups_N: Tensor, names: Sequence[str] | None
) -> Tensor:
    """Number each image's scene from zero. No group of `groups_N` is divided."""
    kin_N: Tensor = groups_N.unique(return_inverse=True)[1]
    return kin_N
