"""The ImageNet-sized models against timm, torchvision and the published counts."""

import json
from pathlib import Path

import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn import functional as F

from following import assert_follows, exported_module, fit_in_order
from support import LATEST, column, fit, preprocessing, trainctl
from vision import assert_predicts_as, calibrated, opened_by_timm, samples, save


@pytest.mark.parametrize(
    ("model", "count"),
    [
        ("resnet: {model_name: resnet18}", "11,689,512"),
        ("resnet: {model_name: resnet34}", "21,797,672"),
        ("resnet: {model_name: resnet50}", "25,557,032"),
        ("resnet: {model_name: resnet101}", "44,549,160"),
        ("resnet: {model_name: resnet152}", "60,192,808"),
        ("efficientnetb0: {}", "5,288,548"),
        ("vit_small_patch16: {image_size: 224}", "22,036,840"),
    ],
)
def test_parameter_counts_are_the_published_ones(model, count):
    data = "train_dataset={synthetic: {shape: [3, 32, 32], num_classes: 1000, num_samples: 2}}"
    ran = fit(
        f"model={{{model}}}", data, "val_dataset=None", "train_batch_size=2", "optimizer={sgd: {lr: 0}}", "--dry-run"
    )
    assert ran.err.split()[-1] == count


def test_resnet_trains_as_torchvisions_does():
    inputs, targets = samples(64, count=80)
    model = save(torchvision.models.resnet18(num_classes=5))
    fit_in_order([inputs], targets, "model={resnet: {model_name: resnet18, pretrained_model_name: base}}", lr=1e-5)
    assert_follows(model, [inputs], targets, lr=1e-5)


def test_a_deeper_networks_weights_are_not_taken_for_a_shallower_ones():
    save(torchvision.models.resnet34())
    assert (
        "has no place for its layer1.2"
        in fit("model={resnet: {model_name: resnet18, pretrained_model_name: base}}", code=3).err
    )


def test_groups_width_and_the_binary_loss():
    inputs, targets = samples(32)
    model = save(
        torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [3, 4, 6, 3], 5, groups=4, width_per_group=8)
    )
    settings = "groups: 4, width_per_group: 8, loss_name: binary_cross_entropy_with_logits, pretrained_model_name: base"
    fit_in_order([inputs], targets, f"model={{resnet: {{model_name: resnet50, {settings}}}}}", lr=0)
    loss = F.binary_cross_entropy_with_logits(model(inputs[:4]), F.one_hot(targets[:4], 5).float(), reduction="sum") / 4
    assert column("a", "loss/train")[0] == pytest.approx(loss.item(), rel=1e-2)
    assert_predicts_as(opened_by_timm(), inputs)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("resnet26d", {"global_pool": "max"}),
        ("resnet18d", {}),
        ("resnext50_32x4d", {}),
        ("vit_tiny_patch16_224", {"global_pool": "avg"}),
        ("deit_tiny_patch16_224", {}),
    ],
)
def test_timms_models_load_predict_the_same_and_open_in_timm_again(name, settings):
    inputs, targets = samples(48, count=20)
    size = {} if "resne" in name else {"img_size": 48}
    start = save(timm.create_model(name, num_classes=5, **size, **settings))
    save_file(calibrated(start, inputs).state_dict(), "base/model.safetensors")
    hparams = {"model_name": name, "drop_rate": 0.1, "drop_path_rate": 0.1, "pretrained_model_name": "base"} | settings
    fit_in_order([inputs], targets, f"model={json.dumps({'timm': hparams})}", "--pause-at", "0ba", code=75)
    assert_predicts_as(start, inputs)
    model = opened_by_timm()
    assert model.state_dict().keys() == load_file("out/model.safetensors").keys()
    assert_predicts_as(model, inputs)
    if "resne" in name:
        assert_predicts_as(exported_module(), inputs)


def test_a_vision_transformer_trains_as_timms_does():
    inputs, targets = samples(32)
    model = save(timm.create_model("vit_tiny_patch16_224", img_size=32, num_classes=5))
    fit_in_order(
        [inputs], targets, "model={timm: {model_name: vit_tiny_patch16_224, pretrained_model_name: base}}", lr=1e-3
    )
    assert_follows(model, [inputs], targets, lr=1e-3)


def test_pretrained_weights_are_fitted_to_other_images_and_bring_their_preprocessing():
    model = timm.create_model("vit_tiny_patch16_224", img_size=64)
    model.pretrained_cfg["input_size"] = (3, 64, 64)
    timm.models.save_for_hf(model, "base", safe_serialization=True)
    for number in range(4):
        Path(f"images/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (80, 70), (60 * number, 0, 0)).save(f"images/{number % 2}/{number}.png")
    start = "model={timm: {model_name: vit_tiny_patch16_224, pretrained_model_name: base}}", "lr=0"
    usual = "train_dataset={image_folder: {path: images}}", "val_dataset=None", "train_batch_size=4"
    assert "new are head.weight" in fit(*start, *usual).err
    assert {
        "mean": [0.5] * 3,
        "std": [0.5] * 3,
        "input_shape": [3, 64, 64],
        "resize_size": 71,
    }.items() <= preprocessing().items()

    fit(*start, *usual, "crop_size=96", "channels=1", "save_overwrite=true")
    ours = opened_by_timm()
    torch.testing.assert_close(ours.pos_embed, timm.layers.resample_abs_pos_embed(model.pos_embed, [6, 6]))
    torch.testing.assert_close(ours.patch_embed.proj.weight, model.patch_embed.proj.weight.sum(1, keepdim=True))


def test_efficientnet_is_timms_but_for_one_activation_and_the_names():
    inputs, targets = samples(64, count=20)
    fit_in_order([inputs], targets, "model=efficientnetb0", lr=1e-4)
    trainctl("export", LATEST, "-o", "out")
    ours = exported_module()
    for name in ("0.conv_pointwise.weight", "15.conv1x1_contract.weight", "3.se.conv_reduce.bias"):
        assert f"blocks.{name}" in ours.state_dict()

    theirs = timm.create_model("efficientnet_b0", num_classes=5)
    theirs.blocks[0][0].bn2.act = torch.nn.SiLU()
    ours.load_state_dict(dict(zip(ours.state_dict(), calibrated(theirs, inputs).state_dict().values(), strict=True)))
    save_file(ours.state_dict(), "start.safetensors")
    start = "load_path=start.safetensors", "load_strict_model_weights=true", "save_overwrite=true"
    fit_in_order([inputs], targets, "model=efficientnetb0", *start, "--pause-at", "0ba", code=75)
    assert_predicts_as(theirs, inputs)
    assert_predicts_as(ours, inputs)


def test_composers_vision_transformer_is_timms_with_other_names_and_another_order_of_pixels():
    inputs, targets = samples(32, count=20)
    fit_in_order([inputs], targets, "model={vit_small_patch16: {dropout: 0.1}}", lr=1e-3)
    trainctl("export", LATEST, "-o", "out")
    names = {"transformer.layers": "blocks", "0.norm": "norm1", "0.fn.to_qkv": "attn.qkv", "0.fn.to_out.0": "attn.proj"}
    names |= {"1.norm.": "norm2.", "1.fn.net.0": "mlp.fc1", "1.fn.net.3": "mlp.fc2", "pos_embedding": "pos_embed"}
    names |= {"mlp_head.0": "norm", "mlp_head.1": "head", "to_patch_embedding.1": "patch_embed.proj"}
    weights = {}
    for name, tensor in load_file("out/model.safetensors").items():
        for old, new in names.items():
            name = name.replace(old, new)
        weights[name] = tensor.view(384, 16, 16, 3).permute(0, 3, 1, 2) if name == "patch_embed.proj.weight" else tensor
    theirs = timm.create_model(
        "vit_small_patch16_224", img_size=32, num_classes=5, qkv_bias=False, norm_layer=torch.nn.LayerNorm
    )
    theirs.load_state_dict(weights)
    assert_predicts_as(theirs, inputs)


@pytest.mark.parametrize(
    ("model", "code", "message"),
    [
        ("timm: {model_name: densenet121}", 2, "with exported"),
        ("timm: {model_name: mobilenetv3_small_050, pretrained: true}", 5, "from scratch, set pretrained: false"),
        ("timm: {model_name: efficientnet_b7, pretrained: true}", 2, "no weights are known"),
        ("timm: {model_name: resnet5O}", 2, "write resnet50"),
        ("timm: {model_name: resnet50, drop_block_rate: 0.1}", 2, "DropBlock is not built"),
        ("timm: {model_name: vit_tiny_patch16_224}", 2, "at least 16 pixels"),
        ("resnet: {model_name: resnet18, groups: 2}", 2, "has no bottlenecks"),
        ("resnet: {model_name: resnet18, pretrained: true}", 5, "timm/resnet18.a1_in1k"),
        ("unet: {}", 2, "gives a class for each pixel, which the data does not have"),
    ],
)
def test_what_cannot_be_built_is_refused_by_name(model, code, message):
    assert message in fit(f"model={{{model}}}", code=code).result["error"]
