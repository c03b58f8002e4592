"""randaugment and augmix against Pillow."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from safetensors.torch import load_file, save_file

from images import make_image
from support import LATEST, fit

SIDE, COUNT = 24, 200
ORIGINAL = Image.fromarray(np.asarray(make_image(SIDE, SIDE)) // 4 * 3 + 20)
SAFE = {"autocontrast", "equalize", "posterize", "solarize", "rotate", "shear x", "shear y", "shift x", "shift y"}
ENHANCERS = [ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness, ImageEnhance.Sharpness]


def seen_in_training(algorithm):
    """Copies of the image as the model gets them. One step from zero weights leaves each in its class's row."""
    for label in range(COUNT + 1):
        Path(f"copies/{label:03}").mkdir(parents=True)
        ORIGINAL.save(f"copies/{label:03}/p.png")
    save_file(
        {"fc1.weight": torch.zeros(COUNT + 1, 3 * SIDE**2), "fc1.bias": torch.zeros(COUNT + 1)}, "zeros.safetensors"
    )
    fit(
        f"train_dataset={{image_folder: {{path: copies, crop_size: {SIDE}, shuffle: false, mean: 0.5, std: 0.25}}}}",
        *(
            "model={mlp: {hidden: []}}",
            f"optimizer={{sgd: {{lr: {COUNT}}}}}",
            f"train_batch_size={COUNT}",
            "max_duration=1ba",
        ),
        *("val_dataset=None", "schedulers=None", "load_path=zeros.safetensors", f"algorithms={algorithm}"),
    )
    rows = load_file(LATEST)["model.fc1.weight"]
    return (
        ((rows[:-1] - rows[-1]) * 0.25 + 0.5).mul(255).round().view(COUNT, 3, SIDE, SIDE).permute(0, 2, 3, 1).flatten(1)
    )


def pillows_results(severity, factors):
    def warped(*matrix):
        return ORIGINAL.transform(ORIGINAL.size, Image.AFFINE, matrix, Image.BILINEAR)

    yield "autocontrast", ImageOps.autocontrast(ORIGINAL)
    yield "equalize", ImageOps.equalize(ORIGINAL)
    for level in np.linspace(0.1, severity - 1e-9, 400):
        yield "posterize", ImageOps.posterize(ORIGINAL, 4 - int(0.4 * level))
        yield "solarize", ImageOps.solarize(ORIGINAL, 256 - int(25.6 * level))
        for signed in (level, -level):
            yield "rotate", ORIGINAL.rotate(int(3 * signed), Image.BILINEAR)
            yield "shear x", warped(1, 0.03 * signed, 0, 0, 1, 0)
            yield "shear y", warped(1, 0, 0, 0.03 * signed, 1, 0)
            yield "shift x", warped(1, 0, int(signed * SIDE / 30), 0, 1, 0)
            yield "shift y", warped(1, 0, 0, 0, 1, int(signed * SIDE / 30))
    for enhancer in ENHANCERS if factors else []:
        for factor in np.linspace(*factors, 400):
            yield enhancer.__name__, enhancer(ORIGINAL).enhance(factor)


def as_rows(images):
    return torch.tensor(np.stack([np.asarray(image, np.float32).ravel() for image in images]))


@pytest.mark.parametrize(("name", "factors"), [("safe", None), ("all", (0.19, 1.81)), ("original", (0.118, 1.72))])
def test_each_of_randaugments_operations_is_pillows_at_some_allowed_level(name, factors):
    seen = seen_in_training(f"{{randaugment: {{depth: 1, augmentation_set: {name}}}}}")
    names, images = zip(*pillows_results(9, factors), strict=True)
    errors, nearest = (torch.cdist(seen, as_rows(images), p=1) / seen.shape[1]).min(1)
    assert errors.max() < 0.5
    assert {names[index] for index in nearest} == SAFE | {enhancer.__name__ for enhancer in ENHANCERS if factors}


def test_augmix_lies_between_the_image_and_one_of_pillows_results():
    original = as_rows([ORIGINAL])
    changes = seen_in_training("{augmix: {depth: 1, width: 1, severity: 9, augmentation_set: safe}}") - original
    directions = (as_rows([image for _, image in pillows_results(9, None)]) - original).unique(dim=0)
    # Cutting to 8 bits takes half a step off what changes, on average.
    shares = ((changes + 0.25) @ directions.T / directions.square().sum(1).clamp(min=1)).clamp(0, 1)
    errors = (changes + 0.25).square().sum(1, keepdim=True) - shares.square() * directions.square().sum(1)
    rest = changes - shares.gather(1, errors.argmin(1, keepdim=True)) * directions[errors.argmin(1)]
    assert rest.abs().mean(1).max() < 1
    assert shares.gather(1, errors.argmin(1, keepdim=True)).mean() == pytest.approx(0.5, abs=0.12)


def test_algorithms_that_shrink_too_much_together_are_refused():
    net = "model={layers: [{max_pool: 4}, global_avg_pool, {linear: outputs}]}"
    fit(net, "algorithms=progressive_resizing", "max_duration=1ba")
    fit(net, "algorithms=colout", "max_duration=1ba", "run_name=b")
    both = fit(net, "algorithms=progressive_resizing,colout", "run_name=c", code=2)
    assert "makes images of 3 by 3 pixels" in both.err
