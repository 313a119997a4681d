"""Images whose labels are coloured marks, each in a corner of its own."""

import numpy as np

from support import images

MARKS = {"red": (0, 0), "green": (0, 1), "blue": (1, 0), "white": (1, 1)}
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "white": (255,) * 3}


def marked(labels, number, side=32):
    pixels, half = images.noise(number, side) // 3, side // 2
    for label in labels:
        top, left = (half * at + 2 for at in MARKS[label])
        pixels[top : top + half - 4, left : left + half - 4] = COLOURS[label]
    return images.encoded(pixels)


def marks_of(number):
    return [
        label for label in MARKS if np.random.default_rng([number, *label.encode()]).random() < 0.4
    ]


def source(folder, numbers, checked=("red", "green", "blue"), told=lambda labels: labels):
    """Every image may have any mark, and the table names only those that are `checked`."""
    files = {f"{number}.png": marked(marks_of(number), number) for number in numbers}
    rows = (
        f"{number}.png,{'|'.join(told([each for each in marks_of(number) if each in checked]))}\n"
        for number in numbers
    )
    return images.write(folder, files | {"labels.csv": "file,labels\n" + "".join(rows)})
