"""What `init` drafts for photos. A folder with the name of the draft's model stands in for it."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import transformers
import yaml
from PIL import Image
from safetensors.torch import load_file

from images import make_image
from support import trainctl

FROM_SCRATCH = "to train from scratch, run trainctl init DATA crop_size=64"


def write_photos(image=None):
    for seed in range(20):
        folder = Path("pets", ["cat", "dog"][seed % 2])
        folder.mkdir(parents=True, exist_ok=True)
        (image or make_image(120, 100, seed)).save(folder / f"{seed}.png")


def drafted_name(*keys):
    trainctl("init", "pets", *keys, "-o", "draft.yaml")
    return yaml.safe_load(Path("draft.yaml").read_text())["model"]["from_pretrained"]["name"]


def test_photos_train_the_last_two_blocks_of_dinov2():
    write_photos()
    name = drafted_name()
    base = transformers.Dinov2Model(transformers.Dinov2Config(hidden_size=16, num_attention_heads=1))
    base.save_pretrained(name)
    Path(name, "preprocessor_config.json").write_text(json.dumps({"size": 256}))
    trainctl("fit", "draft.yaml", "max_duration=1ep", "run_name=a")
    trainctl("export", "runs/a", "-o", "out")
    before, after = base.state_dict(), load_file("out/model.safetensors")
    names = [f"encoder.layer.{block}.mlp.fc1.weight" for block in range(12)]
    assert [before[name].equal(after[f"dinov2.{name}"]) for name in names] == [True] * 10 + [False] * 2


def test_a_crop_that_is_no_square_of_patches_gets_a_convolutional_network():
    write_photos()
    name = drafted_name("crop_size=[72, 96]")
    timm.models.save_for_hf(timm.create_model("convnext_atto"), name, safe_serialization=True)
    assert trainctl("fit", "draft.yaml", "max_duration=2ba").result["metrics"]["metrics/eval/samples"] == 4


def test_without_the_hub_init_and_fit_name_a_way_from_scratch_that_works():
    write_photos()
    assert FROM_SCRATCH in trainctl("init", "pets", "-o", "draft.yaml").err
    assert FROM_SCRATCH in trainctl("fit", "draft.yaml", code=5).err
    trainctl("init", "pets", "crop_size=64", "-o", "scratch.yaml")
    assert trainctl("fit", "scratch.yaml", "max_duration=1ep").result["metrics"]["metrics/eval/samples"] == 4


@pytest.mark.parametrize("pixels", [np.zeros((32, 32, 3), np.uint8), np.full((100, 100), 3000, np.uint16)])
def test_thumbnails_and_sensor_images_get_a_small_network(pixels):
    write_photos(Image.fromarray(pixels))
    assert list(yaml.safe_load(trainctl("init", "pets").out)["model"]) == ["layers"]


@pytest.mark.parametrize(
    ("size", "crop_size", "crop_mode"),
    [
        ((84, 28), [28, 84], "squash"),
        ((20, 30), [30, 20], None),
        ((1024, 64), [16, 256], "squash"),
        ((900, 300), [224], "squash"),
    ],
)
def test_no_draft_crops_most_of_a_long_image_away(size, crop_size, crop_mode):
    write_photos(Image.new("RGB", size))
    drafted = yaml.safe_load(trainctl("init", "pets").out)["train_dataset"]["image_folder"]
    assert (drafted["crop_size"], drafted.get("crop_mode"), drafted.get("random_crop")) == (crop_size, crop_mode, None)
