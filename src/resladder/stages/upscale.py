"""The upscale stage: a trained net's parameters, carried to the next rung."""

import torch

from resladder.data.database import StoredDataset
from resladder.experiment.loop import Loop
from resladder.experiment.specs import UpscaleSpec
from resladder.stages import files
from resladder.stages.context import Context, Outcome
from resladder.training.climbing import step_up
from resladder.training.device import Device
from resladder.training.loop import State, timed
from resladder.training.scoring import scores, top_k


def run(spec: UpscaleSpec, context: Context) -> Outcome:
    device = Device.choose(Loop(device=spec.device, precision="float32"))
    stored = StoredDataset(context.locate("dataset"))
    train = files.load_examples(stored, "train", spec.size, device.torch)
    small = files.input_state(context)
    with timed(device) as upscaling:
        fresh = files.new_state(stored, spec.net, spec.size, spec.seed)
        large = step_up(small, fresh, spec.growth, train, spec.frozen)
    files.save_state(large, stored.description, context.out, with_slots=True)

    def tested(state: State) -> tuple[torch.Tensor, float]:
        test = files.load_examples(stored, "test", state.net.blueprint.size, device.torch)
        logits = scores(state.net.to(device.torch), test)
        return logits.argmax(1), top_k(logits, test.labels_N)

    with timed(device) as evaluation:
        (before, top1_before), (after, top1_after) = tested(small), tested(large)
    metrics = {
        "agreement": int((before == after).sum()) / len(before),
        "split": "test",
        "top1_before": top1_before,
        "top1_after": top1_after,
        "train_seconds": upscaling(),
        "eval_seconds": evaluation(),
    }
    return Outcome(metrics, device.describe())
