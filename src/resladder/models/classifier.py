"""The interface of a built network, which every family implements."""

import pkgutil
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Self

import torch
from torch import Tensor, nn

from resladder.labels.sets import LabelSets
from resladder.models.families import Net
from resladder.models.family import Growth
from resladder.models.growth import flattened_maps, grow_tensors
from resladder.schema import Model
from resladder.tasks import Task, task_of

PIXEL_SPREAD = 64
"""About the standard deviation of natural images on the 0–255 scale."""
PARTNER = "partner."
"""How the names of a partner's pretrained tensors begin."""
PARTNER_DEPTHS = 2
"""How many of its depths a partner adds to a net's own."""
_CPU_BATCHES = {32: 64, 48: 32, 160: 16, 320: 8}
"""For images up to each side. A batch whose maps outgrow the processor's cache is slower."""
_FEWEST_IMAGES = 4
_GPU_FACTOR = 16


class Probe(Model):
    """A head that reads a net's features, in place of the net's own last layer."""

    widths: tuple[int, ...]
    """The length of the feature vector from each depth that it reads, shallowest first."""
    blocks: int = 0
    directions: int = 0
    """The sizes of a `RandomFeatureHead`."""
    quick: tuple[int, int, int] | None = None
    """The width, blocks and directions of a `CascadeHead`'s quick head, if it is one."""
    centres: int = 0
    """The size of a `KernelHead`, which only a format 2 model has."""
    own_classes: int
    """How many classes the net under it was built for."""
    bfloat16: bool = False
    """Its features were extracted in bfloat16, which was checked to move them very little."""


class Blueprint(Model):
    """All that it takes to build a classifier."""

    net: Net
    size: int
    channels: int
    classes: tuple[str, ...]
    probe: Probe | None = None
    label_sets: LabelSets | None = None
    """With several labels an image, what the labels that it is trained on are indices of."""
    thresholds: tuple[float, ...] | None = None
    """The confidence from which each label is given. None if an image is of one class."""


class Classifier(nn.Module):
    """Takes `uint8` N×C×H×W images and gives logits.

    A family supplies `build`, and overrides whatever else differs. Tensors are always named as
    in `body.state_dict()`.
    """

    preprocessing = f"(images - mean) / {PIXEL_SPREAD}"
    """What `prepare` does, for the description of an exported model."""
    layout = torch.channels_last
    mean: Tensor
    _task: tuple[Blueprint, Task] | None = None

    def __init__(self, blueprint: Blueprint, mean_CHW: Tensor | None = None) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.body = self.build()
        if mean_CHW is None:
            mean_CHW = torch.zeros(blueprint.channels, blueprint.size, blueprint.size)
        self.register_buffer("mean", self.centre(mean_CHW)[None].float().clone())
        self.to(memory_format=self.layout)

    def build(self) -> nn.Module:
        """The body for `self.blueprint`, with random weights."""
        raise NotImplementedError

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        """Start from the weights that `blueprint.net.weights` names."""
        raise NotImplementedError

    def centre(self, mean_CHW: Tensor) -> Tensor:
        """What `prepare` subtracts, given the training set's mean image."""
        return mean_CHW.mean((1, 2), keepdim=True)

    def centred(self, images_NCHW: Tensor) -> Tensor:
        return images_NCHW.to(self.mean.dtype, memory_format=self.layout, copy=True).sub_(self.mean)

    def prepare(self, images_NCHW: Tensor) -> Tensor:
        """The body's input, from pixels on the 0–255 scale."""
        return self.centred(images_NCHW).div_(PIXEL_SPREAD)

    def forward(self, images_NCHW: Tensor) -> Tensor:
        logits: Tensor = self.body(self.prepare(images_NCHW))
        return logits

    def confidences(self, images_NCHW: Tensor) -> Tensor:
        """N×K scores between zero and one."""
        return self.task.confidences(self.forward(images_NCHW))

    def judge(self, images_NCHW: Tensor) -> tuple[Tensor, Tensor]:
        """The confidences, and how familiar each image is. The default is its top confidence."""
        confidences_NK = self.confidences(images_NCHW)
        return confidences_NK, confidences_NK.amax(1)

    @property
    def task(self) -> Task:
        """Kept until the blueprint changes, since it holds a table on the training device."""
        if self._task is None or self._task[0] is not self.blueprint:
            self._task = self.blueprint, task_of(self.blueprint, self.blueprint.thresholds)
        return self._task[1]

    def take_on(self, task: Task) -> None:
        """Read labels, and decide, as this task does."""
        self.blueprint = self.blueprint.replace(
            label_sets=task.label_sets, thresholds=task.thresholds
        )

    @property
    def batch(self) -> int:
        """How many images it should read at once, for the pixels at which it sees them."""
        pixels = self.blueprint.net.pixels(self.blueprint.size)
        fitting = (batch for side, batch in _CPU_BATCHES.items() if pixels <= side**2)
        batch = next(fitting, _FEWEST_IMAGES)
        return batch if next(self.buffers()).is_cpu else _GPU_FACTOR * batch

    @property
    def feature_depths(self) -> int:
        """How many feature vectors `features` can give."""
        return 1

    def features(self, images_NCHW: Tensor, depth: int) -> list[Tensor]:
        """N×D features from each of the first `depth` depths. Deeper layers need not run.

        The default is what the last dense layer reads, or the logits if there is no such layer.
        """
        read: list[Tensor] = []
        dense = [layer for layer in self.body.modules() if isinstance(layer, nn.Linear)][-1:]
        hooks = [layer.register_forward_pre_hook(lambda _, x: read.extend(x)) for layer in dense]
        try:
            logits = self.forward(images_NCHW)
        finally:
            for hook in hooks:
                hook.remove()
        return [(read[-1] if read else logits).flatten(1)]

    @property
    def quick_depths(self) -> int:
        """How many of the last depths come from a cheaper net, which can run alone."""
        return 0

    def quick_features(self, images_NCHW: Tensor) -> list[Tensor]:
        """The features of those depths."""
        return []

    @property
    def trainable(self) -> "Classifier":
        """The net that training changes. Of a pair, that is the partner."""
        return self

    def take_partner(self, partner: "Classifier") -> None:
        """Become a pair with a net for images of the same size, in place of any other partner."""
        raise NotImplementedError

    def evidence_layers(self) -> Sequence[nn.Module]:
        """The layers whose outputs are the last feature maps that its logits depend on."""
        return [layer for layer in self.body.modules() if isinstance(layer, nn.Conv2d)][-1:]

    def feature_layers(self) -> Sequence[nn.Module]:
        """The same for its `features`."""
        return self.evidence_layers()

    @torch.no_grad()
    def check_runs(self) -> None:
        """Classify a blank image, so that a size that the net cannot take is refused now."""
        size = self.blueprint.size
        self.eval()(torch.zeros(1, self.blueprint.channels, size, size, device=self.mean.device))

    def grow_from(self, small: Self, growth: Growth) -> None:
        """Take over a smaller net's weights, keeping its function as nearly as possible."""
        old, fresh = small.body.state_dict(), self.body.state_dict()
        self.body.load_state_dict(grow_tensors(old, fresh, small._flattened_maps()))

    def grow_like_weights(
        self, small: Self, tensors: Mapping[str, Tensor], growth: Growth
    ) -> dict[str, Tensor]:
        """Put tensors shaped like `small`'s parameters through the linear map of `grow_from`.

        Weights that are new get zero. This is how an optimiser's state follows its weights.
        """
        zeros = {name: torch.zeros_like(weight) for name, weight in self.body.named_parameters()}
        return grow_tensors(tensors, zeros, small._flattened_maps())

    def layer_groups(self) -> list[list[str]]:
        """The names of the parameters, grouped by depth from the input to the head."""
        names = (name for name, _ in self.body.named_parameters())
        return [list(group) for _, group in groupby(names, self.layer_of)]

    def layer_of(self, parameter: str) -> str:
        return parameter.partition(".")[0]

    def pretrained_parameters(self) -> set[str]:
        """The parameters that did not start at random, whose scale an optimiser must respect."""
        return set()

    def use_winograd(self, *, enabled: bool) -> None:
        """Train by Winograd's method, if the family has layers where that pays."""

    def _flattened_maps(self) -> dict[str, torch.Size]:
        size = self.blueprint.size
        return flattened_maps(self.body, torch.zeros(2, self.blueprint.channels, size, size))


def build_classifier(blueprint: Blueprint, mean_CHW: Tensor | None = None) -> Classifier:
    """A classifier of the blueprint's family, with random weights."""
    family: type[Classifier] = pkgutil.resolve_name(_class_name(blueprint))
    return family(blueprint, mean_CHW)


def _class_name(blueprint: Blueprint) -> str:
    return (
        "resladder.models.probe:ProbedClassifier" if blueprint.probe else blueprint.net.classifier
    )
