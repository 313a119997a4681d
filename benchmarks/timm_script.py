"""Run timm's train.py, with the photos recipe's net as one more model, named `photos`.

python benchmarks/timm_script.py TRAIN_PY [ITS ARGUMENTS]
"""

import runpy
import sys

from timm.models import register_model

import resladder
from resladder.models.resnet.network import Residual


@register_model
def photos(num_classes: int, **_: object) -> Residual:
    return Residual(resladder.load_experiment("photos", data=".").net, 3, num_classes)


if __name__ == "__main__":
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
