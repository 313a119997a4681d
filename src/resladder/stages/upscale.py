"""The upscale stage: a trained net's parameters, carried to the next rung."""

import torch

from resladder.data.view import DatasetView
from resladder.experiment.loop import Loop
from resladder.experiment.specs import UpscaleSpec
from resladder.runtime import files
from resladder.runtime.context import Context, Outcome
from resladder.training.climbing import step_up
from resladder.training.device import Device
from resladder.training.loop import timed
from resladder.training.scoring import confidences
from resladder.training.state import State


def run(spec: UpscaleSpec, context: Context) -> Outcome:
    device = Device.choose(Loop(device=spec.device, precision="float32"))
    stored = DatasetView(context.locate("dataset"), spec.holdout)
    split = stored.description.curve_split if spec.holdout else "test"
    train = files.load_examples(stored, "train", spec.size, device.torch)
    small = files.input_state(context)
    with timed(device) as upscaling:
        fresh = files.new_state(stored, spec.net, spec.size, spec.seed)
        large = step_up(small, fresh, spec.growth, train, spec.frozen)
    files.save_state(large, context, with_slots=True)

    def guesses(state: State) -> torch.Tensor:
        scored = files.load_examples(stored, split, state.net.blueprint.size, device.torch)
        return confidences(state.net.to(device.torch), scored).argmax(1).cpu()

    with timed(device) as evaluation:
        saved = files.input_scores(context, split)
        before, after = guesses(small) if saved is None else saved.argmax(1), guesses(large)
    labels = torch.from_numpy(stored.labels(split))
    metrics = {
        "agreement": _share_equal(before, after),
        "split": split,
        "top1_before": _share_equal(before, labels),
        "top1_after": _share_equal(after, labels),
        "train_seconds": upscaling(),
        "eval_seconds": evaluation(),
    }
    return Outcome(metrics, device.describe())


def _share_equal(first_N: torch.Tensor, second_N: torch.Tensor) -> float:
    return int((first_N == second_N).sum()) / len(first_N)
