"""Creating timm's backbones, and fitting pretrained weights to them."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import save_file
from timm.layers.patch_embed import resample_patch_embed
from torch import Tensor

from resladder.errors import BadInput
from resladder.models.family import USUAL_SIDE, Weights
from resladder.models.resizing import crop_positions, position_grids, resize_positions
from resladder.models.timm.settings import TimmNet

PATCH_KERNEL, _POSITIONS = "patch_embed.proj.weight", "pos_embed"


def create_backbone(net: TimmNet, side: int) -> Any:
    """The architecture alone, for images of `side` pixels. It needs no hub."""
    _check_name(net.name)
    patch = {"patch_size": net.patch} if net.patch else {}
    # timm's families differ in which of these they take, and refuse the others.
    for options in ({"img_size": side, "dynamic_img_size": True}, {"img_size": side}, {}):
        try:
            given: dict[str, Any] = patch | options
            return timm.create_model(net.name, num_classes=0, **given)
        except TypeError as error:
            refusal = error
    raise BadInput(f"net: timm cannot build {net.name} with these settings: {refusal}")


def save_weights(weights: Weights, path: Path) -> str:
    """Write the backbone's tensors under timm's names for them, and give their licence."""
    _check_name(weights.name)
    try:
        backbone = _load(weights)
    except Exception as error:  # The hub's client, timm and safetensors each have their own.
        cause = str(error).strip().partition("\n")[0]
        if weights.file:
            raise BadInput(
                f"net: {weights.file} does not hold weights for {weights.name}: {cause}"
            ) from error
        raise BadInput(
            f"cannot download {weights.name} from Hugging Face: {cause}\n"
            "Copy its model.safetensors here and pass --weights FILE (net.file in an experiment), "
            "or pass --net resnet to train from scratch"
        ) from error
    # timm skips the layers that a file lacks without an error. Those differ between two loads.
    again = _load(weights).state_dict() if weights.file else {}
    for name, tensor in again.items():
        if not torch.equal(tensor, backbone.state_dict()[name]):
            raise BadInput(
                f"net: {weights.file} does not hold weights for {weights.name}: it lacks {name}"
            )
    licence = None if weights.file else backbone.pretrained_cfg.get("license")
    save_file({name: t.clone().contiguous() for name, t in backbone.state_dict().items()}, path)
    return licence or "not stated"


def fit_tensors(tensors: Mapping[str, Tensor], shapes: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Resample a transformer's positions and patch kernel to the shapes of another size.

    Both maps are linear, so they serve for an optimiser's state too.
    """

    def fitted(name: str, old: Tensor) -> Tensor:
        new = shapes[name]
        if old.shape == new.shape:
            return old
        if name.endswith(PATCH_KERNEL):
            kernel: Tensor = resample_patch_embed(old.contiguous(), list(new.shape[2:]))
            return kernel
        if grids := position_grids(old, new):
            return resize_positions(old, *grids)
        raise BadInput(
            f"net: {name!r} cannot be resized from {tuple(old.shape)} to {tuple(new.shape)}. "
            "Keep this net at the size that it was trained at"
        )

    return {name: fitted(name, old) for name, old in tensors.items()}


def fit_pretrained(
    tensors: Mapping[str, Tensor], shapes: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """`fit_tensors`, but below the usual side with the centre of the positions for that side.

    This is for a table that is made for larger images, such as DINOv2's. Shrinking all of it so far
    would blur what tells a patch from its neighbours.
    """
    if {_POSITIONS, PATCH_KERNEL} <= tensors.keys():
        table, usual = tensors[_POSITIONS], USUAL_SIDE // tensors[PATCH_KERNEL].shape[-1]
        old, new = position_grids(table, shapes[_POSITIONS]) or (usual, usual)
        if new < usual < old:
            centre = crop_positions(resize_positions(table, old, usual), usual, new)
            tensors = {**tensors, _POSITIONS: centre}
    return fit_tensors(tensors, shapes)


def _load(weights: Weights) -> Any:
    logging.getLogger("timm").setLevel(logging.ERROR)  # It warns that the old head is dropped.
    source = {"file": weights.file, "custom_load": False} if weights.file else {}
    return timm.create_model(
        weights.name, pretrained=True, num_classes=0, pretrained_cfg_overlay=source
    )


def _check_name(name: str) -> None:
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture) or (
        tag and name not in timm.list_pretrained(f"{architecture}.*")
    ):
        raise BadInput(f"net: timm has no model {name!r}. See timm.list_pretrained()")
