"""`predict` with an ONNX file: one image, and a folder beside hand-written ONNX Runtime loops.

    python benchmarks/predict.py MODEL.onnx FOLDER [REPEATS]

Each time is of a whole process, from its start, and is the median of routes that take turns.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

# With "resized" it is what most people write: Pillow's resize, and batches of 16.
# With "whole" it gives the graph each image as it is, as the manual does.
LOOP = """
import json, sys, numpy as np, onnxruntime
from pathlib import Path
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
card = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
paths = sorted(str(p) for p in Path(sys.argv[2]).rglob("*") if p.is_file())
is_whole, mode = sys.argv[3] == "whole", "RGB" if card["channels"] == 3 else "L"
rows, step = [], 1 if is_whole else 16
for at in range(0, len(paths), step):
    images = [ImageOps.exif_transpose(Image.open(p)).convert(mode) for p in paths[at : at + step]]
    if not is_whole:
        images = [image.resize((card["size"],) * 2, Image.BILINEAR) for image in images]
    batch = np.stack([np.atleast_3d(image) for image in images]).transpose(0, 3, 1, 2)
    for path, scores in zip(paths[at:], session.run(["scores"], {"images": batch})[0]):
        label = card["classes"][scores.argmax()]
        rows.append({"path": path, "label": label, "confidence": float(scores.max())})
print(json.dumps(rows))
"""


def main(model: str, folder: str, repeats: str = "5") -> None:
    one = next(path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    predict = [sys.executable, "-m", "resladder", "predict", model, "--json"]
    routes = {
        "predict, one image": [*predict, str(one)],
        "predict, the folder": [*predict, folder],
        "a loop that resizes with Pillow": [sys.executable, "-c", LOOP, model, folder, "resized"],
        "a loop over whole images": [sys.executable, "-c", LOOP, model, folder, "whole"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in routes}
    answers = {}
    for _ in range(int(repeats)):
        for name, command in routes.items():
            started = time.perf_counter()
            printed = subprocess.run(command, capture_output=True, check=True).stdout
            seconds[name].append(time.perf_counter() - started)
            answers[name] = {row["path"]: row for row in json.loads(printed)}
    ours = answers["predict, the folder"]
    for name, rows in answers.items():
        others = sum(row["label"] != ours[path]["label"] for path, row in rows.items())
        gap = max(abs(row["confidence"] - ours[path]["confidence"]) for path, row in rows.items())
        print(
            f"{name}: {statistics.median(seconds[name]):.2f} s for {len(rows):,} image(s); "
            f"{others} label(s) differ from predict's, and confidences by up to {gap:.4f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
