"""What `peers.py` runs in the peers' environment: fastai's usual route, and a plain timm loop.

    python benchmarks/peer_loops.py fastai|timm SOURCE NET SIZE EPOCHS RATE SEED test|val

It prints the top-1 on `test/`, or on a fifth of `train/`. It scores once, at the end, so that no
peer pays for validation on the way.
"""

import random
import sys
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from PIL import Image
from torchvision.transforms import v2

BATCH = 16
"""On a thousand images, this learns more in an epoch than fastai's default of 64."""


def speed_up(model: torch.nn.Module) -> None:
    """The memory format and precision that resladder would use. Neither is a peer's default."""
    model.to(memory_format=torch.channels_last)
    if torch.cpu._is_avx512_bf16_supported():
        model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
        model.register_forward_hook(lambda _model, _images, logits: logits.float())


def with_fastai(
    train: list[Path], scored: list[Path], net: str, size: int, epochs: int, rate: float, seed: int
) -> float:
    from fastai.vision import all as fast

    fast.set_seed(seed)
    block = fast.DataBlock(
        blocks=(fast.ImageBlock, fast.CategoryBlock),
        get_y=fast.parent_label,
        splitter=fast.IndexSplitter(range(len(train), len(train) + len(scored))),
        item_tfms=fast.Resize(size, "squish"),
        batch_tfms=[fast.Flip()],
    )
    loaders = block.dataloaders(train + scored, bs=BATCH, num_workers=0)
    learner = fast.vision_learner(loaders, net)
    speed_up(learner.model)

    class SkipValidation(fast.Callback):
        def before_validate(self) -> None:
            raise fast.CancelValidException

    with learner.no_bar(), learner.no_logging():
        learner.fine_tune(epochs, rate, cbs=[SkipValidation()])
        scores, labels = learner.get_preds()
    return float((scores.argmax(1) == labels).float().mean())


def with_timm(
    train: list[Path], scored: list[Path], net: str, size: int, epochs: int, rate: float, seed: int
) -> float:
    torch.manual_seed(seed)
    classes = sorted({file.parent.name for file in train})
    model = timm.create_model(net, pretrained=True, num_classes=len(classes))
    speed_up(model)
    normalise = v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])

    def load(files: list[Path]) -> tuple[torch.Tensor, torch.Tensor]:
        squares = (Image.open(file).convert("RGB").resize((size, size)) for file in files)
        labels = [classes.index(file.parent.name) for file in files]
        return torch.stack([*map(v2.functional.pil_to_tensor, squares)]), torch.tensor(labels)

    def logits(images: torch.Tensor) -> torch.Tensor:
        return model(normalise(images / 255).contiguous(memory_format=torch.channels_last))

    images, labels = load(train)
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.05, fused=True)
    steps = len(labels) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, epochs * steps, pct_start=0.15)
    for _ in range(epochs):
        for rows in torch.randperm(len(labels))[: steps * BATCH].view(steps, BATCH):
            mirrored = torch.rand(BATCH, 1, 1, 1) < 0.5
            batch = torch.where(mirrored, images[rows].flip(3), images[rows])
            optimizer.zero_grad()
            F.cross_entropy(logits(batch), labels[rows], label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    model.eval()
    images, labels = load(scored)
    with torch.no_grad():
        guesses = torch.cat([logits(batch).argmax(1) for batch in images.split(BATCH)])
    return float((guesses == labels).float().mean())


def main() -> None:
    peer, source, net, size, epochs, rate, seed, split = sys.argv[1:]
    train, scored = (sorted(Path(source, name).glob("*/*")) for name in ("train", "test"))
    if split == "val":
        random.Random(0).shuffle(train)
        train, scored = train[len(train) // 5 :], train[: len(train) // 5]
    loop = {"fastai": with_fastai, "timm": with_timm}[peer]
    print(loop(train, scored, net, int(size), int(epochs), float(rate), int(seed)))


if __name__ == "__main__":
    main()
