"""A pretrained net outside any run, for images that have no labels yet."""

from pathlib import Path

from safetensors.torch import load_file

from resladder.errors import BadInput
from resladder.models.classifier import Blueprint, Classifier, build_classifier
from resladder.models.timm.backbone import save_weights
from resladder.models.timm.settings import TimmNet
from resladder.scratch import scratch_folder


def pretrained_net(name: str, size: int, file: Path | None = None) -> Classifier:
    """timm's net of that name, at about `size` pixels, with the hub's weights or the file's."""
    if file and not (file.suffix == ".safetensors" and file.is_file()):
        raise BadInput(f"--weights: {file} is not a .safetensors file")
    settings = TimmNet(name=name, file=file and str(file))
    size, weights = settings.nearest_size(size), settings.weights
    assert weights
    net = build_classifier(Blueprint(net=settings, size=size, channels=3, classes=("none",)))
    with scratch_folder() as scratch:
        save_weights(weights, scratch / weights.FILE)
        net.load_pretrained(load_file(scratch / weights.FILE))
    return net.eval()
