"""How training is computed: the device, its fast paths, and checkpoints."""

from typing import Annotated, Literal

from pydantic import Field

from resladder.schema import Count, Model, Positive


class Loop(Model):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    """auto is CUDA if there is a GPU, and otherwise the CPU. cuda:N names the first GPU to use."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is bfloat16 on a CPU with instructions for it, and on a GPU if a check shows it pays."""
    compile: bool | Literal["auto"] = "auto"
    """Use torch.compile, if a C++ compiler is installed. auto checks it in long stages on CUDA."""
    winograd: bool = True
    """Train a residual net's wide layers by Winograd's method, in float32 on a CPU."""
    cuda_graph: bool | Literal["auto"] = "auto"
    """Capture the whole step in a CUDA graph. auto does so if a check shows that it pays."""
    processes: Count = 1
    """Train on this many GPUs, or CPU processes, on each node."""
    nodes: Count = 1
    """Train on this many pods. The local engine runs all their processes on its own machine."""
    memory_mb: Count = 4096
    """A training split that is larger than this streams from LMDB instead of staying resident."""
    test_every: Count | None = None
    """Steps between points of the accuracy curve. The default gives five a rung."""
    checkpoint_seconds: Positive = 60
    checkpoint_every: Count | None = None
    """Also write a checkpoint after this many steps."""

    @property
    def world_size(self) -> int:
        """The number of processes that share each batch, over all nodes."""
        return self.nodes * self.processes
