"""The model and the data of each recipe that Composer shipped take two steps."""

import math

import numpy as np
import pytest
from PIL import Image

from dense import write_brats
from language import sentences, tiny, write_c4
from shards import write_shards
from support import COMPAT, column, needs_compat, trainctl

pytestmark = needs_compat

USUAL = ["device=cpu", "precision=fp32", "max_duration=2ba", "train_batch_size=2", "eval_batch_size=2", "grad_accum=1"]
USUAL += ["eval_subset_num_batches=1", "load_path=None", "run_name=a", "save_folder=None"]
EVALUATOR = "evaluators.evaluator.eval_dataset"


def both(*settings, other="val_dataset"):
    return [f"{place}.{setting}" for place in ("train_dataset", other) for setting in settings]


def images(tmp_path):
    draw = np.random.default_rng(0)
    for name in ("train/a/1", "train/a/2", "train/b/1", "train/b/2", "val/a/1", "val/b/1"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw.integers(0, 256, (90, 70, 3), np.uint8)).save(f"{name}.jpg")
    return ["datadir=.", *both("crop_size=64")]


def shards(_):
    write_shards("shards", ending="jpg")
    return [*both("remote=shards", "crop_size=64"), "val_dataset.held_out=false"]


def small_bert(_):
    tiny("bert", max_position_embeddings=256, vocab_size=256)
    return ["pretrained_model_name=base", *both("use_synthetic=true", other=EVALUATOR)]


def small_gpt(_):
    return ["n_layer=1", *both("use_synthetic=true", "max_seq_length=32")]


def crawl(_):
    tiny("gpt2")
    for split in ("train", "validation"):
        write_c4("c4", split, [sentences(50, len(split))], 1)
    return ["n_layer=1", "datadir=c4", *both("tokenizer_name=base", "max_seq_len=32")]


def scans(_):
    write_brats("scans", 5, (2, 192, 32))
    return ["datadir=scans"]


OVERRIDES = {
    "bert-base": small_bert,
    "classify_mnist_cpu": lambda _: both("use_synthetic=true"),
    "efficientnetb0": images,
    "glue/sst-2": small_bert,
    "glue/stsb": small_bert,
    "gpt2_52m": small_gpt,
    "gpt3_125m": crawl,
    "resnet18_synthetic": lambda _: [],
    "resnet50": images,
    "resnet50_webdataset": shards,
    "resnet56_cifar10_synthetic": lambda _: [],
    "resnet9_cifar10": lambda _: both("use_synthetic=true"),
    "timm_resnet50_imagenet": images,
    "unet": scans,
    "vit_small_patch16": images,
}


@pytest.mark.parametrize("name", OVERRIDES)
def test_a_shipped_recipe_trains(name, tmp_path):
    result = trainctl("fit", COMPAT / f"{name}.yaml", *USUAL, *OVERRIDES[name](tmp_path)).result
    assert [math.isfinite(loss) for loss in column("a", "loss/train")] == [True, True]
    assert any(key.endswith("/samples") for key in result["metrics"])


@pytest.mark.parametrize("name", OVERRIDES)
def test_a_shipped_recipe_passes_check_unedited(name):
    assert "max_duration" in trainctl("check", COMPAT / f"{name}.yaml").out


def test_no_shipped_recipe_is_left_out():
    assert {str(path.relative_to(COMPAT))[:-5] for path in COMPAT.rglob("*.yaml")} == set(OVERRIDES)
