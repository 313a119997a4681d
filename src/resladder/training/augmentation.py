"""Varying a batch of images, on its device. Draws come from torch's own generators."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from resladder.experiment.augmentation import Augmentation
from resladder.tasks import Task
from resladder.training.batches import send

_LOG_ASPECT = math.log(4 / 3)
_LUMA = (0.299, 0.587, 0.114)


def augment(
    images_NHWC: Tensor,
    labels_N: Tensor,
    mirrored_N: Tensor,
    settings: Augmentation,
    size: int,
    task: Task,
) -> tuple[Tensor, Tensor]:
    """N×C×H×W images of `size` on the 0–255 scale, and their labels or N×K mixed targets."""
    count, side, device = len(images_NHWC), images_NHWC.shape[1], images_NHWC.device
    images = images_NHWC.permute(0, 3, 1, 2)
    if settings.crop < 1:
        images = resized_crops(images, draw_boxes(count, side, settings.crop), size)
    else:
        images = resize(images, size)
    reach = round(settings.shift * size)
    if settings.flip or settings.flip_vertical or reach:
        offsets = torch.randint(-reach, reach + 1, (2, count), device=device)
        upended = torch.rand(count) < 0.5 if settings.flip_vertical else mirrored_N & False
        flips = send(torch.stack([upended, mirrored_N & settings.flip]), device)
        images = flip_and_shift(images.permute(0, 2, 3, 1), flips, offsets).permute(0, 3, 1, 2)
    if settings.colour:
        factors = 1 + settings.colour * (2 * torch.rand(3, count) - 1)
        images = recolour(images, send(factors, device))
    if settings.mixup:
        alpha = torch.tensor(settings.mixup)
        weight = float(torch.distributions.Beta(alpha, alpha).sample())
        return mix(images.float(), weight), mix(task.truths(labels_N), weight)
    return images, labels_N


def flip_and_shift(images_NHWC: Tensor, flips_2N: Tensor, offsets_2N: Tensor) -> Tensor:
    """Move each image's rows and columns, in one gather. Edge pixels fill what a shift uncovers."""
    images, side, _, channels = images_NHWC.shape
    line = torch.arange(side, device=images_NHWC.device)
    shifted = (line + offsets_2N[:, :, None]).clamp_(0, side - 1)
    rows, columns = torch.where(flips_2N[:, :, None], side - 1 - shifted, shifted)
    rows = rows + torch.arange(images, device=line.device)[:, None] * side
    pixels = (rows[:, :, None] * side + columns[:, None, :]).flatten()
    return images_NHWC.reshape(-1, channels).index_select(0, pixels).view(images_NHWC.shape)


def resize(images_NCHW: Tensor, size: int) -> Tensor:
    """`uint8` squares of `size`, by an antialiased bilinear filter."""
    if images_NCHW.shape[2:] == (size, size):
        return images_NCHW
    if images_NCHW.is_cpu:  # Only a CPU has a kernel for uint8.
        return F.interpolate(images_NCHW, (size, size), mode="bilinear", antialias=True)
    resized = F.interpolate(images_NCHW.float(), (size, size), mode="bilinear", antialias=True)
    return resized.round_().byte()


def draw_boxes(count: int, side: int, least_area: float) -> Tensor:
    """N×4 boxes (top, left, height, width) of random area and place, from 3:4 to 4:3 in shape."""
    area, aspect, *corner = torch.rand(4, count)
    area = least_area + (1 - least_area) * area
    # A large crop only fits if it is nearly square.
    aspect = (2 * aspect - 1) * (-area.log()).clamp(max=_LOG_ASPECT)
    extent = (side * (area * torch.stack([-aspect, aspect]).exp()).sqrt()).round().clamp(1, side)
    start = (torch.stack(corner) * (side - extent + 1)).floor()
    return torch.cat([start, extent]).T.long()


def resized_crops(images_NCHW: Tensor, boxes_N4: Tensor, size: int) -> Tensor:
    if not images_NCHW.is_cpu:
        return resized_crops_at_once(images_NCHW, send(boxes_N4, images_NCHW.device), size)
    crops = images_NCHW.new_empty(len(images_NCHW), size, size, images_NCHW.shape[1])
    crops = crops.permute(0, 3, 1, 2)
    for index, (top, left, height, width) in enumerate(boxes_N4.tolist()):
        box = images_NCHW[index : index + 1, :, top : top + height, left : left + width]
        crops[index] = resize(box.contiguous(memory_format=torch.channels_last), size)[0]
    return crops


def resized_crops_at_once(images_NCHW: Tensor, boxes_N4: Tensor, size: int) -> Tensor:
    """The same filter as two matrix products, since a GPU is slow at one image a time."""
    start, extent = boxes_N4.T.float().view(2, 2, -1, 1, 1)
    device = images_NCHW.device
    pixels = torch.arange(images_NCHW.shape[2], device=device) + 0.5 - start
    centres = (torch.arange(size, device=device)[:, None] + 0.5) * extent / size
    weights = (1 - (pixels - centres).abs() / (extent / size).clamp(min=1)).clamp_(min=0)
    weights *= (pixels > 0) & (pixels < extent)
    down, across = (weights / weights.sum(3, keepdim=True))[:, :, None]
    crops: Tensor = down @ images_NCHW.float() @ across.mT
    return crops.round_().byte()


def recolour(images_NCHW: Tensor, factors_3N: Tensor) -> Tensor:
    """Scale each image's brightness, contrast and saturation, as one matrix on its colours."""
    count, channels, height, width = images_NCHW.shape
    pixels_NPC = images_NCHW.permute(0, 2, 3, 1).reshape(count, -1, channels).float()
    luma_C1 = send(torch.tensor(_LUMA if channels == 3 else (1.0,)), pixels_NPC.device)[:, None]
    brightness, contrast, saturation = factors_3N[:, :, None, None]
    mixing = saturation * torch.eye(channels, device=luma_C1.device) + (1 - saturation) * luma_C1
    # A sample of the pixels gives the mean grey nearly as well, in far less time.
    grey = pixels_NPC[:, :: 1 + height * width // 1000].mean(1, keepdim=True) @ luma_C1
    changed: Tensor = pixels_NPC @ (brightness * contrast * mixing)
    changed.add_(brightness * (1 - contrast) * grey).clamp_(0, 255)
    return changed.view(count, height, width, channels).permute(0, 3, 1, 2)


def mix(batch: Tensor, weight: float) -> Tensor:
    """Blend each example with the one before it. The batch is in random order already."""
    return batch.lerp(batch.roll(1, 0), min(weight, 1 - weight))
