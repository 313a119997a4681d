"""Datasets and models, between an artifact's files and torch."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from resladder.data.database import StoredDataset
from resladder.data.montage import save_montage
from resladder.experiment.data import Split
from resladder.models.classifier import PARTNER, Blueprint, Classifier
from resladder.models.families import Net
from resladder.models.family import Weights
from resladder.runtime.bundle import load_model, net_of, save_model, storable
from resladder.runtime.context import Context
from resladder.tasks import task_of
from resladder.training.batches import Examples
from resladder.training.climbing import begin
from resladder.training.slots import RULES
from resladder.training.state import State

_SHOWN_FILTERS = 48
MOST_SAVED_SCORES = 4_000_000


def load_examples(
    stored: StoredDataset, split: Split, size: int, device: torch.device, memory_mb: int = 0
) -> Examples:
    """Resident on the device if the split fits in `memory_mb`, and streamed if not."""
    file = stored.images(split, size)
    labels = torch.from_numpy(stored.labels(split)).to(device)
    if file.nbytes > memory_mb * 2**20:
        return Examples(file, labels)
    return Examples(torch.from_numpy(file.read()).to(device), labels)


def pretrained_tensors(context: Context, net: Net) -> dict[str, Tensor] | None:
    tensors = {
        prefix + name: tensor
        for prefix, member in zip(("", PARTNER), net.members, strict=False)
        if member.weights
        for name, tensor in load_file(context.locate(member.weights.role)(Weights.FILE)).items()
    }
    return tensors or None


def new_state(
    stored: StoredDataset,
    net: Net,
    size: int,
    seed: int,
    pretrained: Mapping[str, Tensor] | None = None,
) -> State:
    described = stored.description
    blueprint = Blueprint(
        net=net, size=size, channels=described.channels, classes=described.classes
    )
    state = begin(blueprint, torch.from_numpy(stored.mean(size)), seed, pretrained)
    state.net.take_on(task_of(described))
    return state


def save_state(state: State, context: Context, *, with_slots: bool) -> None:
    """The model, and a file for each of the optimiser's slots."""
    save_model(state.net, context)
    for name, slot in state.slots.items() if with_slots else ():
        save_file(storable(slot), context.out / _slot_file(name))
    save_filters(state.net, context.out / "filters.png")


def input_state(context: Context) -> State:
    """The net of the stage's input model, with every slot that was saved beside it."""
    locate, held = context.locate("model"), context.inputs["model"].manifest.files
    saved = {
        name: load_file(locate(_slot_file(name))) for name in RULES if _slot_file(name) in held
    }
    net = net_of(load_model(locate)[0]).trainable
    return State(net, {name: slot for name, slot in saved.items() if slot})


def save_scores(confidences_NK: Tensor, name: str, folder: Path) -> None:
    """Keep a model's answers beside it, unless they are too many to be worth storing."""
    if confidences_NK.numel() <= MOST_SAVED_SCORES:
        np.save(folder / f"{name}-scores.npy", confidences_NK.cpu().numpy())


def input_scores(context: Context, split: Split) -> Tensor | None:
    """The input model's saved answers, if it has them for this stage's own dataset."""
    made, name = context.inputs["model"].manifest, f"{split}-scores.npy"
    if name not in made.files or context.inputs["dataset"].address not in made.inputs.values():
        return None
    return torch.from_numpy(np.load(context.locate("model")(name)))


def save_filters(net: Classifier, path: Path) -> None:
    """The first convolution as pictures, each stretched so that zero is mid-grey."""
    if first := next((layer for layer in net.modules() if isinstance(layer, nn.Conv2d)), None):
        weight = first.weight.detach().cpu()[:_SHOWN_FILTERS]
        unit = weight / weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
        save_montage((127.5 + 127 * unit).byte().permute(0, 2, 3, 1).numpy(), path)


def _slot_file(name: str) -> str:
    return f"{name}.safetensors"
