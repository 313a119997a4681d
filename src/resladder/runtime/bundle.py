"""A trained model as the files of an artifact."""

from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from resladder.data.database import DecodedDocument, Description
from resladder.ensemble.model import Ensemble, EnsembleBlueprint
from resladder.models.classifier import Blueprint, Classifier, build_classifier

CARD = "model.json"
WEIGHTS = "model.safetensors"


class Card(DecodedDocument):
    """The network that a model's weights belong to, and how its images are decoded."""

    blueprint: Blueprint | EnsembleBlueprint


def storable(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Separate, contiguous copies: safetensors refuses channels-last and shared tensors."""
    layout = torch.contiguous_format
    return {
        name: t.detach().to("cpu", memory_format=layout, copy=True) for name, t in tensors.items()
    }


def save_model(model: Classifier | Ensemble, dataset: Description, folder: Path) -> None:
    card = Card(
        blueprint=model.blueprint,
        fit=dataset.fit,
        decoding_version=dataset.decoding_version,
        pixel_range=dataset.pixel_range,
    )
    (folder / CARD).write_bytes(card.encode())
    save_file(storable(model.state_dict()), folder / WEIGHTS)


def load_model(locate: Callable[[str], Path]) -> tuple[Classifier | Ensemble, Card]:
    card = Card.parse(locate(CARD).read_bytes(), CARD)
    blueprint = card.blueprint
    model = build_classifier(blueprint) if isinstance(blueprint, Blueprint) else Ensemble(blueprint)
    model.load_state_dict(load_file(locate(WEIGHTS)))
    return model.eval(), card
