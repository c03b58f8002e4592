"""ConvNeXt, EfficientNet, MobileNetV3 and DINOv2 against timm, on random weights that it saved."""

import json

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from following import assert_follows, exported_module, fit_in_order
from support import fit
from vision import assert_predicts_as, calibrated, opened_by_timm, samples, save


def start(inputs, targets, name, **keys):
    hparams = {"model_name": name, "pretrained_model_name": "base"} | keys
    fit_in_order([inputs], targets, f"model={json.dumps({'timm': hparams})}", "--pause-at", "0ba", code=75)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("convnext_atto_ols", {"global_pool": "max"}),
        ("convnextv2_atto", {}),
        ("tf_efficientnet_lite0", {}),
        ("tf_efficientnetv2_b0", {}),
        ("mobilenetv3_small_050", {"bn_eps": 0.01}),
    ],
)
def test_a_convolutional_network_predicts_as_in_timm_and_so_do_its_exports(name, settings):
    inputs, targets = samples(50, count=10)  # SAME padding meets odd and even sides.
    theirs = save(timm.create_model(name, num_classes=5, **settings))
    save_file(calibrated(theirs, inputs).state_dict(), "base/model.safetensors")
    start(inputs, targets, name, drop_path_rate=0.1, **settings)
    assert_predicts_as(theirs, inputs)
    with torch.no_grad():
        for model in (opened_by_timm().eval(), exported_module()):
            torch.testing.assert_close(model(inputs), theirs(inputs), atol=1e-3, rtol=0)


def test_convnext_trains_as_timms_does():
    inputs, targets = samples(32, count=20)
    model = save(timm.create_model("convnext_atto", num_classes=5))
    fit_in_order([inputs], targets, "model={timm: {model_name: convnext_atto, pretrained_model_name: base}}", lr=1e-4)
    assert_follows(model, [inputs], targets, lr=1e-4)


def test_dinov2_with_registers_has_its_positions_resampled_as_in_timm():
    inputs, targets = samples(28, count=10)
    name = "vit_small_patch14_reg4_dinov2"
    theirs = save(timm.create_model(name, num_classes=5, img_size=70, global_pool="avg"))
    start(inputs, targets, name, global_pool="avg")
    theirs.set_input_size((28, 28))
    assert_predicts_as(theirs, inputs)
    torch.testing.assert_close(opened_by_timm().state_dict(), load_file("out/model.safetensors"))


def test_weights_from_tensorflow_are_not_taken_for_the_model_that_pads_otherwise():
    timm.models.save_for_hf(timm.create_model("tf_mobilenetv3_small_075"), "base", safe_serialization=True)
    ran = fit("model={timm: {model_name: mobilenetv3_small_075, pretrained_model_name: base}}", code=3)
    assert "write model_name: tf_mobilenetv3_small_075" in ran.err
