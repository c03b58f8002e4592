"""Making images, and seeing what a model gets of them."""

import shutil
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.transforms import functional as TF

from support import LATEST, fit

SIDE = 12


def make_image(width=61, height=47, seed=0):
    """Patches of colour under a little noise."""
    draw = np.random.default_rng(seed)
    patches = Image.fromarray(draw.integers(256, size=(5, 6, 3), dtype=np.uint8)).resize((width, height))
    return Image.fromarray((np.asarray(patches) * 0.9 + draw.integers(25, size=(height, width, 3))).astype(np.uint8))


def write_folder(root="pets", count=16):
    for label, name in enumerate(["cat", "dog"]):
        Path(root, name).mkdir(parents=True)
        for number in range(count):
            pixels = np.array(make_image(20 + number, 40 - number, number))
            pixels[..., label] //= 4
            Image.fromarray(pixels).save(f"{root}/{name}/{number:02}.{['jpg', 'png', 'webp'][number % 3]}")


def folder(more="", path="pets", side=SIDE):
    return f"{{image_folder: {{path: {path}, crop_size: {side}, {more}}}}}"


def seen_in_training(file, keys="", seed=1, channels=3, code=0, side=SIDE):
    """The sample that the model gets, or else the error.

    From zero weights, one step of SGD at rate 2 leaves it as a row of them.
    """
    shutil.rmtree("one", ignore_errors=True)
    for name in "ab":
        Path("one", name).mkdir(parents=True)
        shutil.copy(file, f"one/{name}")
    save_file({"fc1.weight": torch.zeros(2, channels * side**2), "fc1.bias": torch.zeros(2)}, "zeros.safetensors")
    ran = fit(
        f"train_dataset={folder(f'shuffle: false, channels: {channels}, {keys}', 'one', side)}",
        "model={mlp: {hidden: []}}",
        "optimizer={sgd: {lr: 2}}",
        *("val_dataset=None", "schedulers=None", "train_batch_size=1", "max_duration=1ba", f"seed={seed}"),
        *("load_path=zeros.safetensors", "--save_overwrite"),
        code=code,
    )
    return ran.err if code else load_file(LATEST)["model.fc1.weight"][0].view(channels, side, side)


def plain(file, keys="", **options):
    return seen_in_training(file, f"mean: 0, std: 1, {keys}", **options)


def by_torchvision(image, resize=SIDE):
    return TF.center_crop(TF.resize(TF.to_tensor(image), [resize], antialias=True), [SIDE])
