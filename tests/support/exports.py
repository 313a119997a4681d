"""Two small runs with exports in their store, made once, since tracing a net takes seconds."""

import io
import struct
from functools import cache

import resladder
from support.experiments import LADDER, experiment
from support.images import class_files, write


@cache
def exported_runs(base):
    """`first` knows ant, bee and cat, and squashes. `second` knows ant and dog, and crops."""
    runs = []
    arms = {"scratch": LADDER["arms"]["scratch"]}
    for name, fit, classes in (
        ("first", "squash", ["ant", "bee", "cat"]),
        ("second", "crop", ["ant", "dog"]),
    ):
        source = write(base / "exported" / name, class_files(classes, train=30))
        data = {"source": str(source), "val_share": 0.3, "fit": fit}
        planned = experiment(source, data=data, arms=arms)
        runs.append(resladder.run(planned, name, store=base / "exported/store"))
        resladder.load_model(runs[-1]).store_export()
    return runs


def grey_profile(gamma):
    """The least that makes an ICC profile for grey images."""
    white = struct.pack(">3i", 63190, 65536, 54061)
    tags = {
        b"wtpt": b"XYZ \0\0\0\0" + white,
        b"kTRC": b"curv\0\0\0\0" + struct.pack(">IH2x", 1, round(256 * gamma)),
    }
    table, offset = io.BytesIO(), 132 + 12 * len(tags)
    for name, content in tags.items():
        table.write(name + struct.pack(">II", offset, len(content)))
        offset += len(content)
    header = struct.pack(">I4xI12s12x4s28x12s48x", offset, 2 << 24, b"mntrGRAYXYZ ", b"acsp", white)
    return header + struct.pack(">I", len(tags)) + table.getvalue() + b"".join(tags.values())
