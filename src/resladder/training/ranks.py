"""What the processes of one training stage do together. Each also works in a lone process.

Every process must make the same calls in the same order, or the others wait for ever.
"""

from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist
from torch import Tensor, nn


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def maximum(values: Sequence[float]) -> list[float]:
    """Each value's maximum over the processes, so that they all decide alike."""
    if world_size() == 1:
        return [float(value) for value in values]
    shared = torch.tensor(values, dtype=torch.float64, device=_device())
    dist.all_reduce(shared, dist.ReduceOp.MAX)
    return shared.tolist()


def barrier() -> None:
    """Wait until every process has come this far."""
    maximum([0])


def divided(count: int, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """`compute(torch.arange(count))`, with each process computing one stretch of the rows.

    `compute` gives one row for each index. Every process gets all the rows, in order. Before
    scoring a net this way, call `share_buffers`.
    """
    world = world_size()
    if world == 1:
        return compute(torch.arange(count))
    # Stretches must be equally long, so the last row is repeated to fill them.
    each = -(-count // world)
    mine = compute(torch.arange(rank() * each, (rank() + 1) * each).clamp(max=count - 1))
    sent = mine.to(_device()).contiguous()
    parts = [torch.empty_like(sent) for _ in range(world)]
    dist.all_gather(parts, sent)
    return torch.cat(parts)[:count].to(mine.device)


def share_buffers(net: nn.Module) -> None:
    """Give every process rank 0's batch-norm statistics, which are the ones that get saved."""
    if world_size() > 1:
        for buffer in net.buffers():
            shared = buffer.to(_device()).contiguous()
            dist.broadcast(shared, 0)
            buffer.copy_(shared)


def _device() -> torch.device:
    return torch.device("cuda" if dist.get_backend() == "nccl" else "cpu")
