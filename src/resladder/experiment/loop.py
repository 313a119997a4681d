"""How training is computed: the device, its fast paths, and checkpoints."""

from typing import Annotated, Literal

from pydantic import Field

from resladder.schema import Count, Model, Positive


class Loop(Model):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is bfloat16 on a CPU that has instructions for it, and float32 elsewhere."""
    compile: bool = False
    """Use torch.compile, if a C++ compiler is installed. It pays in long stages."""
    winograd: bool = True
    """Train a residual net's wide layers by Winograd's method, in float32 on a CPU."""
    cuda_graph: bool = False
    """Capture the whole step in a CUDA graph."""
    processes: Count = 1
    """Train on this many GPUs, or CPU processes, through torchrun."""
    memory_mb: Count = 4096
    """A training split that is larger than this streams from LMDB instead of staying resident."""
    test_every: Count | None = None
    """Steps between points of the accuracy curve. The default gives five a rung."""
    checkpoint_seconds: Positive = 60
    checkpoint_every: Count | None = None
    """Also write a checkpoint after this many steps."""
