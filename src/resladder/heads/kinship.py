"""Finding images of one scene, such as a shelf from another angle, by their features.

Any class can be cut into clusters, and leaving one out always costs accuracy. A cluster is taken
for a scene only if it stands apart: its images are far nearer to each other than to any other.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from resladder.data.linking import joined
from resladder.data.namesakes import namesakes
from resladder.data.neighbours import Floats, Integers

_WIDTH = 512
_CUTS = (0.3, 0.45, 0.6, 0.75, 0.9)
"""Heights at which a class's tree is cut, as shares of its median squared distance."""
_CLEAR, _FAINT = 1 / 2, 2 / 3
"""In a scene, the squared distance to the nearest member, over that to the nearest stranger."""
_COMMON = 0.05
"""Where this share of the images is in clear scenes, they were taken in series, and faint scenes
count too. How many are clear depends much on the net."""
_LARGE = 0.05
"""A faint cluster with more than this share of the images is a kind of thing, and no scene."""


def find_kin(
    features_ND: Tensor,
    labels_N: Tensor,
    groups_N: Tensor,
    names: Sequence[str] | None,
    common: float = _COMMON,
) -> Tensor:
    """Number each image's scene from zero. No group of `groups_N` is divided.

    The features are standardised, and `names` are the images' paths. Stated or named groups, which
    have negative numbers, are trusted as they are. Faint scenes count if a share of `common`
    is in clear ones.
    """
    labels, groups = labels_N.cpu().numpy(), groups_N.cpu().numpy()
    scenes, free = np.arange(len(labels)), np.flatnonzero(groups >= 0)
    if len(free):
        distances_NN = _distances(features_ND.detach().cpu()[free].float())
        paths = names and [names[row] for row in free.tolist()]
        found = _scenes(distances_NN, labels[free], groups[free], paths, common)
        scenes[free] = len(labels) + found
    numbers = np.unique(joined(groups, scenes), return_inverse=True)[1]
    return torch.from_numpy(numbers).to(labels_N.device)


def _scenes(
    distances_NN: Floats,
    labels: Integers,
    groups: Integers,
    names: Sequence[str] | None,
    common: float,
) -> Integers:
    alone = np.arange(len(labels))
    clear, faint, nearest = alone.copy(), alone.copy(), alone.copy()
    np.fill_diagonal(distances_NN, np.inf)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        if len(rows) < 2:
            continue
        distances_CN = distances_NN[rows]
        within_CC = distances_CN[:, rows]
        pairs = squareform(within_CC, checks=False)
        # Images that are already in one group are no evidence for a larger one.
        within_CC[groups[rows, None] == groups[rows]] = np.inf
        distances_CN[:, rows] = np.inf
        nearest[rows] = rows[within_CC.argmin(1)]
        clear[rows], faint[rows] = rows[_apart(pairs, within_CC, distances_CN.min(1))]

    rows = np.flatnonzero(groups[nearest] != groups)
    if names and (named := namesakes(names, labels, groups, rows, nearest[rows])) is not None:
        return named
    # A look that another class shares, such as that of one camera, gives no label away.
    closest = distances_NN.argmin(1)
    clear = np.where(np.isin(clear, clear[closest[labels[closest] != labels]]), alone, clear)
    are_series = np.mean(np.bincount(clear)[clear] > 1) >= common
    return np.where(are_series & (np.bincount(faint)[faint] <= _LARGE * len(labels)), faint, clear)


def _distances(features_ND: Tensor) -> Floats:
    """Squared distances, after folding the features to `_WIDTH` with random signs."""
    count, width = features_ND.shape
    signs_D = torch.randint(2, (width,), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
    folded_NW = torch.zeros(count, min(width, _WIDTH))
    for part, signs in zip(features_ND.split(_WIDTH, 1), signs_D.split(_WIDTH), strict=True):
        folded_NW[:, : len(signs)].addcmul_(part, signs)
    squares_N = folded_NW.square().sum(1)
    distances_NN = torch.addmm(squares_N, folded_NW, folded_NW.T, alpha=-2)
    return distances_NN.add_(squares_N[:, None]).clamp_(min=0).numpy()


def _apart(pairs: Floats, within_CC: Floats, other_class_C: Floats) -> Integers:
    """The first image of each image's largest cluster that stands apart: clearly, and faintly."""
    tree, usual = linkage(pairs, "average"), np.median(pairs)
    scenes_2C = np.tile(np.arange(len(within_CC)), (2, 1))
    for cut in _CUTS:
        clusters = fcluster(tree, cut * usual, "distance") - 1
        _, firsts, sizes = np.unique(clusters, return_index=True, return_counts=True)
        rows = np.flatnonzero(sizes[clusters] > 1)
        is_member_RC, within_RC = clusters[rows, None] == clusters, within_CC[rows]
        member_R = np.where(is_member_RC, within_RC, np.inf).min(1)
        within_RC[is_member_RC] = np.inf
        stranger_R = np.minimum(within_RC.min(1), other_class_C[rows])
        for scenes_C, ratio in zip(scenes_2C, (_CLEAR, _FAINT), strict=True):
            votes = np.bincount(clusters[rows], member_R < ratio * stranger_R, len(sizes))
            stands_apart = (2 * votes > sizes) & (len(sizes) > 1)
            np.copyto(scenes_C, firsts[clusters], where=stands_apart[clusters])
    return scenes_2C
