"""timm's tiny test nets with seeded weights in a local file, so that tests need no hub."""

import os

import pytest

SEARCH = {"arms.model.search.resolutions": [32, 64], "arms.model.search.speed": 1e9}
"""With a `speed`, the search counts its work and reads no clock."""
TRAINING = {"train-low", "upscale", "train-top", "features-tuned", "head-tuned"}


def weights_file(folder, name="test_convnext"):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    path = folder / f"{name}.safetensors"
    save_file(timm.create_model(name).state_dict(), path)
    return path


def train(source, folder, name="first", minutes=0.5, net="test_convnext", settings=None, **options):
    """`resladder.train` with a store in `folder`. It makes the same model on any machine."""
    import resladder

    return resladder.train(
        source,
        minutes,
        name,
        net=f"timm:{net}",
        weights=weights_file(folder, net),
        settings=SEARCH | (settings or {}),
        store=folder / "resladder-store",
        **options,
    )


def train_two(source, folder, **options):
    """A race between a convolutional net and a transformer."""
    files = {name: str(weights_file(folder, name)) for name in ("test_convnext", "test_vit")}
    nets = [{"family": "timm", "name": name, "file": file} for name, file in files.items()]
    return train(source, folder, settings={"arms.model.search.nets": nets}, **options)


def repeated(results, source):
    from resladder import api
    from resladder.runs.training import draft_repeat

    return api.start(draft_repeat(results, str(source), None), results.store, None)


def skip_without_hub(name):
    from huggingface_hub import hf_hub_download

    if os.environ.get("HF_HUB_OFFLINE"):
        pytest.skip("HF_HUB_OFFLINE is set")
    try:
        hf_hub_download(f"timm/{name}", "model.safetensors")
    except Exception as error:
        pytest.skip(f"Hugging Face does not serve {name} here: {type(error).__name__}")
