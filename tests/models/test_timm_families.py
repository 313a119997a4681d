"""A small member of every timm family works, or is refused by name before any work.

`make test` tries those that differ most. `pytest -m families` tries the rest, in a few minutes.
"""

import pytest
import timm
import torch

from resladder import BadInput
from resladder.models.classifier import Blueprint, build_classifier
from resladder.models.timm.settings import TimmNet

SIZES = {"deepseek_vit_412m": 84}
"""For a net whose own size would take minutes."""
USUAL = (
    "xcit_nano_12_p16_224 efficientvit_m0 poolformer_s12 efficientformer_l1 pvt_v2_b0 "
    "eva02_tiny_patch14_224"
).split()
OTHERS = """
beit_base_patch16_224 halonet26t test_byobnet cait_xxs24_224 coat_tiny convit_tiny
convmixer_768_32 test_convnext cpubone_nano crossvit_tiny_240 csatv2 cs3darknet_s cspnext_tiny
davit_tiny deepseek_vit_412m deit_tiny_distilled_patch16_224 densenet121 dla34 dpn48b
edgenext_xx_small efficientformerv2_s0 test_efficientnet efficientvim_m1 efficientvit_b0 emo_1m
vit_small_patch16_dinov3 fasternet_t0 fastvit_t8 focalnet_tiny_lrf gcvit_xxtiny gemma4_vit_167m
ghostnet_050 hardcorenas_a hgnetv2_b0 hiera_tiny_224 sam2_hiera_tiny hrnet_w18_small
iformer_l_distilled inception_next_atto inception_resnet_v2 inception_v3 inception_v4 lcnetv2_small
levit_128s lowformer_b0 test_mambaout test_maxvit gmlp_ti16_224 mobilenetv3_small_050
mobilenetv5_base mobilevit_xxs mvitv2_tiny naflexvit_base_patch16_gap nasnetalarge nest_tiny_jx
nextvit_small test_nfnet pit_ti_224 pnasnet5large qwen3_vit_88m rdnet_tiny regnety_002
repghostnet_050 repvit_m0_9 res2net50_26w_4s resnest14d test_resnet resnetv2_18 rexnet_100
selecsls42 legacy_seresnet18 sequencer2d_s shvit_s1 skresnet18 starnet_s050 swiftformer_xs
swin_tiny_patch4_window7_224 swinv2_tiny_window8_256 swinv2_cr_tiny_224 tiny_vit_5m_224 tinynext_m
tnt_s_patch16_224 tresnet_m twins_svt_small vgg11 visformer_tiny test_vit vit_tiny_r_s16_p8_224
test_vit_relpos samvit_base_patch16_224 vitamin_small_224 volo_d1_224 ese_vovnet19b_slim
legacy_xception xception41
""".split()


def classifier(name, size, **settings):
    net = TimmNet(name=name, **settings)
    return build_classifier(Blueprint(net=net, size=size, channels=3, classes=("a", "b"))).eval()


def pixels(size):
    return torch.randint(256, (2, 3, size, size), generator=torch.Generator().manual_seed(0)).byte()


@torch.no_grad()
def check_works(name, size):
    net, images = classifier(name, size), pixels(size)
    assert net(images).shape == (2, 2)
    features = net.features(images, net.feature_depths)
    assert [(f.ndim, len(f), bool(f.isfinite().all())) for f in features] == [
        (2, 2, True)
    ] * net.feature_depths
    torch.testing.assert_close(net.features(images, 1), features[:1])
    grouped = [parameter for group in net.layer_groups() for parameter in group]
    assert sorted(grouped) == sorted(dict(net.body.named_parameters()))
    assert net.layer_groups()[-1] == ["head.weight", "head.bias"]


@pytest.mark.parametrize(
    "name", [*USUAL, *(pytest.param(name, marks=pytest.mark.families) for name in OTHERS)]
)
def test_a_net_takes_a_size_or_names_one_that_it_takes(name):
    try:
        check_works(name, SIZES.get(name) or TimmNet(name=name).nearest_size(96))
    except BadInput as refusal:
        own = timm.get_pretrained_cfg(name).input_size[-1]
        assert name in str(refusal)  # noqa: PT017
        assert f"made for {own} px" in str(refusal)  # noqa: PT017
        check_works(name, own)


@pytest.mark.families
def test_no_family_is_left_out():
    for family in timm.list_modules():
        members = timm.list_models(module=family)
        assert not members or {*members} & {*USUAL, *OTHERS}, family


def test_a_class_token_is_read_unless_a_stored_head_was_fitted_without_it():
    def widths(**settings):
        net = classifier("eva02_tiny_patch14_224", 28, **settings)
        return {part.shape[1] for part in net.features(pixels(28), 2)}

    assert widths() == {2 * 192}
    assert widths(feature_version=1) == {192}
    assert widths(pooling="spread") == {3 * 192}


def test_spread_is_each_channels_mean_and_standard_deviation():
    net, images = classifier("test_convnext", 64, pooling="spread"), pixels(64)
    (first,) = net.body.backbone.forward_intermediates(net.prepare(images), [0])[1]
    expected = [first.mean((2, 3)), first.std((2, 3), correction=0)]
    torch.testing.assert_close(net.features(images, 1), [torch.cat(expected, 1)])
    assert not net.has_attention
    assert classifier("test_vit", 32).has_attention
