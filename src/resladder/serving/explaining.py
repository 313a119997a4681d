"""Pictures of where in each image a model found the evidence for its answer."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image

from resladder.analysis.intervals import Floats
from resladder.data.decode import Decoded, decode_all
from resladder.data.montage import with_heat
from resladder.errors import BadInput
from resladder.models.classifier import Classifier
from resladder.models.evidence import evidence
from resladder.serving.inputs import Input, Inputs, list_inputs
from resladder.serving.net import as_input
from resladder.serving.torch_net import TorchNet

if TYPE_CHECKING:
    from resladder.serving.predictor import Predictor

_PICTURE = 448


def explain(model: "Predictor", images: Inputs, folder: Path) -> list[Path]:
    """Write a JPEG for each readable image. An existing file is never written over."""
    written = []
    for each, picture, evidence_HW in evidence_maps(model, images):
        folder.mkdir(parents=True, exist_ok=True)
        stem = Path(each.name.strip("<>")).stem
        path, number = folder / f"{stem}.evidence.jpg", 1
        while path.exists():
            path = folder / f"{stem}.evidence-{(number := number + 1)}.jpg"
        with_heat(picture, evidence_HW).save(path, quality=90)
        written.append(path)
    return written


def evidence_maps(
    model: "Predictor", images: Inputs
) -> Iterator[tuple[Input, Image.Image, Floats]]:
    """Each image as the square that the model saw, with the evidence for its likeliest class."""
    net, card = _classifier(model), model.card
    for each in list_inputs(images):
        (image,) = decode_all([each.read()], sorted({card.size, _PICTURE}), card.decoding)
        if isinstance(image, Decoded):
            pixels_1HWC = image.pixels(card.size, card.pixel_range)[np.newaxis]
            images_1CHW = torch.from_numpy(as_input(pixels_1HWC, card.channels))
            with torch.no_grad():
                likeliest_1 = net(images_1CHW).argmax(1)
            picture = Image.fromarray(image.pixels(_PICTURE, card.pixel_range))
            yield each, picture, evidence(net, images_1CHW, likeliest_1)[0].numpy()


def _classifier(model: "Predictor") -> Classifier:
    net = model.net
    if not isinstance(net, TorchNet):
        if not (origin := model.find_origin()):
            raise BadInput(f"--explain needs the run that {model.name} came from. Give --store")
        net = TorchNet(origin.model)
    if not isinstance(net.module, Classifier):
        raise BadInput("--explain needs a single net, and this model is an ensemble")
    return net.module.eval()
