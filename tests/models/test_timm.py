"""timm's nets as a family: loading, climbing, and use without the hub."""

import shutil

import pytest
import timm
import torch
from safetensors.torch import load_file
from support.experiments import experiment, folder_of, statuses
from support.pretrained import skip_without_hub, weights_file

import resladder
from resladder import BadInput
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.family import Growth

KINDS = ["test_resnet", "test_convnext", "test_efficientnet", "test_vit"]


def classifier(name, size, **settings):
    net = {"family": "timm", "name": name, **settings}
    return build_classifier(Blueprint(net=net, size=size, channels=3, classes=("a", "b"))).eval()


def pixels(size):
    return torch.randint(256, (3, 3, size, size), generator=torch.Generator().manual_seed(0)).byte()


def ladder(source, net, sizes=(32, 64), **solver):
    solver = {"optimizer": "adamw", "batch": 16, "rate": 1e-3, "restart": False, **solver}
    rungs = [{"size": size, "steps": 15} for size in sizes]
    return experiment(source, net=net, solver=solver, arms={"ladder": {"rungs": rungs}})


@pytest.mark.parametrize("name", KINDS)
def test_a_net_is_given_what_its_authors_normalisation_gives(name):
    net, images = classifier(name, 64), pixels(64)
    config = timm.get_pretrained_cfg(name)
    mean, std = (torch.tensor(values)[:, None, None] for values in (config.mean, config.std))
    torch.testing.assert_close(net.prepare(images), (images / 255 - mean) / std)
    grey = images[:, :1]
    torch.testing.assert_close(net.prepare(grey), net.prepare(grey.expand(-1, 3, -1, -1)))


@pytest.mark.parametrize("name", KINDS)
def test_layer_groups_hold_every_parameter_once_and_end_in_the_head(name):
    net = classifier(name, 64)
    groups = net.layer_groups()
    assert sorted(sum(groups, [])) == sorted(dict(net.body.named_parameters()))  # noqa: RUF017
    assert len(groups) > 3
    assert groups[-1] == ["head.weight", "head.bias"]


@pytest.mark.parametrize("name", KINDS)
def test_shallow_features_do_not_depend_on_the_deeper_layers(name):
    net, images = classifier(name, 64), pixels(64)
    torch.testing.assert_close(
        net.features(images, 2), net.features(images, net.feature_depths)[:2]
    )


def test_a_transformer_upscales_to_what_it_computes_at_that_size_anyway():
    small, large = classifier("test_vit", 32), classifier("test_vit", 80)
    torch.nn.init.normal_(small.body.head.weight)
    large.grow_from(small, Growth())
    assert large.body.backbone.pos_embed.shape[1] == 1 + 5 * 5
    torch.testing.assert_close(large(pixels(80)), small(pixels(80)), atol=1e-4, rtol=0)
    state = {"backbone.pos_embed": small.body.backbone.pos_embed.detach()}
    grown = large.grow_like_weights(small, state, Growth())
    assert torch.equal(grown["backbone.pos_embed"], large.body.backbone.pos_embed)


def positions(trained_at, size):
    """The grid of a transformer that loads weights from another size."""
    torch.manual_seed(0)
    weights = timm.create_model("test_vit", img_size=trained_at, num_classes=0).state_dict()
    (net := classifier("test_vit", size)).load_pretrained(weights)
    table_TD = net.body.backbone.pos_embed[0]
    assert torch.equal(table_TD[0], weights["pos_embed"][0, 0])
    return table_TD[1:].unflatten(0, (size // 16, size // 16))


@pytest.mark.parametrize(("size", "centre"), [(96, slice(4, 10)), (176, slice(1, 12))])
def test_positions_for_large_images_keep_their_usual_spacing_on_small_ones(size, centre):
    assert torch.equal(positions(448, size), positions(448, 224)[centre, centre])


@pytest.mark.parametrize(("trained_at", "size"), [(224, 112), (448, 224), (448, 320)])
def test_other_positions_span_the_whole_table(trained_at, size):
    whole_1DHW = positions(trained_at, trained_at).permute(2, 0, 1)[None]
    resized = torch.nn.functional.interpolate(
        whole_1DHW, size // 16, mode="bicubic", antialias=True
    )
    torch.testing.assert_close(positions(trained_at, size), resized[0].permute(1, 2, 0))


def test_an_upscaled_patch_kernel_keeps_the_answer_on_the_resized_image():
    small, large = classifier("test_vit", 32, patch=8), classifier("test_vit", 64, patch=16)
    large.grow_from(small, Growth())
    x = small.prepare(pixels(32))
    patches = x.unfold(2, 8, 8).unfold(3, 8, 8).flatten(1, 3)
    patches = torch.nn.functional.interpolate(patches, 16, mode="bicubic", antialias=True)
    resized = patches.view(3, 3, 4, 4, 16, 16).transpose(3, 4).reshape(3, 3, 64, 64)
    found, expected = large.body.backbone(resized), small.body.backbone(x)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_upscale_module_resamples_a_transformers_positions():
    def net(size):
        return timm.create_model("test_vit", img_size=size, dynamic_img_size=True).eval()

    small, x = net(32), pixels(64) / 255
    large = resladder.upscale_module(small, net(64), torch.zeros(1, 3, 32, 32))
    torch.testing.assert_close(large(x), small(x), atol=1e-4, rtol=0)


def test_a_ladder_starts_from_the_weights_and_needs_them_only_once(source, tmp_path):
    file = weights_file(tmp_path, "test_vit")
    net = {"family": "timm", "name": "test_vit", "file": str(file)}
    first = resladder.run(ladder(source, net, frozen=2))
    trained = load_file(folder_of(first, "train-ladder-64") / "model.safetensors")
    kernel = "patch_embed.proj.weight"
    assert torch.equal(trained[f"body.backbone.{kernel}"], load_file(file)[kernel])
    assert first.arms["ladder"].top1 > 0.6
    assert statuses(resladder.run(ladder(source, net)))["weights-test_vit"] == "reused"

    file.unlink()
    shutil.rmtree(folder_of(first, "weights-test_vit"))
    assert len([*resladder.load_model(first).predict([source / "test"])]) == 18


def test_other_weights_in_the_same_file_are_not_a_stale_hit(source, tmp_path):
    net = {"family": "timm", "name": "test_convnext", "file": str(weights_file(tmp_path))}
    resladder.run(ladder(source, net, [32]))
    content = bytearray((tmp_path / "test_convnext.safetensors").read_bytes())
    content[len(content) // 2 // 4 * 4] ^= 1
    (tmp_path / "test_convnext.safetensors").write_bytes(content)
    assert statuses(resladder.run(ladder(source, net, [32])))["train-ladder-32"] == "done"


@pytest.mark.parametrize(
    ("net", "message"),
    [
        ("timm:resnet1234", "timm has no model 'resnet1234'"),
        ("timm:vit_small_patch14_dinov2", "The nearest size that it takes is 28"),
        ({"family": "timm", "name": "test_vit", "file": "absent.safetensors"}, "absent"),
    ],
)
def test_a_net_that_cannot_be_had_is_refused(source, net, message):
    with pytest.raises(BadInput, match=message):
        resladder.run(ladder(source, net))


def test_weights_of_another_net_are_refused(source, tmp_path):
    net = {"family": "timm", "name": "test_vit", "file": str(weights_file(tmp_path))}
    with pytest.raises(BadInput, match="does not hold weights for test_vit"):
        resladder.run(ladder(source, net))


def test_without_the_hub_the_message_says_what_to_do(source, cli, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    reply = cli("train", source, "--minutes", 0.5)
    assert reply.status == 2
    assert "--weights FILE" in reply.err
    assert "--net resnet" in reply.err


def test_a_published_net_gives_timms_own_features(source):
    name = "convnext_atto.d2_in1k"
    skip_without_hub(name)
    results = resladder.train(source, 0.5, net=f"timm:{name}", size=32)
    assert results.state.records["head"].metrics["licence"] == "apache-2.0"
    body = resladder.load_model(results).module.body
    reference = timm.create_model(name, pretrained=True, num_classes=0).eval()
    x = body.prepare(pixels(32))
    torch.testing.assert_close(body.body.backbone(x), reference(x), atol=1e-4, rtol=0)
