"""The image models of transformers, on small random ones that it saved."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

from following import fit_in_order
from images import make_image
from support import LATEST, column, fit, predictions, trainctl
from vision import samples

BLOCKS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
STAGES = {"embedding_size": 8, "hidden_sizes": [8, 16, 32], "depths": [1, 2, 1]}
SIZES = {"vit": BLOCKS | {"intermediate_size": 48}, "dinov2": BLOCKS, "resnet": STAGES}
PROCESSORS = {
    "vit": {"size": 32, "resample": 2},
    "dinov2": {"size": {"shortest_edge": 39}, "crop_size": {"height": 32, "width": 32}},
    "resnet": {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 32, "crop_pct": 0.8, "image_std": 0.2},
}
MODEL = "model={from_pretrained: base}"


def save_base(family, auto=AutoModelForImageClassification, processor=None, **keys):
    torch.manual_seed(0)
    labels = {"id2label": {0: "dog", 1: "cat"}}
    model = auto.from_config(transformers.AutoConfig.for_model(family, **SIZES[family] | labels | keys))
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained("base")
    Path("base/preprocessor_config.json").write_text(json.dumps(PROCESSORS[family] | (processor or {})))
    return model.eval()


def start(keys="", code=75):
    for seed in range(4):
        folder = Path("pets", ["cat", "dog"][seed % 2])
        folder.mkdir(parents=True, exist_ok=True)
        make_image(80 + 20 * seed, 100, seed).save(folder / f"{seed}.png")
    usual = "val_dataset=None", "train_batch_size=1", "optimizer={sgd: {lr: 0}}", "--pause-at", "0ba"
    return fit(MODEL, f"train_dataset={{image_folder: {{path: pets, {keys}}}}}", *usual, code=code)


def assert_sees_as_python(folder, size=None, **options):
    model, report = AutoModelForImageClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    rows = predictions("pets", "--probabilities")
    processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **(size or {}))
    pixels = processor([Image.open(row["file"]) for row in rows], return_tensors="pt")
    with torch.no_grad():
        expected = model(**pixels, **options).logits.softmax(-1).numpy()
    found = [[float(row[f"probability_{model.config.id2label[output]}"]) for output in range(2)] for row in rows]
    assert expected.std(0).max() > 0.005
    assert np.array(found) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("vit", {"qkv_bias": False, "hidden_act": "relu", "layer_norm_eps": 0.01}),
        ("dinov2", {"image_size": 56}),
        ("dinov2", {"use_swiglu_ffn": True}),
        ("resnet", {"layer_type": "basic", "downsample_in_first_stage": True, "hidden_act": "silu"}),
        ("resnet", {"downsample_in_bottleneck": True}),
    ],
)
def test_a_model_and_its_export_see_images_as_transformers_does(family, keys):
    save_base(family, **keys)
    start()
    Path("base").rename("gone")  # The checkpoint needs nothing else.
    assert_sees_as_python("gone")
    trainctl("export", LATEST, "-o", "out")
    assert_sees_as_python("out")


def test_a_vit_takes_another_size_as_transformers_interpolates_it():
    save_base("vit")
    start("crop_size: 48")
    assert_sees_as_python("base", {"size": 48}, interpolate_pos_encoding=True)


@pytest.mark.parametrize("family", ["vit", "dinov2"])
def test_a_transformer_trains_as_in_python_with_gradient_checkpointing(family):
    inputs, targets = samples(32)
    model = save_base(family, id2label=dict(enumerate("01234")))
    fit_in_order([inputs], targets, MODEL, "gradient_checkpointing=true")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for images, wanted, found in zip(inputs.split(4), targets.split(4), column("a", "loss/train"), strict=True):
        optimizer.zero_grad()
        loss = model(images, labels=wanted).loss
        loss.backward()
        optimizer.step()
        assert found == pytest.approx(loss.item(), rel=1e-3)


def test_a_bare_model_gets_a_head_whose_export_gives_numbers_in_their_own_units():
    save_base("vit", transformers.AutoModel)
    Path("ages.csv").write_text("file,age\n" + "".join(f"{seed}.png,{100.5 + 7 * seed}\n" for seed in range(4)))
    assert "new are classifier.weight" in start("labels: ages.csv").err
    trainctl("export", LATEST, "-o", "out")
    rows = predictions("pets")
    pixels = AutoImageProcessor.from_pretrained("out")([Image.open(row["file"]) for row in rows], return_tensors="pt")
    with torch.no_grad():
        expected = AutoModelForImageClassification.from_pretrained("out")(**pixels).logits[:, 0].numpy()
    assert expected.min() > 90
    assert [float(row["prediction"]) for row in rows] == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize(
    ("keys", "processor", "cause"),
    [
        ({"head_dim": 8}, {}, "config.json: head_dim: is not implemented"),
        ({"hidden_act": "quick_gelu"}, {}, '"quick_gelu" is not an option'),
        ({}, {"image_processor_type": "DeiTImageProcessor"}, "and not DeiT's"),
        ({}, {"do_flip_channel_order": True}, "do_flip_channel_order: is not known"),
        ({}, {"rescale_factor": 1}, "rescale_factor: must be 1/255"),
        ({}, {"size": {"shortest_edge": 32}}, "images differ in size"),
    ],
)
def test_a_key_that_is_not_obeyed_is_refused(keys, processor, cause):
    save_base("vit", processor=processor, **keys)
    assert cause in start(code=3).err
