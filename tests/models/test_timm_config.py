"""The config.json of timm's weights, against what timm makes of it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file

from images import make_image
from support import LATEST, PENGUINS, fit, predictions, preprocessing, trainctl

CLOTHES = PENGUINS.with_name("clothes.tar.gz")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A ResNet-18 with two outputs, whose batch norms let every layer show in them."""
    torch.manual_seed(0)
    model = timm.create_model("resnet18", num_classes=2, zero_init_last=False)
    images = np.stack([np.asarray(make_image(48, 48, seed)) for seed in range(32)])
    torch.optim.swa_utils.update_bn([torch.tensor(images).permute(0, 3, 1, 2) / 64 - 2], model)
    folder = tmp_path_factory.mktemp("resnet")
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    return folder / "model.safetensors"


@pytest.fixture
def base(weights):
    for seed in range(4):
        Path("pets", ["cat", "dog"][seed % 2]).mkdir(parents=True, exist_ok=True)
        make_image(90 + 20 * seed, 110, seed).save(f"pets/{['cat', 'dog'][seed % 2]}/{seed}.png")
    Path("base").mkdir()
    Path("base/model.safetensors").symlink_to(weights)

    def configure(pretrained_cfg=None, **keys):
        settings = {"input_size": [3, 48, 48]} | (pretrained_cfg or {})
        config = {"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": settings} | keys
        Path("base/config.json").write_text(json.dumps(config))

    return configure


def start(model="timm: {model_name: resnet18, pretrained_model_name: base}", data="path: pets", code=75):
    """A run that takes no step."""
    usual = "val_dataset=None", "train_batch_size=1", "optimizer={sgd: {lr: 0}}", "--pause-at", "0ba"
    return fit(f"model={{{model}}}", f"train_dataset={{image_folder: {{{data}}}}}", *usual, code=code)


def largest_difference(source, folder="pets"):
    """Between trainctl's probabilities and those of timm with its own transform, class by class name."""
    model = timm.create_model(source, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    rows = predictions(folder, "--probabilities")
    with torch.no_grad():
        expected = model(torch.stack([transform(Image.open(row["file"]).convert("RGB")) for row in rows])).softmax(-1)
    names = model.pretrained_cfg.get("label_names") or preprocessing()["class_names"]
    found = np.array([[float(row[f"probability_{name}"]) for name in names] for row in rows])
    assert expected.std(0).max() > 0.03
    return np.abs(found - expected.numpy()).max()


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ({}, {"label_names": ["dog", "cat"], "label_descriptions": {"dog": "A dog", "cat": "A cat"}}),
        ({"crop_mode": "squash", "crop_pct": 0.9, "interpolation": "lanczos", "license": "mit"}, {}),
        ({"mean": [0.5] * 3}, {"model_args": {"global_pool": "max", "drop_rate": 0.2, "output_stride": 32}}),
    ],
)
def test_a_model_and_its_export_predict_as_timm_does_from_the_config(base, settings, keys):
    base(settings, **keys)
    start()
    Path("base").rename("gone")  # The checkpoint needs nothing else.
    assert largest_difference("local-dir:gone") < 1e-3
    trainctl("export", LATEST, "-o", "out")
    assert largest_difference("local-dir:out") < 1e-3
    theirs, ours = (timm.create_model(f"local-dir:{name}") for name in ("gone", "out"))
    assert ours.drop_rate == theirs.drop_rate
    for key in ("license", "label_descriptions", "interpolation", "crop_mode"):
        assert ours.pretrained_cfg.get(key) == theirs.pretrained_cfg.get(key)


def test_a_head_for_other_classes_is_refused_or_starts_afresh(base, weights):
    base(label_names=["ant", "bee"])
    assert "(ant, bee); set the model's new_head: true" in start(code=2).err
    start("timm: {model_name: resnet18, pretrained_model_name: base, new_head: true}")
    theirs, ours = load_file(weights), load_file(LATEST)
    assert {name for name in theirs if not theirs[name].equal(ours[f"model.{name}"])} == {"fc.weight", "fc.bias"}


def test_the_recipes_keys_come_before_the_configs(base):
    base(model_args={"global_pool": "max"})
    keys = "path: pets, interpolation: nearest, crop_size: 33, resize_size: 47"
    start("timm: {model_name: resnet18, pretrained_model_name: base, global_pool: avg}", keys)
    trainctl("export", LATEST, "-o", "out")
    model = timm.create_model("local-dir:out")
    resize = timm.data.create_transform(**timm.data.resolve_model_data_config(model)).transforms[0]
    assert (model.global_pool.pool_type, resize.size, resize.interpolation.value) == ("avg", 47, "nearest")


@pytest.mark.parametrize(
    ("settings", "keys", "cause"),
    [
        ({}, {"architecture": "resnetblur18"}, "architecture: resnetblur18 is not built in"),
        (
            {},
            {"model_args": {"act_layer": "silu"}},
            'model_args.act_layer: is "silu", but the recipe\'s model has "relu"',
        ),
        ({}, {"model_args": {"aa_layer": "blur"}}, "model_args.aa_layer"),
        ({}, {"model_args": {"global_pool": "avgmax"}}, 'global_pool: "avgmax" is not an option'),
        ({}, {"temperature": 2}, "temperature: is not known"),
        ({"crop_mode": "border"}, {}, 'crop_mode: "border" is not an option'),
        ({"crop_pct": 1.15}, {}, "crop_pct: only shares"),
        ({"label_offset": 1}, {}, "label_offset: is not supported"),
    ],
)
def test_a_key_that_is_not_obeyed_is_refused(base, settings, keys, cause):
    base(settings, **keys)
    assert f"config.json: {cause}" in start(code=3).err


def test_a_model_without_the_key_refuses_the_argument(base):
    base(model_args={"global_pool": "max"})
    assert "model_args.global_pool" in start("resnet: {model_name: resnet18, pretrained_model_name: base}", code=3).err
    base(architecture="vit_tiny_patch16_224", model_args={"num_heads": 6})
    model = "timm: {model_name: vit_tiny_patch16_224, pretrained_model_name: base}"
    assert 'num_heads: is "6", but the recipe\'s model has "3"' in start(model, code=3).err


@pytest.mark.skipif(not CLOTHES.is_file(), reason="needs TEST_DATA_DIR/data/clothes.tar.gz")
def test_published_weights_see_photographs_as_in_timm(on_hub):
    name = on_hub("timm/resnet18.a1_in1k")
    shutil.unpack_archive(CLOTHES, filter="data")
    Path("photos").mkdir()
    for number, file in enumerate(sorted(Path("clothes/val").rglob("*.jpg"))[::8][:16]):
        file.rename(f"photos/{number}.jpg")
    make_image(8, 8).save("p.png")
    for label in range(1000):
        Path(f"classes/{label:03}").mkdir(parents=True)
        Path(f"classes/{label:03}/p.png").hardlink_to("p.png")
    start("timm: {model_name: resnet18, pretrained: true}", "path: classes")
    assert largest_difference(f"hf-hub:{name}", "photos") < 3e-3
