"""A classifier over every class seen so far that cannot forget: streaming LDA on fixed features.

It keeps one mean a class and one shared scatter matrix. Those are sums, so they are the same
however the images were split into batches.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from resladder.models.colour import with_channels
from resladder.models.resizing import area_matrix

_FILTERS, _KERNEL, _GRID = 64, 5, 4
_LARGEST_SIDE = 32
FEATURES = 2 * _FILTERS * _GRID**2
_SHRINKAGE = 0.01
_TEMPERATURE = 3.0


class Features(nn.Module):
    """Random filters, both signs rectified, averaged over a coarse grid, and square-rooted."""

    filters_OIHW: Tensor
    resize: Tensor
    pool: Tensor

    def __init__(self, size: int, channels: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        filters = torch.randn(_FILTERS, channels, _KERNEL, _KERNEL, generator=generator)
        self.register_buffer("filters_OIHW", (filters - filters.mean((1, 2, 3), True)) / 255)
        side = min(size, _LARGEST_SIDE)
        self.register_buffer("resize", area_matrix(size, side), persistent=False)
        self.register_buffer("pool", area_matrix(side, _GRID), persistent=False)

    def forward(self, images_NCHW: Tensor) -> Tensor:
        images_NCHW = with_channels(images_NCHW, self.filters_OIHW.shape[1])
        x = self.resize @ images_NCHW.float() @ self.resize.T
        x = F.conv2d(x, self.filters_OIHW, padding=_KERNEL // 2)
        signs = [self.pool @ (half.relu() @ self.pool.T) for half in (x, -x)]
        return torch.cat(signs, 1).flatten(1).sqrt()


class Statistics(nn.Module):
    counts_K: Tensor
    means_KD: Tensor
    scatter_DD: Tensor

    def __init__(self, classes: int = 0, features: int = FEATURES) -> None:
        super().__init__()
        self.register_buffer("counts_K", torch.zeros(classes))
        self.register_buffer("means_KD", torch.zeros(classes, features))
        self.register_buffer("scatter_DD", torch.zeros(features, features))

    def add(self, features_ND: Tensor, labels_N: Tensor) -> None:
        new_classes = max(0, int(labels_N.max()) + 1 - len(self.counts_K))
        before_K = F.pad(self.counts_K, (0, new_classes))
        old_means = F.pad(self.means_KD, (0, 0, 0, new_classes))
        added_K = torch.bincount(labels_N, minlength=len(before_K)).float()
        means = torch.zeros_like(old_means).index_add_(0, labels_N, features_ND)
        means /= added_K.clamp(min=1)[:, None]

        self.counts_K = before_K + added_K
        new_share_K = added_K / self.counts_K.clamp(min=1)
        self.means_KD = old_means.lerp(means, new_share_K[:, None])
        within = features_ND - means[labels_N]
        between = (means - old_means) * (before_K * new_share_K).sqrt()[:, None]
        self.scatter_DD += within.T @ within + between.T @ between

    def discriminant(self) -> nn.Linear:
        """Gives the logits of a Gaussian model with one covariance and equal priors."""
        # On the CPU, since `mps` has no float64.
        count, means_KD = int(self.counts_K.sum()), self.means_KD.cpu().double()
        covariance = self.scatter_DD.cpu().double() / count
        # With a handful of images the scatter is near zero, and this becomes nearest-mean.
        ridge = covariance.diagonal().mean() * (_SHRINKAGE + len(covariance) / count / 10)
        covariance.diagonal().add_(ridge + 1e-6)
        weight_KD = torch.cholesky_solve(means_KD.T, torch.linalg.cholesky(covariance)).T
        head = nn.Linear(len(covariance), len(weight_KD))
        bias_K = -(weight_KD * means_KD).sum(1) / 2
        head.load_state_dict({"weight": weight_KD / _TEMPERATURE, "bias": bias_K / _TEMPERATURE})
        return head
