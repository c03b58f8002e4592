"""Images of coloured rectangles, with their masks and boxes."""

import io
import json
import runpy
import sys
import tarfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file

from support import LATEST, fit, trainctl

COLOURS = np.array([[20, 20, 20], [230, 40, 40], [40, 60, 230]])
MEAN, STD = torch.tensor([0.485, 0.456, 0.406])[:, None, None], torch.tensor([0.229, 0.224, 0.225])[:, None, None]
SEGMENTER = "model={layers: [conv2d: 6, relu, conv2d: {out: outputs, kernel: 1}]}"
DETECTOR = "model={fpn_detector: {backbone: mobilenetv3_small_050, pretrained: false, width: 16}}"
CATEGORIES = [{"id": 3, "name": "red"}, {"id": 8, "name": "blue"}]


def scene(seed, height=40, width=48):
    """An image, its classes, and its boxes as (class, left, top, right, bottom). The two never overlap."""
    draw = np.random.default_rng(seed)
    classes, boxes = np.zeros((height, width), np.uint8), []
    for label in draw.permutation([1, 2]):
        left = len(boxes) * (width // 2) + draw.integers(width // 6)
        top = draw.integers(height // 3)
        right, bottom = left + draw.integers(width // 5, width // 3), top + draw.integers(height // 4, height // 2)
        classes[top:bottom, left:right] = label
        boxes.append([int(value) for value in (label, left, top, right, bottom)])
    return (COLOURS[classes] + draw.integers(-20, 20, (height, width, 3))).astype(np.uint8), classes, boxes


def save(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def exif_of(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif


def stored(upright, orientation):
    """The pixels that this EXIF orientation turns into `upright`."""
    image = Image.fromarray(upright)
    image.getexif()[0x112] = {6: 8, 8: 6}.get(orientation, orientation)
    return np.array(ImageOps.exif_transpose(image))


def write_masks(root="d", seeds=range(8), size=lambda seed: (40, 48), encode=lambda classes: classes):
    scenes = [scene(seed, *size(seed)) for seed in seeds]
    for seed, (image, classes, _) in zip(seeds, scenes, strict=True):
        save(f"{root}/images/{seed:03}.png", image)
        save(f"{root}/masks/{seed:03}.png", encode(classes))
    return scenes


def write_coco(file="d/boxes.json", folder="d/images", seeds=range(8), size=lambda seed: (64, 64), edit=None):
    data = {"info": {}, "images": [], "annotations": [], "categories": CATEGORIES}
    scenes = [scene(seed, *size(seed)) for seed in seeds]
    for seed, (image, _, boxes) in zip(seeds, scenes, strict=True):
        save(f"{folder}/{seed:03}.png", image)
        height, width, _ = image.shape
        data["images"].append({"id": 100 + seed, "file_name": f"{seed:03}.png", "width": width, "height": height})
        for label, left, top, right, bottom in boxes:
            box = {"bbox": [left, top, right - left, bottom - top], "area": (right - left) * (bottom - top)}
            ids = {
                "id": len(data["annotations"]) + 1,
                "image_id": 100 + seed,
                "category_id": CATEGORIES[label - 1]["id"],
            }
            data["annotations"].append(box | ids | {"iscrowd": 0})
    if edit:
        edit(data)
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(json.dumps(data))
    return scenes


def write_brats(folder, count=6, shape=(2, 200, 160)):
    draw = np.random.default_rng(0)
    Path(folder).mkdir()
    for number in range(count):
        labels = np.stack([scene(10 * number + level, *shape[1:])[1] for level in range(shape[0])])[None]
        labels[..., -2 - number :, :] = 3
        np.save(f"{folder}/BRATS_{number:03}_x.npy", (draw.normal(size=(4, *shape)) + labels).astype(np.float32))
        np.save(f"{folder}/BRATS_{number:03}_y.npy", labels)


def write_ade20k(root):
    for split, seeds in (("train", range(4)), ("val", range(4, 6))):
        Path(root, "shards", split).mkdir(parents=True)
        with tarfile.open(f"{root}/shards/{split}/00000.tar", "w") as shard:
            for seed in seeds:
                image, classes, _ = scene(seed)
                for folder, ending, pixels in (
                    ("images", "scene.jpg", image),
                    ("annotations", "annotation.png", classes * 75),
                ):
                    file = Path(root, folder, split, f"ADE_{split}_{seed:08}.{ending[-3:]}")
                    save(file, pixels)
                    member = tarfile.TarInfo(f"{seed}.{ending}")
                    member.size = file.stat().st_size
                    shard.addfile(member, io.BytesIO(file.read_bytes()))


def fit_dense(kind, model, *arguments, data=None, **options):
    """Ten steps on `d`, without evaluation unless the arguments ask for it."""
    dataset = json.dumps({kind: {"path": "d"} | (data or {})})
    usual = (
        "val_dataset=None",
        "schedulers=None",
        "train_batch_size=4",
        "max_duration=10ba",
        "validate_every_n_epochs=99",
    )
    return fit(model, f"train_dataset={dataset}", *usual, *arguments, **options)


def fit_masks(*arguments, model=SEGMENTER, data=None, **options):
    return fit_dense("mask_folder", model, *arguments, data={"image_size": [40, 48]} | (data or {}), **options)


def fit_boxes(*arguments, model=DETECTOR, data=None, **options):
    return fit_dense("box_folder", model, *arguments, data={"image_size": 64} | (data or {}), **options)


def as_inputs(scenes):
    return (torch.tensor(np.stack([image for image, *_ in scenes])).permute(0, 3, 1, 2) / 255 - MEAN) / STD


def weights(checkpoint=LATEST):
    return {name[6:]: tensor for name, tensor in load_file(checkpoint).items() if name.startswith("model.")}


def exported_script(monkeypatch):
    """The names in the export's predict.py."""
    trainctl("export", "a", "-o", "out")
    monkeypatch.syspath_prepend("out")
    monkeypatch.delitem(sys.modules, "model", raising=False)
    return runpy.run_path("out/predict.py")
