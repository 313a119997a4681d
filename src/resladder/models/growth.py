"""Upscaling any module, by matching its tensors with a larger one's by name."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from resladder.errors import BadInput
from resladder.models.resizing import position_grids, resize_kernel, resize_positions, widen


def upscale_module(small: nn.Module, large: nn.Module, example: Tensor) -> nn.Module:
    """Fill `large` from `small`, and return it. `example` is a batch that `small` takes.

    Tensors of equal shape are copied. Larger kernels are resized, as are the weights of a dense
    layer that reads a flattened map, and a transformer's table of positions. Wider layers keep
    the function. Any other difference is refused, with the layer named.
    """
    maps = flattened_maps(small, example)
    large.load_state_dict(grow_tensors(small.state_dict(), large.state_dict(), maps))
    reset_new_blocks(small, large)
    return large


def reset_new_blocks(small: nn.Module, large: nn.Module) -> None:
    """Make each added residual block the identity, so that a deeper net keeps its function."""
    old = dict(small.named_modules())
    for name, layer in large.named_modules():
        if name not in old and (reset := getattr(layer, "reset_to_identity", None)):
            reset()


def grow_tensors(
    old: Mapping[str, Tensor], fresh: Mapping[str, Tensor], maps: Mapping[str, torch.Size]
) -> dict[str, Tensor]:
    for name in sorted(old.keys() - fresh.keys()):
        raise BadInput(f"cannot upscale {name!r}: the larger net has no such layer")
    return {
        name: _grow(name, old[name], tensor, maps.get(name)) if name in old else tensor
        for name, tensor in fresh.items()
    }


def flattened_maps(module: nn.Module, example: Tensor) -> dict[str, torch.Size]:
    """The C×H×W map that each dense layer reads flattened, by the name of its weight."""
    maps: dict[str, torch.Size] = {}
    latest = example.shape[1:]

    def watch(name: str, layer: nn.Module, output: object) -> None:
        nonlocal latest
        if isinstance(layer, nn.Linear) and latest:
            # Pooling may have been a plain function call, so only the channels are certain.
            side = (layer.in_features / latest[0]) ** 0.5
            if side.is_integer() and side > 1:
                maps[f"{name}.weight"] = torch.Size([latest[0], int(side), int(side)])
            latest = torch.Size()
        elif isinstance(output, Tensor) and output.ndim == 4:
            latest = output.shape[1:]

    hooks = [
        layer.register_forward_hook(lambda layer, _, output, name=name: watch(name, layer, output))
        for name, layer in module.named_modules()
    ]
    was_training = module.training
    with torch.no_grad():
        module.eval()(example)
    module.train(was_training)
    for hook in hooks:
        hook.remove()
    return maps


def _grow(name: str, old: Tensor, fresh: Tensor, map_shape: torch.Size | None) -> Tensor:
    if old.shape == fresh.shape:
        return old
    if grids := position_grids(old, fresh):
        return resize_positions(old, *grids)
    if map_shape and (side := (fresh.shape[1] / map_shape[0]) ** 0.5).is_integer():
        old = resize_kernel(old.unflatten(1, map_shape), int(side)).flatten(1)
    elif name.endswith("weight") and all(
        t.ndim == 4 and t.size(2) == t.size(3) for t in (old, fresh)
    ):
        old = resize_kernel(old, fresh.shape[3])
    is_layer = name.rpartition(".")[2] in ("weight", "bias", "running_mean", "running_var")
    fits = old.ndim == fresh.ndim and old.shape[2:] == fresh.shape[2:]
    if not (is_layer and fits and all(map(int.__le__, old.shape, fresh.shape))):
        raise BadInput(
            f"cannot upscale {name!r} from {tuple(old.shape)} to {tuple(fresh.shape)}. "
            "Make that layer independent of the image's size"
        )
    return widen(old, fresh)
