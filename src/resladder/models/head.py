"""Heads that classify a net's features."""

import math
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BLOCK = 512
"""Random units come in blocks of this many. It is a power of two."""
_ROWS, _COLUMNS = 16, 32
"""A block as a matrix, on which a Hadamard transform is two small products."""
LIFT = 0.5
"""A constant that joins the features before they are normalised, so that their length counts."""
CONSTANT = 0.5
"""A feature that is the same for every image, and so stands for a bias."""
_MEAN, _DEVIATION = math.sqrt(2 / math.pi), math.sqrt(1 - 2 / math.pi)
"""Of the absolute value of a standard normal number."""


def limit_kernel(cosines_NM: Tensor, curvature: float) -> Tensor:
    """What products of `RandomFeatureHead.expand` tend to as the number of units grows."""
    t = cosines_NM.clamp(-1, 1)
    arc = ((1 - t.square()).sqrt() + t * t.asin() - 1) / (math.pi / 2 - 1)
    return CONSTANT**2 + (1 - curvature) * t + curvature * arc


class RandomFeatureHead(nn.Module):
    """A linear layer on the features and on random functions of them, which approximates a kernel.

    A kernel machine would have to keep its training images' features. This keeps only statistics
    of the whole set, so it can be handed out.
    """

    offset_D: Tensor
    scale_D: Tensor
    signs_BW: Tensor
    curvature: Tensor
    """The share of the kernel that comes from the random units. The rest is linear."""
    weight_PK: Tensor
    bias_K: Tensor
    usual_DR: Tensor
    """The directions in which the training images vary most."""
    hadamard: Tensor

    def __init__(self, width: int, blocks: int, directions: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("offset_D", torch.zeros(width))
        self.register_buffer("scale_D", torch.ones(width))
        self.register_buffer("signs_BW", torch.ones(blocks, (math.ceil(width / BLOCK) + 1) * BLOCK))
        self.register_buffer("curvature", torch.zeros(()))
        self.register_buffer("weight_PK", torch.zeros(width + 2 + blocks * BLOCK, classes))
        self.register_buffer("bias_K", torch.zeros(classes))
        self.register_buffer("usual_DR", torch.zeros(width, directions))
        hadamard = torch.ones(1, 1)
        while len(hadamard) < _COLUMNS:
            hadamard = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), hadamard)
        self.register_buffer("hadamard", hadamard, persistent=False)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Its width, blocks and directions."""
        return len(self.scale_D), len(self.signs_BW), self.usual_DR.shape[1]

    def scaled(self, features_ND: Tensor) -> Tensor:
        return (features_ND - self.offset_D) * self.scale_D

    def expand(self, features_ND: Tensor) -> Tensor:
        """N×P: a constant, the normalised features, and the random units.

        Each block flips the features' signs at random, folds them to `BLOCK` sums and mixes those
        by a Hadamard matrix. That projects them as a Gaussian matrix would, in far fewer bytes.
        """
        unit_ND = F.normalize(F.pad(self.scaled(features_ND), (0, 1), value=LIFT), dim=1)
        # The lift is spread over a block, since the sums are normal only if no term dominates.
        lift_NU = (unit_ND[:, -1:] / BLOCK**0.5).expand(-1, BLOCK)
        padded_NW = torch.cat([F.pad(unit_ND[:, :-1], (0, -len(self.scale_D) % BLOCK)), lift_NU], 1)
        pieces = zip(padded_NW.split(BLOCK, 1), self.signs_BW.split(BLOCK, 1), strict=True)
        folded_NBU = sum(piece_NU[:, None] * signs_BU for piece_NU, signs_BU in pieces)
        folded_NBRC = torch.as_tensor(folded_NBU).unflatten(2, (_ROWS, _COLUMNS))
        units_NM = (self.hadamard[:_ROWS, :_ROWS] @ (folded_NBRC @ self.hadamard)).abs().flatten(1)
        gain = (self.curvature / (len(self.signs_BW) * BLOCK)).sqrt() / _DEVIATION
        linear_ND = F.pad(unit_ND * (1 - self.curvature).sqrt(), (1, 0), value=CONSTANT)
        return torch.cat([linear_ND, (units_NM - _MEAN) * gain], 1)

    def forward(self, features_ND: Tensor) -> Tensor:
        return self.expand(features_ND) @ self.weight_PK + self.bias_K

    def familiarity(self, features_ND: Tensor) -> Tensor:
        """From one for an image that varies only in the usual directions, down towards zero."""
        scaled_ND = self.scaled(features_ND)
        unusual_N = scaled_ND.square().sum(1) - (scaled_ND @ self.usual_DR).square().sum(1)
        return 1 / (1 + unusual_N)


class CascadeHead(RandomFeatureHead):
    """A quick head on the last features answers the easy images, and this one the others.

    The features before those then need to be computed only for the others.
    """

    least_certainty: Tensor
    least_familiarity: Tensor
    """An image is easy if the quick head clears both of these bars."""
    rarity: Tensor
    """How many times more unusual this head finds a typical image than the quick one does."""

    def __init__(
        self, width: int, blocks: int, directions: int, classes: int, quick: RandomFeatureHead
    ) -> None:
        super().__init__(width, blocks, directions, classes)
        self.quick = quick
        for name in ("least_certainty", "least_familiarity", "rarity"):
            self.register_buffer(name, torch.ones(()))

    @classmethod
    def of(cls, whole: RandomFeatureHead, quick: RandomFeatureHead) -> Self:
        """It finds no image easy until its bars are lowered."""
        head = cls(*whole.sizes, len(whole.bias_K), quick)
        head.load_state_dict(head.state_dict() | whole.state_dict())
        return head

    def is_easy(self, logits_NK: Tensor, familiarity_N: Tensor) -> Tensor:
        """By the quick head's own outputs."""
        is_sure_N = logits_NK.softmax(1).amax(1) > self.least_certainty
        return is_sure_N & (familiarity_N >= self.least_familiarity)

    def rescaled(self, familiarity_N: Tensor) -> Tensor:
        """The quick head's familiarity on this one's scale, so that one threshold serves both."""
        return 1 / (1 + self.rarity * (1 / familiarity_N - 1))

    def glance(self, last_NQ: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The quick head's logits and familiarity, and whether they stand."""
        logits_NK, familiarity_N = self.quick(last_NQ), self.quick.familiarity(last_NQ)
        return logits_NK, self.rescaled(familiarity_N), self.is_easy(logits_NK, familiarity_N)

    def study(self, features_ND: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and familiarity from all the features."""
        return super().forward(features_ND), super().familiarity(features_ND)

    def forward(self, features_ND: Tensor) -> Tensor:
        logits_NK, _, is_easy_N = self.glance(features_ND[:, -len(self.quick.scale_D) :])
        return logits_NK.where(is_easy_N[:, None], super().forward(features_ND))

    def familiarity(self, features_ND: Tensor) -> Tensor:
        _, familiarity_N, is_easy_N = self.glance(features_ND[:, -len(self.quick.scale_D) :])
        return familiarity_N.where(is_easy_N, super().familiarity(features_ND))


def squared_distances(points_ND: Tensor, centres_MD: Tensor) -> Tensor:
    lengths_NM = points_ND.square().sum(1, keepdim=True) + centres_MD.square().sum(1)
    return torch.addmm(lengths_NM, points_ND, centres_MD.T, alpha=-2).clamp(min=0)


class KernelHead(nn.Module):
    """The head of format 2 models: Gaussian bumps around training images' features."""

    offset_D: Tensor
    scale_D: Tensor
    centres_MD: Tensor
    weight_MK: Tensor
    bias_K: Tensor

    def __init__(self, width: int, centres: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("offset_D", torch.zeros(width))
        self.register_buffer("scale_D", torch.ones(width))
        self.register_buffer("centres_MD", torch.zeros(centres, width))
        self.register_buffer("weight_MK", torch.zeros(centres, classes))
        self.register_buffer("bias_K", torch.zeros(classes))

    def similarities(self, features_ND: Tensor) -> Tensor:
        """N×M, from one at a centre down to zero far from it."""
        scaled_ND = (features_ND - self.offset_D) * self.scale_D
        return squared_distances(scaled_ND, self.centres_MD).neg().exp()

    def forward(self, features_ND: Tensor) -> Tensor:
        return self.similarities(features_ND) @ self.weight_MK + self.bias_K

    def familiarity(self, features_ND: Tensor) -> Tensor:
        return self.similarities(features_ND).amax(1)
