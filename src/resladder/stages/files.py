"""Datasets and models, between an artifact's files and torch."""

from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from resladder.data.database import StoredDataset
from resladder.data.montage import save_montage
from resladder.ensemble import Ensemble, EnsembleBlueprint
from resladder.experiment.data import Fit, Split
from resladder.experiment.nets import Net
from resladder.nets import Blueprint, Classifier
from resladder.schema import Document
from resladder.training.batches import Examples
from resladder.training.climbing import begin
from resladder.training.loop import State

CARD, WEIGHTS, MOMENTUM = "model.json", "model.safetensors", "momentum.safetensors"
_SHOWN_FILTERS = 48
_LUMA = (0.299, 0.587, 0.114)


class Card(Document):
    """Says what a model's weights are the weights of."""

    blueprint: Blueprint | EnsembleBlueprint
    fit: Fit


def load_examples(
    stored: StoredDataset, split: Split, size: int, device: torch.device, memory_mb: int = 0
) -> Examples:
    """Resident on the device if the split fits in `memory_mb`, and streamed if not."""
    file = stored.images(split, size)
    labels = torch.from_numpy(stored.labels(split)).to(device)
    if file.nbytes > memory_mb * 2**20:
        return Examples(file, labels)
    return Examples(torch.from_numpy(file.read()).to(device), labels)


def with_channels(images_NCHW: Tensor, channels: int) -> Tensor:
    """Colour images for a greyscale model, or the reverse."""
    if images_NCHW.shape[1] == 3 and channels == 1:
        luma = torch.tensor(_LUMA, device=images_NCHW.device)[:, None, None]
        return (images_NCHW * luma).sum(1, keepdim=True).round().byte()
    return images_NCHW.expand(-1, channels, -1, -1)


def new_state(stored: StoredDataset, net: Net, size: int, seed: int) -> State:
    described = stored.description
    blueprint = Blueprint(
        net=net, size=size, channels=described.channels, classes=described.classes
    )
    return begin(blueprint, torch.from_numpy(stored.mean(size)), seed)


def storable(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Separate, contiguous copies: safetensors refuses channels-last and shared tensors."""
    layout = torch.contiguous_format
    return {
        name: t.detach().to("cpu", memory_format=layout, copy=True) for name, t in tensors.items()
    }


def save_model(model: Classifier | Ensemble, fit: Fit, folder: Path) -> None:
    (folder / CARD).write_bytes(Card(blueprint=model.blueprint, fit=fit).encode())
    save_file(storable(model.state_dict()), folder / WEIGHTS)


def load_model(locate: Callable[[str], Path]) -> tuple[Classifier | Ensemble, Card]:
    card = Card.parse(locate(CARD).read_bytes(), CARD)
    blueprint = card.blueprint
    model = Classifier(blueprint) if isinstance(blueprint, Blueprint) else Ensemble(blueprint)
    model.load_state_dict(load_file(locate(WEIGHTS)))
    return model.eval(), card


def save_state(state: State, fit: Fit, folder: Path, *, with_momentum: bool) -> None:
    save_model(state.net, fit, folder)
    save_file(storable(state.momentum if with_momentum else {}), folder / MOMENTUM)
    save_filters(state.net, folder / "filters.png")


def load_state(locate: Callable[[str], Path]) -> State:
    net, _ = load_model(locate)
    assert isinstance(net, Classifier)
    return State(net, load_file(locate(MOMENTUM)))


def save_filters(net: Classifier, path: Path) -> None:
    """The first convolution as pictures, each stretched so that zero is mid-grey."""
    if first := next((layer for layer in net.modules() if isinstance(layer, nn.Conv2d)), None):
        weight = first.weight.detach().cpu()[:_SHOWN_FILTERS]
        unit = weight / weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
        save_montage((127.5 + 127 * unit).byte().permute(0, 2, 3, 1).numpy(), path)
