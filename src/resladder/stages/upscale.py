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
from resladder.training.scoring import confidences, share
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

    def scores(state: State) -> torch.Tensor:
        scored = files.load_examples(stored, split, state.net.blueprint.size, device.torch)
        return confidences(state.net.to(device.torch), scored).cpu()

    with timed(device) as evaluation:
        saved = files.input_scores(context, split)
        both = scores(small) if saved is None else saved, scores(large)
    labels, task = torch.from_numpy(stored.labels(split)), large.net.task
    before, after = map(task.logits, both)
    is_same = task.decide(before) == task.decide(after)
    metrics = {
        "agreement": share(is_same.reshape(len(labels), -1).all(1)),
        "split": split,
        "top1_before": share(task.is_right(before, labels)),
        "top1_after": share(task.is_right(after, labels)),
        "train_seconds": upscaling(),
        "eval_seconds": evaluation(),
    }
    return Outcome(metrics, device.describe())
