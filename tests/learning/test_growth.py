"""What upscaling keeps."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from resladder import BadInput, upscale_module
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.family import FilterInit, Growth
from resladder.models.resizing import area_matrix, resize_kernel
from resladder.models.thesis.growth import new_filters


def classifier(net, size, channels=3):
    """With weights far from their start, as after training."""
    built = build_classifier(
        Blueprint(net=net, size=size, channels=channels, classes=tuple("abcd"))
    )
    for weight in built.parameters():
        nn.init.normal_(weight, std=0.3 * weight[0].numel() ** -0.5)
    return built.eval()


def pixels(size, channels=3):
    torch.manual_seed(0)
    return torch.randint(256, (5, channels, size, size), dtype=torch.uint8)


def replicated(images, factor):
    return images.repeat_interleave(factor, 2).repeat_interleave(factor, 3)


POOLS = st.none() | st.fixed_dictionaries({"size": st.integers(2, 3), "stride": st.integers(1, 2)})
CONVS = st.fixed_dictionaries(
    {"filters": st.integers(1, 7), "kernel": st.integers(1, 3), "pool": POOLS}
)


@given(
    st.lists(CONVS, min_size=1, max_size=2),
    st.integers(14, 17),
    st.integers(2, 3),
    st.sampled_from([1, 3]),
)
def test_scaled_filters_keep_the_logits_on_replicated_images(convs, base, factor, channels):
    net, images = {"base": base, "convs": convs, "hidden": 9}, pixels(base, channels)
    small, large = classifier(net, base, channels), classifier(net, base * factor, channels)
    large.grow_from(small, Growth())
    assert large.blueprint.net.upscales_exactly(base, base * factor)
    torch.testing.assert_close(large(replicated(images, factor)), small(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize("net", ["net-1", "net-2", "net-3", "net-4"])
def test_the_named_nets_climb_both_rungs_exactly(net):
    images = pixels(8)
    nets = [classifier(net, size) for size in (8, 16, 32)]
    nets[1].grow_from(nets[0], Growth())
    nets[2].grow_from(nets[1], Growth())
    torch.testing.assert_close(nets[2](replicated(images, 4)), nets[0](images), atol=1e-4, rtol=0)


def test_upscaling_by_two_is_the_thesiss_rule():
    small, large = classifier("net-3", 8), classifier("net-3", 16)
    large.grow_from(small, Growth())
    assert torch.equal(large.body.conv1.weight, replicated(small.body.conv1.weight, 2) / 4)
    dense = large.body.fc6.weight.detach().view(512, 13, 13, 12)
    assert torch.equal(dense[:, ::2, ::2].flatten(1), small.body.fc6.weight)
    assert dense.count_nonzero() == small.body.fc6.weight.numel()


@pytest.mark.parametrize("init", FilterInit.__args__)
def test_added_filters_nearly_keep_the_logits_and_start_at_rest(init):
    images, small = pixels(8), classifier("net-3", 8)
    large = classifier({"convs": [{"filters": 16, "kernel": 2}], "hidden": 512}, 16)
    large.grow_from(small, Growth(init=init))
    momentum = large.grow_like_weights(small, small.body.state_dict(), Growth(init=init))
    assert (large(replicated(images, 2)) - small(images)).norm() < 0.05 * small(images).norm()
    assert torch.equal(momentum["conv1.weight"][:12], large.body.conv1.weight[:12])
    assert not momentum["conv1.weight"][12:].any()


def test_the_nine_initialisations():
    old = torch.tensor([[[[1.0, 2], [3, 4]]]])
    expected = {
        "zero": [0, 0, 0, 0],
        "flip-horizontal": [2, 1, 4, 3],
        "flip-vertical": [3, 4, 1, 2],
        "flip-diagonal": [1, 3, 2, 4],
        "flip-centre": [4, 3, 2, 1],
    }
    assert {init: new_filters(old, 1, init).flatten().tolist() for init in expected} == expected
    torch.manual_seed(0)
    for suffix, sigma in (("", 1e-2), ("/10", 1e-3), ("/100", 1e-4), ("/1000", 1e-5)):
        assert new_filters(old, 999, f"gaussian{suffix}").std() == pytest.approx(sigma, rel=0.05)


@given(st.integers(1, 8), st.integers(0, 8))
def test_a_resized_kernel_answers_as_the_old_one_does_to_the_shrunk_patch(side, more):
    torch.manual_seed(0)
    kernel, patch = torch.randn(side, side), torch.randn(side + more, side + more)
    average = area_matrix(side + more, side)
    expected = (kernel * (average @ patch @ average.T)).sum()
    found = (resize_kernel(kernel, side + more) * patch).sum()
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@given(
    st.integers(2, 6),
    st.integers(0, 4),
    st.lists(st.tuples(st.integers(1, 2), st.integers(0, 1)), min_size=1, max_size=3),
)
def test_wider_and_deeper_residual_nets_keep_the_function_and_then_learn(width, wider, blocks):
    images = pixels(16)
    before = {"family": "resnet", "width": width, "depth": [old for old, _ in blocks]}
    after = before | {"width": width + wider, "depth": [old + new for old, new in blocks]}
    small, large = classifier(before, 16), classifier(after, 16)
    for net in (small, large):
        for norm in (layer for layer in net.modules() if isinstance(layer, nn.BatchNorm2d)):
            nn.init.uniform_(norm.weight, 0.5, 1.5)
            nn.init.uniform_(norm.bias, 0.2, 0.5)
    large.grow_from(small, Growth())
    torch.testing.assert_close(large(images), small(images), atol=1e-4, rtol=0)

    optimizer = torch.optim.SGD(large.parameters(), lr=0.05)
    for _ in range(3):
        optimizer.zero_grad()
        F.cross_entropy(large.train()(images), torch.arange(5) % 4).backward()
        optimizer.step()
    convolutions = [weight for weight in large.parameters() if weight.ndim == 4]
    assert all(weight.grad.flatten(1).any(1).all() for weight in convolutions)


def test_a_groups_first_block_keeps_the_function_too():
    images, before = pixels(16), {"family": "resnet", "width": 4, "depth": [0, 0, 1]}
    small, large = classifier(before, 16), classifier(before | {"depth": [1, 1, 1]}, 16)
    large.grow_from(small, Growth())
    torch.testing.assert_close(large(images), small(images), atol=1e-4, rtol=0)


def test_upscale_module_resizes_patches_and_flattened_maps():
    def patches(size):
        return nn.Sequential(nn.Conv2d(3, 4, size // 4, size // 4), nn.Flatten(), nn.Linear(64, 2))

    def dense(size):
        return nn.Sequential(nn.Conv2d(3, 4, 1), nn.Flatten(), nn.Linear(4 * size**2, 2))

    images = pixels(8) / 255
    for build in (patches, dense):
        small = build(8)
        large = upscale_module(small, build(16), images)
        torch.testing.assert_close(large(replicated(images, 2)), small(images))


def test_a_layer_that_cannot_be_upscaled_is_named():
    def net(size):
        return nn.Sequential(nn.LayerNorm([3, size, size]), nn.Conv2d(3, 4, 1))

    with pytest.raises(BadInput, match=r"cannot upscale '0\.weight'"):
        upscale_module(net(8), net(16), torch.zeros(1, 3, 8, 8))
