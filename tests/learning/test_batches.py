"""Batches are a function of the seed and the step, and each augmentation does what it says."""

from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from resladder.experiment.augmentation import Augmentation
from resladder.experiment.ramp import Segment
from resladder.experiment.solver import Solver
from resladder.experiment.specs import RungSpec
from resladder.tasks.single_label import SingleLabel
from resladder.training import augmentation
from resladder.training.batches import Examples
from resladder.training.sampling import Cursor, Sampler, balanced_order

EVERYTHING = {"flip": True, "flip_vertical": True, "shift": 0.2, "crop": 0.3, "colour": 0.4}


def examples(count=20, size=12, channels=3):
    torch.manual_seed(0)
    return Examples(torch.randint(256, (count, size, size, channels)).byte(), torch.arange(count))


def batches(data, steps, *, size=12, batch=8, solver=None, rank=0, world=1, **varied):
    rung = RungSpec(net="resnet", size=size, solver=solver or Solver(), augmentation=varied)
    sampler, segment = (
        Sampler(data, rung, SingleLabel(len(data)), 0, rank, world),
        Segment(size, batch, 99),
    )
    return list(sampler.batches(segment, sampler.after(Cursor(), segment, steps.start), steps))


@given(st.integers(0, 12), st.sampled_from([1, 3]), st.booleans())
def test_a_batch_depends_on_the_seed_and_step_alone(start, channels, balance):
    data = examples(channels=channels)
    settings = EVERYTHING | {"size": 8, "mixup": 0.5, "solver": Solver(balance=balance)}
    expected = batches(data, range(start + 1), **settings)[-1]
    (alone,) = batches(data, range(start, start + 1), **settings)
    assert expected[0].shape == (8, channels, 8, 8)
    assert 0 <= expected[0].min() <= expected[0].max() <= 255
    torch.testing.assert_close(alone, expected, atol=0, rtol=0)


@pytest.mark.parametrize("world", [2, 4])
def test_processes_share_a_batch(world):
    shares = [batches(examples(), range(3, 4), rank=r, world=world)[0][1] for r in range(world)]
    assert torch.stack(shares, 1).flatten().equal(batches(examples(), range(3, 4))[0][1])


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 20)), max_size=5))
def test_a_cursor_skips_to_where_single_steps_lead(segments):
    cursor, epoch, offset = Cursor(), 0, 0
    for steps, batch in segments:
        cursor = cursor.after(steps, batch, 20)
        for _ in range(steps):
            epoch, offset = (epoch, offset + batch) if offset + batch <= 20 else (epoch + 1, batch)
    assert cursor == (epoch, offset)


def test_two_epochs_show_each_image_once_each_way():
    data = examples(8)
    drawn = batches(data, range(2), flip=True)
    seen = [image.permute(1, 2, 0).tolist() for images, _ in drawn for image in images]
    assert sorted(seen) == sorted([*data.images.tolist(), *data.images.flip(2).tolist()])


def test_a_vertical_flip_upends_some_images():
    data = examples()
    ((images, labels),) = batches(data, range(1), batch=20, flip_vertical=True)
    pairs = zip(images.permute(0, 2, 3, 1), data.images[labels], strict=True)
    ways = {(shown.equal(own), shown.equal(own.flip(0))) for shown, own in pairs}
    assert ways == {(True, False), (False, True)}


def test_a_balanced_epoch_shows_classes_equally_and_repeats_no_image_needlessly():
    labels = torch.tensor([0] * 400 + [2] * 20)
    order = balanced_order(labels, torch.Generator().manual_seed(0))
    assert labels[order].bincount().tolist() == [210, 0, 210]
    showings = Counter(order.tolist())
    assert {count for index, count in showings.items() if index < 400} == {1}
    assert {showings[index] for index in range(400, 420)} == {10, 11}
    assert 10 < labels[order[:50]].count_nonzero() < 40
    drawn = batches(
        Examples(examples(420).images, labels), range(1), batch=420, solver=Solver(balance=True)
    )
    assert drawn[0][1].bincount().tolist() == [210, 0, 210]


@given(st.integers(16, 300), st.floats(0.1, 0.99))
def test_crops_lie_inside_the_image_and_keep_their_share(side, least):
    torch.manual_seed(0)
    top, left, height, width = augmentation.draw_boxes(200, side, least).T
    assert min(top.min(), left.min()) >= 0
    assert max((top + height).max(), (left + width).max()) <= side
    assert ((height + 0.5) * (width + 0.5)).min() >= least * side**2


@pytest.mark.parametrize("size", [7, 20, 40])
def test_the_gpus_way_to_crop_gives_the_cpus_pixels(size):
    images = examples(size=32).images.permute(0, 3, 1, 2)
    boxes = augmentation.draw_boxes(len(images), 32, 0.2)
    one_by_one = augmentation.resized_crops(images, boxes, size)
    at_once = augmentation.resized_crops_at_once(images, boxes, size)
    assert (one_by_one.int() - at_once.int()).abs().max() <= 1


def test_each_colour_factor_has_its_meaning():
    images = examples(1).images.permute(0, 3, 1, 2).float()
    grey = (images * torch.tensor([0.299, 0.587, 0.114])[:, None, None]).sum(1, keepdim=True)
    expected = {(1, 1, 1): images, (0.5, 1, 1): images / 2, (1, 0, 1): grey.mean(), (1, 1, 0): grey}
    for factors, wanted in expected.items():
        changed = augmentation.recolour(images, torch.tensor(factors).float()[:, None])
        torch.testing.assert_close(changed, wanted.expand_as(changed), atol=1e-3, rtol=0)


def test_mixup_blends_labels_as_it_blends_images():
    data = examples()
    ((images, targets),) = batches(data, range(1), mixup=5)
    assert (targets > 0).sum(1).tolist() == [2] * 8
    torch.testing.assert_close(images, torch.einsum("nk,khwc->nchw", targets, data.images.float()))


def test_strength_rises_with_size():
    full = Augmentation(crop=0.2, colour=0.4, mixup=0.2, full_at=200)
    half = full.at(100)
    assert (half.crop, half.colour, half.mixup) == pytest.approx((0.6, 0.2, 0.1))
    assert full.at(200) == full.at(300) == full
