"""What is fitted to a head's held-out scores."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Calibration:
    """Turns a head's raw scores into logits."""

    gain: float | Tensor
    """One for all classes, or one for each."""
    bias_K: Tensor

    def __call__(self, scores_NK: Tensor) -> Tensor:
        return self.gain * scores_NK + self.bias_K
