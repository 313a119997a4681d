"""How often the hottest point of `predict --explain` falls in one of DeepPCB's defect boxes.

    python benchmarks/evidence.py RUN IMAGES BOXES [--store STORE]

IMAGES is a folder of defective boards that RUN did not learn from. BOXES is a checkout of the
DeepPCB repository, in which a board's .txt file has a line `left top right bottom kind` a defect.
"""

import argparse
import re
from pathlib import Path

import numpy as np

import resladder
from resladder.serving.explaining import evidence_maps

SIDE, MOST_IMAGES = 640, 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("images", type=Path)
    parser.add_argument("boxes", type=Path)
    parser.add_argument("--store")
    options = parser.parse_args()
    model, files = (
        resladder.load_model(options.run, store=options.store),
        sorted(options.images.iterdir()),
    )
    boxes = {file.stem: file for file in options.boxes.rglob("*.txt")}
    hits, chances = [], []
    for image, _, heat in evidence_maps(model, files[:: -(-len(files) // MOST_IMAGES)]):
        inside = np.zeros((SIDE, SIDE), bool)
        own = boxes[re.findall(r"\d{8}", image.name)[-1]]
        for left, top, right, bottom, _ in np.loadtxt(own, int, ndmin=2):
            inside[top:bottom, left:right] = True
        hottest = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) * SIDE / len(heat)
        hits.append(inside[tuple(hottest.astype(int))])
        chances.append(inside.mean())
    print(
        f"in a box on {np.mean(hits):.1%} of {len(hits)} boards. Chance is {np.mean(chances):.1%}"
    )


if __name__ == "__main__":
    main()
