"""The peers that `suite.py` runs: fastai, AutoGluon, a timm loop and a linear probe.

    python benchmarks/peer_loops.py PEER SOURCE SECONDS --net NAME --size SIDE

Each fits its work to the seconds by its own measured pace. It prints its figure on the test split,
or on a fifth of the training images. It scores once, at the end, so that no peer pays for
validation on the way.
"""

# ruff: noqa: E402
import time

STARTED = time.monotonic()  # Imports are part of every contestant's time.

import argparse
import csv
import math
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.metrics import average_precision_score
from torch import Tensor

BATCH = 16
"""On a thousand images, this learns more in an epoch than fastai's default of 64."""
MOST_SCORED = 2000
_LIGHTNING_COST, _AUTOGLUON_SECONDS = 1.15, 4
"""AutoGluon's step as a multiple of a bare one, and its time for starting and saving."""


class Job(argparse.Namespace):
    """The command's options, and the source's images with their N×K truths."""

    def read(self) -> None:
        self.is_multi_label = (table := self.source / "labels.csv").exists()
        if self.is_multi_label:
            rows = csv.DictReader(table.read_text().splitlines())
            self.labels = {self.source / row["path"]: row["labels"].split() for row in rows}
        else:
            self.labels = {file: [file.parent.name] for file in sorted(self.source.glob("*/*/*"))}
        files = random.Random(0).sample([*self.labels], len(self.labels))
        self.train, self.scored = (
            [file for file in files if file.is_relative_to(self.source / split)]
            for split in ("train", "test")
        )
        if self.split == "val":
            held = min(len(self.train) // 5, len(self.scored))
            self.train, self.scored = self.train[held:], self.train[:held]
        self.scored = self.scored[:MOST_SCORED]

    @cached_property
    def classes(self) -> list[str]:
        return sorted({name for names in self.labels.values() for name in names})

    @property
    def left(self) -> float:
        return STARTED + self.seconds - time.monotonic()

    def truths(self, files: list[Path]) -> Tensor:
        return torch.tensor(
            [[c in self.labels[file] for c in self.classes] for file in files]
        ).float()

    def images(self, files: list[Path], size: int) -> Tensor:
        def square(file: Path) -> np.ndarray:
            (image := Image.open(file)).draft("RGB", (size, size))
            return np.asarray(image.convert("RGB").resize((size, size)))

        with ThreadPoolExecutor(2) as pool:
            return torch.from_numpy(np.stack([*pool.map(square, files)])).permute(0, 3, 1, 2)

    def loss(self, logits: Tensor, truths: Tensor, smoothing: float = 0.1) -> Tensor:
        if self.is_multi_label:
            return F.binary_cross_entropy_with_logits(logits, truths)
        return F.cross_entropy(logits, truths, label_smoothing=smoothing)

    def figure(self, logits: Tensor, truths: Tensor) -> float:
        if self.is_multi_label:
            return average_precision_score(truths[:, truths.any(0)], logits[:, truths.any(0)])
        return float((logits.argmax(1) == truths.argmax(1)).float().mean())


def speed_up(model: torch.nn.Module, job: Job) -> None:
    """The memory format and precision that resladder would use. Neither is a peer's default."""
    model.to(memory_format=torch.channels_last)
    if job.precision == "auto" and torch.cpu._is_avx512_bf16_supported():
        model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
        model.register_forward_hook(lambda _model, _images, logits: logits.float())


def backbone(job: Job, classes: int) -> tuple[torch.nn.Module, Callable[[Tensor], Tensor], int]:
    """The net, the function from `uint8` images to its outputs, and their size."""
    size = round(job.size / 14) * 14 if "patch14" in job.net else job.size
    sized = {"img_size": size} if "patch14" in job.net else {}
    model = timm.create_model(job.net, pretrained=True, num_classes=classes, **sized)
    speed_up(model, job)
    mean, spread = (
        255 * torch.tensor(model.pretrained_cfg[k])[:, None, None] for k in ("mean", "std")
    )
    return model, lambda images: model((images - mean) / spread), size


def with_timm(job: Job) -> Tensor:
    model, forward, size = backbone(job, len(job.classes))
    optimizer = torch.optim.AdamW(model.parameters(), job.rate, weight_decay=0.05, fused=True)
    scored, truths = job.images(job.scored, size), job.truths(job.train)
    images = torch.empty(len(truths), size, size, 3, dtype=torch.uint8).permute(0, 3, 1, 2)
    with torch.no_grad():
        forward(scored[:BATCH])
        before = job.left
        forward(scored[:BATCH])
    scoring = (before - job.left) * len(scored) / BATCH
    total, is_read = job.left - scoring, torch.zeros(len(truths), dtype=torch.bool)
    while job.left > scoring:
        for rows in torch.randperm(len(truths)).split(BATCH):
            if (done := 1 - (job.left - scoring) / total) >= 1:
                break
            if not is_read[rows].all():
                images[rows], is_read[rows] = (
                    job.images([job.train[row] for row in rows], size),
                    True,
                )
            factor = min(done / 0.15, math.cos(math.pi / 2 * (done - 0.15) / 0.85) ** 2)
            optimizer.param_groups[0]["lr"] = job.rate * factor
            mirrored = torch.rand(len(rows), 1, 1, 1) < job.flip / 2
            optimizer.zero_grad()
            batch = torch.where(mirrored, images[rows].flip(3), images[rows])
            job.loss(forward(batch), truths[rows]).backward()
            optimizer.step()
    model.eval()
    with torch.no_grad():
        return torch.cat([*map(forward, scored.split(BATCH))])


def with_probe(job: Job) -> Tensor:
    """Logistic regression on as many images' features as there is time for."""
    model, forward, size = backbone(job, 0)
    model.eval()

    @torch.no_grad()
    def features(files: list[Path], until: float) -> Tensor:
        starts = (at for at in range(0, len(files), BATCH) if not at or job.left > until)
        return torch.cat([forward(job.images(files[at : at + BATCH], size)) for at in starts])

    def fitted(rows: slice, penalty: float) -> torch.nn.Module:
        layer = torch.nn.Linear(train.shape[1], len(job.classes))
        optimizer = torch.optim.LBFGS(
            layer.parameters(), max_iter=60, line_search_fn="strong_wolfe"
        )
        scale = len(job.classes) if job.is_multi_label else 1

        def objective() -> Tensor:
            optimizer.zero_grad()
            loss = scale * job.loss(layer(train[rows]), truths[rows], 0)
            (loss := loss + penalty * layer.weight.square().sum()).backward()
            return loss

        optimizer.step(objective)
        return layer.requires_grad_(False)

    scored, train = features(job.scored, -math.inf), features(job.train, 3)
    scored, train = ((each - train.mean(0)) / (train.std(0) + 1e-6) for each in (scored, train))
    truths, held = job.truths(job.train[: len(train)]), len(train) // 5
    penalty = max(
        (1e-4, 1e-3, 1e-2, 3e-2, 1e-1),
        key=lambda p: job.figure(fitted(slice(held, None), p)(train[:held]), truths[:held]),
    )
    return fitted(slice(None), penalty)(scored)


def with_fastai(job: Job) -> Tensor:
    """`fine_tune`, for as many epochs as fit, or else on as many images."""
    from fastai.vision import all as fast

    class SkipValidation(fast.Callback):
        def before_validate(self) -> None:
            raise fast.CancelValidException

    def learner(train: list[Path]) -> fast.Learner:
        kind = fast.MultiCategoryBlock if job.is_multi_label else fast.CategoryBlock
        block = fast.DataBlock(
            blocks=(fast.ImageBlock, kind(vocab=job.classes)),
            get_y=lambda file: job.labels[file] if job.is_multi_label else job.labels[file][0],
            splitter=fast.IndexSplitter(range(len(train), len(train) + len(job.scored))),
            item_tfms=fast.Resize(job.size, "squish"),
            batch_tfms=[fast.Flip()] * job.flip,
        )
        loaders = block.dataloaders(train + job.scored, bs=BATCH, num_workers=0)
        speed_up((made := fast.vision_learner(loaders, job.net)).model, job)
        return made

    fast.set_seed(job.seed)
    trial = learner(job.train[: 4 * BATCH])
    trial.unfreeze()
    with trial.no_bar(), trial.no_logging():
        before = job.left
        trial.fit(1, cbs=[SkipValidation()])
    # A frozen epoch costs about half of a whole one, and scoring an image a third of a step.
    shown = job.left / (before - job.left) * 4 * BATCH - len(job.scored) / 3
    epochs = max(1, int(shown / len(job.train) - 0.5))
    whole = learner(job.train[: max(BATCH, int(shown / 1.5))])
    with whole.no_bar(), whole.no_logging():
        whole.fine_tune(epochs, job.rate, cbs=[SkipValidation()])
        return whole.get_preds()[0]


def with_autogluon(job: Job) -> Tensor:
    """Its image predictor, for one class an image, with a schedule that ends within the time.

    Its own schedule has 20 epochs, so a time limit alone would stop it while it warms up. It
    allows nothing but float32 on a CPU.
    """
    import pandas as pd
    from autogluon.multimodal import MultiModalPredictor

    def frame(files: list[Path]) -> pd.DataFrame:
        return pd.DataFrame({"image": map(str, files), "label": job.truths(files).argmax(1)})

    net = timm.create_model(job.net)
    for _ in range(3):
        before = job.left
        net(job.images(job.train[:BATCH], job.size).contiguous().float()).sum().backward()
    step_seconds = _LIGHTNING_COST * (before - job.left)
    seconds = job.left - _AUTOGLUON_SECONDS - step_seconds * len(job.scored) / BATCH / 3
    steps = int(seconds / step_seconds)
    transforms = ["resize_to_square"] + ["random_horizontal_flip"] * job.flip
    settings = {
        "model.names": ["timm_image"],
        "model.timm_image.checkpoint_name": job.net,
        "model.timm_image.image_size": job.size,
        "model.timm_image.train_transforms": transforms,
        "model.timm_image.val_transforms": transforms[:1],
        "env.batch_size": BATCH,
        "env.per_gpu_batch_size": BATCH,
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
        "env.precision": 32,
        "optim.lr": job.rate,
        "optim.label_smoothing": 0.1,
        "optim.max_steps": steps,
        "optim.val_check_interval": 1.0,
        "optim.top_k": 1,
    }
    with TemporaryDirectory() as folder:
        predictor = MultiModalPredictor(
            "label", "classification", path=f"{folder}/run", verbosity=0
        )
        predictor.fit(
            frame(job.train[: steps * BATCH]),
            tuning_data=frame(job.train[-BATCH:]),
            hyperparameters=settings,
            time_limit=int(seconds),
            seed=job.seed,
        )
        confidences = predictor.predict_proba(frame(job.scored)[["image"]])
    return torch.tensor(confidences.reindex(columns=range(len(job.classes)), fill_value=0).values)


def main() -> None:
    loops = {
        "fastai": with_fastai,
        "autogluon": with_autogluon,
        "timm": with_timm,
        "probe": with_probe,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=loops)
    parser.add_argument("source", type=Path)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--net", required=True)
    parser.add_argument("--split", choices=["test", "val"], default="test")
    parser.add_argument("--precision", choices=["auto", "float32"], default="auto")
    for name, default in {"size": 128, "rate": 4e-4, "flip": 1, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    (job := parser.parse_args(namespace=Job())).read()
    torch.manual_seed(job.seed)
    print(job.figure(loops[job.peer](job), job.truths(job.scored)))


if __name__ == "__main__":
    main()
