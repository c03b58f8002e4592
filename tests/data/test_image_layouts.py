"""Which folders are classes, and which are splits or masks."""

from pathlib import Path

import pytest
import yaml

from images import make_image
from support import fit_on, trainctl


def write(*folders, names=("1", "2", "3")):
    for seed, file in enumerate(Path("d", folder, f"{name}.bmp") for folder in folders for name in names):
        file.parent.mkdir(parents=True, exist_ok=True)
        make_image(8, 8, seed).save(file)


@pytest.mark.parametrize(
    "classes", [["mask", "no_mask"], ["car", "train"], ["images_with_mask", "images_without_mask"]]
)
def test_init_names_the_classes(classes):
    write(*classes)
    ran = trainctl("init", "d")
    for text in (ran.out.splitlines()[0], ran.err):
        assert '2 classes: "{}", "{}"'.format(*classes) in text


@pytest.mark.parametrize(
    "splits", [["Training", "Testing"], ["seg_train", "seg_test"], ["TRAIN", "Validation", "Test"]]
)
def test_splits_go_by_their_usual_names(splits):
    write(*(f"{split}/{name}" for split in splits for name in ("cat", "dog")))
    recipe = yaml.safe_load(trainctl("init", "d").out)
    assert [Path(recipe[key]["image_folder"]["path"]).name for key in ("train_dataset", "val_dataset")] == splits[:2]
    assert f"holds splits, not classes; name d/{splits[0]}" in fit_on("{image_folder: {path: d}}", code=3).err


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (["fold1/a", "fold1/b", "fold2/a", "fold2/b"], "holds folds, not classes"),
        (["images", "masks"], "masks: by its name it holds the masks of"),
        (["JPEGImages", "SegmentationClass"], "SegmentationClass: by its name it holds the masks of"),
        (["ill/images", "ill/masks", "well/images", "well/masks"], "ill/masks: by its name it holds the masks of"),
        (["Training", "Testing"], "Training: by its name it is a split"),
    ],
)
def test_masks_and_splits_are_not_taken_for_classes(folders, cause):
    write(*folders)
    assert cause in fit_on("{image_folder: {path: d}}", code=3).err


def test_masks_beside_their_images_are_not_taken_for_samples():
    write("benign", "malignant", names=["scan (1)", "scan (1)_mask"])
    assert "benign/scan (1)_mask: by its name it is the mask" in fit_on("{image_folder: {path: d}}", code=3).err
