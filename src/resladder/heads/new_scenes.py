"""What new scenes should cost a trained net, beyond what its head's folds show.

A fold takes a scene from the head, but the net has learned it. So this is a rule of thumb: the
fewer scenes a class has, the likelier a new one is unlike all of them.
"""

from torch import Tensor

_COST_FROM_SCRATCH, _COST_IF_PRETRAINED = 1.5, 0.45
"""The top-1 that is lost, as a multiple of the share of a class that one scene holds."""
_LARGEST_SCENE, _USUAL_SHARE = 0.5, 0.06
"""Training draws a class together. So a cluster with most of it is no scene, and kinds of thing,
such as the styles of a digit, give up to this share where there are no scenes at all."""


def hidden_cost(
    kin_J: Tensor, strata_J: Tensor, is_learned_J: Tensor, *, is_pretrained: bool
) -> float:
    """In top-1, from the scenes of the images that the net learned and of those held out."""
    in_scene_H, in_class_H = (
        numbers_J.bincount(is_learned_J.float())[numbers_J[~is_learned_J]]
        for numbers_J in (kin_J, strata_J)
    )
    shares_H = in_scene_H / in_class_H.clamp(min=1)
    share = float((shares_H * (shares_H <= _LARGEST_SCENE)).mean())
    cost = _COST_IF_PRETRAINED if is_pretrained else _COST_FROM_SCRATCH
    return cost * max(0.0, share - _USUAL_SHARE)
