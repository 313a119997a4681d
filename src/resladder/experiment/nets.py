"""The families of network, under the names that `experiment` uses."""

from resladder.models.custom.settings import CustomNet
from resladder.models.families import Net, expand_shorthand
from resladder.models.lenet.settings import LeNet
from resladder.models.resnet.settings import ResNet
from resladder.models.thesis.settings import Conv, ThesisNet

NAMED_NETS = {
    name: expand_shorthand(name) for name in "net-1 net-2 net-3 net-4 resnet lenet".split()
}
__all__ = ["NAMED_NETS", "Conv", "CustomNet", "LeNet", "Net", "ResNet", "ThesisNet"]
