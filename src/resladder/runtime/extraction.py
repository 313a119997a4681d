"""What the select, features and head stages agree on: the net, and which images it reads."""

import numpy as np

from resladder.data.database import StoredDataset
from resladder.data.order import Integers, balanced_order
from resladder.experiment.data import Split
from resladder.experiment.specs import ExtractionSpec
from resladder.heads.extraction import Extractor
from resladder.heads.features import Features
from resladder.models.classifier import Classifier
from resladder.models.families import AnyNet
from resladder.runtime import bundle, files
from resladder.runtime.context import Context
from resladder.training.device import Device

_latest: dict[object, Classifier] = {}
"""The last pretrained net, so that the stages of a local run load it once."""


def build_net(
    context: Context, stored: StoredDataset, net: AnyNet, size: int, seed: int
) -> Classifier:
    """With its pretrained weights, if it has any."""
    return files.new_state(stored, net, size, seed, files.pretrained_tensors(context, net)).net


def keep_loaded(context: Context, net: Classifier) -> None:
    """Let this process's later stages use a pretrained net without building it again."""
    _latest.clear()
    _latest[_identity(context, net.blueprint.net, net.blueprint.size)] = net


def release_net() -> None:
    _latest.clear()


def open_extractor(
    spec: ExtractionSpec, context: Context, stored: StoredDataset | None, device: Device
) -> Extractor:
    """The spec's net, or else the net of the input model."""
    probe = None
    if spec.net and stored:
        net = _latest.get(_identity(context, spec.net, spec.size))
        net = net or build_net(context, stored, spec.net, spec.size, spec.seed)
        keep_loaded(context, net)
    else:
        model, _ = bundle.load_model(context.locate(net_role(context)))
        net, probe = bundle.net_of(model), bundle.probe_of(model)
        # timm's nets read grey as three equal channels, so their kept features still hold.
        if stored and stored.description.channels == 3 and net.blueprint.net.family == "timm":
            net.blueprint = net.blueprint.replace(channels=3)
    depth = spec.depth or (len(probe.widths) if probe else net.feature_depths)
    may_round = spec.bfloat16 or bool(probe and probe.bfloat16)
    return Extractor(net.to(device.torch).eval(), depth, may_round and offers_bfloat16(device))


def net_role(context: Context) -> str:
    return "trained" if "trained" in context.inputs else "model"


def offers_bfloat16(device: Device) -> bool:
    return device.bfloat16 or "bfloat16" in device.candidates


def training_order(stored: StoredDataset, seed: int) -> Integers:
    """The order in which training images are read, so that any first few are a fair sample."""
    columns = stored.identities("train"), stored.strata("train"), stored.groups("train")
    return balanced_order(*columns, seed)


def pixel_keys(stored: StoredDataset, split: Split) -> Integers:
    """What the images' features are cached by."""
    return np.array(stored.digests(split), np.int64)


def labelled(
    table: Features, stored: StoredDataset, split: Split, rows: Integers | None = None
) -> Features:
    """Some rows of a split, all by default, up to the first one that is not in the table."""
    if not stored.description.counts.get(split):
        return table[:0]
    rows = np.arange(stored.description.counts[split]) if rows is None else rows
    places = table.places_of(pixel_keys(stored, split)[rows])
    count = int((places >= 0).cumprod().sum())
    rows = rows[:count]
    return table[places[:count]].having(
        identity=stored.identities(split)[rows],
        label=stored.labels(split)[rows],
        group=stored.groups(split)[rows],
    )


def _identity(context: Context, net: AnyNet, size: int) -> object:
    roles = [member.weights.role for member in net.members if member.weights]
    addresses = (context.inputs[role].address for role in (*roles, "dataset"))
    return net.model_dump_json(), size, *addresses
