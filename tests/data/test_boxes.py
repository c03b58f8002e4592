"""What the files of boxes leave open: EXIF turns, images without labels, and splits."""

import json
from pathlib import Path

import numpy as np
import yaml

from dense import CATEGORIES, exif_of, fit_boxes, save, scene, stored, write_coco, write_masks
from support import column, trainctl

SIZES = [(48, 64), (48, 64), (64, 64), (48, 64)]


def bounds(classes, label):
    rows, columns = np.nonzero(classes == label)
    return [int(edge) for edge in (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1)]


def write_turned(root, orientations, are_stored):
    """The same four scenes, as COCO's file and as YOLO's."""
    data = {"images": [], "annotations": [], "categories": CATEGORIES}
    Path(root, "labels").mkdir(parents=True)
    for seed, (orientation, is_stored) in enumerate(zip(orientations, are_stored, strict=True)):
        image, classes, _ = scene(seed, *SIZES[seed])
        save(f"{root}/images/{seed}.png", stored(image, orientation), exif=exif_of(orientation))
        labelled = stored(classes, orientation) if is_stored else classes
        height, width = labelled.shape
        data["images"].append({"id": seed, "file_name": f"{seed}.png", "width": width, "height": height})
        rows = []
        for label, category in enumerate(CATEGORIES):
            left, top, wide, high = box = bounds(labelled, label + 1)
            data["annotations"].append({"image_id": seed, "category_id": category["id"], "bbox": box})
            rows.append((label, (left + wide / 2) / width, (top + high / 2) / height, wide / width, high / height))
        np.savetxt(f"{root}/labels/{seed}.txt", rows, "%.12g")
    Path(root, "boxes.json").write_text(json.dumps(data))


def first_loss(name, **keys):
    fit_boxes("max_duration=1ba", f"run_name=on_{name}_{keys['format']}", data={"path": name} | keys)
    return column(f"on_{name}_{keys['format']}", "loss/train")


def test_boxes_follow_the_other_images_or_drawn_on():
    write_turned("plain", [1] * 4, [False] * 4)
    write_turned("stored", [6, 3, 8, 2], [True] * 4)
    write_turned("upright", [6, 3, 8, 2], [False] * 4)
    write_turned("mixed", [6, 8, 6, 3], [False, True, True, True])
    write_turned("open", [1, 3, 6, 1], [True] * 4)
    expected = first_loss("plain", format="coco")
    assert first_loss("stored", format="coco") == first_loss("upright", format="coco") == expected
    for name, cause in (("mixed", "1.png was labelled as stored, but"), ("open", "No other image")):
        error = fit_boxes(data={"path": name, "format": "coco"}, code=2).err
        assert "drawn_on: missing" in error
        assert cause in error
        assert first_loss(name, format="coco", drawn_on="stored") == expected
    assert first_loss("upright", format="yolo") == first_loss("stored", format="yolo", drawn_on="stored") == expected
    trainctl("predict", "on_plain_coco", "open/boxes.json")


def test_more_than_a_tenth_of_yolos_images_without_labels_need_a_key():
    for split, count in (("train", 10), ("val", 2)):
        Path("d/labels", split).mkdir(parents=True)
        for seed in range(count):
            save(f"d/images/{split}/{seed}.png", scene(seed)[0])
            Path(f"d/labels/{split}/{seed}.txt").write_text("0 0.5 0.5 0.5 0.5")
    Path("d/labels/train/0.txt").unlink()
    assert "in 10 images" in trainctl("init", "d").out
    Path("d/labels/train/1.txt").unlink()
    assert "unlabelled: missing" in trainctl("init", "d", code=2).err
    assert "in 8 images" in trainctl("init", "d", "unlabelled=skip").out
    draft = trainctl("init", "d", "unlabelled=background").out
    assert "in 10 images" in draft
    assert yaml.safe_load(draft)["val_dataset"]["box_folder"]["unlabelled"] == "background"
    Path("d/labels/train/1.txt").touch()
    assert "in 10 images" in trainctl("init", "d").out
    assert "holds several" in trainctl("init", "d", "images=images", code=2).err


def test_vocs_images_without_xml_are_backgrounds_only_by_the_key():
    for seed in range(3):
        save(f"d/{seed}.png", scene(seed)[0])
    corners = "<xmin>1</xmin><ymin>1</ymin><xmax>20</xmax><ymax>20</ymax>"
    Path("d/0.xml").write_text(f"<annotation><object><name>a</name><bndbox>{corners}</bndbox></object></annotation>")
    assert "in 1 image" in trainctl("init", "d").out
    assert "in 3 images" in trainctl("init", "d", "unlabelled=background").out


def test_one_coco_file_does_not_merge_the_folders_of_splits():
    def into_splits(data):
        for number, image in enumerate(data["images"]):
            name = f"{'train' if number < 6 else 'val'}/{image['file_name']}"
            Path("d/images", name).parent.mkdir(exist_ok=True)
            Path("d/images", image["file_name"]).rename(f"d/images/{name}")
            image["file_name"] = name

    write_coco(edit=into_splits)
    assert "has the images of several splits" in trainctl("init", "d", code=2).err
    Path("d/some.txt").write_text("".join(f"train/{number:03}.png\n" for number in range(6)))
    assert "in 6 images" in trainctl("init", "d", "list=some.txt").out


def test_init_says_how_to_train_on_the_masks_beside_boxes():
    write_coco()
    assert "objective=segmentation" not in trainctl("init", "d").out
    write_masks(size=lambda seed: (64, 64))
    drafted = trainctl("init", "d")
    assert "box_folder" in yaml.safe_load(drafted.out)["train_dataset"]
    assert "objective=segmentation" in drafted.out
    assert "objective=segmentation" in drafted.err
    assert "mask_folder" in yaml.safe_load(trainctl("init", "d", "objective=segmentation").out)["train_dataset"]
