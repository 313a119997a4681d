"""A ramp of image sizes for a PyTorch loop of one's own: a batch sampler, and a dataset for it."""

from collections.abc import Callable, Iterator
from itertools import chain, count, islice
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from resladder.errors import BadInput
from resladder.experiment.ramp import Ramp, divide
from resladder.training.augmentation import resize
from resladder.training.batches import seeded_generator


class SizeSampler(Sampler[list[tuple[int, int]]]):
    """Batches of (index, size). One pass over it is the whole of training, and ends at `size`.

    `ramp` takes the settings of a rung's ramp. By default the size rises from half of `size`.
    """

    def __init__(
        self, examples: int, *, size: int, batch: int, epochs: float, seed: int = 0, **ramp: Any
    ) -> None:
        if min(examples, size, batch, epochs) <= 0:
            raise BadInput("SizeSampler: examples, size, batch and epochs must be above zero")
        self.examples, self.seed = examples, seed
        settings = Ramp(**ramp if "sizes" in ramp else {"start": -(-size // 2)} | ramp)
        parts = settings.plan(size, batch, seed)
        self.segments = divide(parts, images=epochs * examples)

    def __len__(self) -> int:
        return sum(segment.steps for segment in self.segments)

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        indices = chain.from_iterable(
            torch.randperm(self.examples, generator=seeded_generator(self.seed, epoch)).tolist()
            for epoch in count()
        )
        for segment in self.segments:
            for _ in range(segment.steps):
                yield [(index, segment.size) for index in islice(indices, segment.batch)]


class SizedDataset(Dataset[tuple[Any, ...]]):
    """Gives a dataset's (image, label) at the size that a `SizeSampler` asks for.

    `transform(image, size)` makes the image. The default resizes a C×H×W tensor to a square.
    """

    def __init__(
        self, dataset: Dataset[Any], transform: Callable[[Any, int], Any] | None = None
    ) -> None:
        self.dataset, self.transform = dataset, transform or _square

    def __getitem__(self, request: tuple[int, int]) -> tuple[Any, ...]:
        index, size = request
        image, *rest = self.dataset[index]
        return self.transform(image, size), *rest


def _square(image_CHW: object, size: int) -> Tensor:
    if not isinstance(image_CHW, Tensor):
        raise BadInput(
            f"SizedDataset resizes tensors, and the dataset gave a {type(image_CHW).__name__}. "
            "Pass transform=, a function of the image and the size"
        )
    return resize(image_CHW[None], size)[0]
