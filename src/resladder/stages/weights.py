"""The weights stage: a pretrained net, fetched once and kept in the store."""

import time
from importlib import import_module
from pathlib import Path

from resladder.errors import BadInput
from resladder.experiment.specs import WeightsSpec
from resladder.runtime.context import Context, Outcome


def run(spec: WeightsSpec, context: Context) -> Outcome:
    if spec.file and not (spec.file.endswith(".safetensors") and Path(spec.file).is_file()):
        raise BadInput(f"net.file: {spec.file} is not a .safetensors file")
    # Imported by name, since a pod that only reuses this stage's artifact has no torch.
    try:
        backbone = import_module("resladder.models.timm.backbone")
    except ModuleNotFoundError as error:
        raise BadInput(
            f"the store has no weights for {spec.name}, and fetching them needs {error.name}, "
            "which is not installed here. Submit or schedule the run again, which stores them"
        ) from error
    started = time.monotonic()
    licence = backbone.save_weights(spec, context.out / spec.FILE)
    return Outcome({"licence": licence, "fetch_seconds": time.monotonic() - started})
