"""A pair's cascade beside the same pair with both nets run on every image, as ONNX and in torch.

    python benchmarks/cascade.py RUN [STORE]

Both read the run's test images, taking turns batch by batch. Decoding is not counted.
"""

import sys
import time
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime

import resladder
from resladder.data.database import StoredDataset
from resladder.serving.net import as_input, batch_size
from resladder.serving.torch_files import as_onnx

TIMED_BATCHES = 24


def main() -> None:
    results = resladder.read_run(*sys.argv[1:])
    model = resladder.load_model(results)
    whole = deepcopy(model.net)
    whole.module.head.least_certainty.fill_(1)
    dataset = results.store.artifacts.open(results.state.records["dataset"].artifact)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    routes = {}
    for name, net in {"cascade": model.net, "both nets": whole}.items():
        content = as_onnx(deepcopy(net.module), model.card).SerializeToString()
        run = onnxruntime.InferenceSession(content, options).run
        routes["ONNX", name] = lambda images, run=run: run(None, {"images": images})
        routes["torch", name] = net.judge
    with TemporaryDirectory() as folder:
        stored = StoredDataset(partial(dataset.fetch, folder=Path(folder)))
        images, count = stored.images("test", model.size), stored.description.counts["test"]
        shape = TIMED_BATCHES, batch_size(model.net, model.size)
        seconds = dict.fromkeys(routes, 0.0)
        for rows in np.resize(np.random.default_rng(0).permutation(count), shape):
            batch = as_input(images.take(rows.tolist()), model.card.channels)
            for route, judge in routes.items():
                started = time.perf_counter()
                judge(batch)
                seconds[route] += time.perf_counter() - started
    for runtime in ("ONNX", "torch"):
        print(
            f"{runtime}: {seconds[runtime, 'both nets'] / seconds[runtime, 'cascade']:.1f}× as fast"
        )


if __name__ == "__main__":
    main()
